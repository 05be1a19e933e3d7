"""Object code kept between processes. If it is damaged or cannot be written, only time is lost."""

import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path

from remx.core.settings import settings

_MOST_BYTES = 256 << 20
_SMALLEST_FILE = 4 << 10
_CHECKSUM_BYTES = 32


def folder() -> Path:
    if settings.cache_folder:
        return Path(settings.cache_folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or _user_caches(), "remx", "kernels")


def _user_caches() -> str:
    if sys.platform == "win32":
        return os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local")
    return os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    try:
        with open(folder() / f"{key}.kernel", "rb") as file:
            # The contents will be executed, so another user's file is not trusted.
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None
            checksum, code = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    return code if checksum == _checksum(key, code) else None


def store(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(".kernel", dir=folder())
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(key, code) + code)
            os.replace(draft, folder() / f"{key}.kernel")
        finally:
            Path(draft).unlink(missing_ok=True)
        # Keys are digests, so this is one store in 256. Listing a full cache takes long.
        if key.endswith("00"):
            trim(_MOST_BYTES)


def trim(most_bytes: int) -> None:
    """Removes the oldest kernels beyond the limit."""
    with os.scandir(folder()) as entries:
        files = [(entry.stat(), entry.path) for entry in entries if entry.name.endswith(".kernel")]
    for status, path in sorted(files, key=lambda entry: -entry[0].st_mtime):
        most_bytes -= max(status.st_size, _SMALLEST_FILE)
        if most_bytes < 0:
            Path(path).unlink(missing_ok=True)

"""Unpacks zip and tar archives, which never get to write outside their folder."""

import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from remx.core.errors import MXNetValueError
from remx.formats.atomic import atomic_write

FileName = str | os.PathLike[str]
_FAILURES = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


def _files(archive: FileName) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """The regular files; links and devices are passed over."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield PurePosixPath(entry.filename), zipped.open(entry)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile() and (source := tarred.extractfile(member)):
                    yield PurePosixPath(member.name), source


def unpack(archive: FileName, folder: FileName, names: Collection[str] | None = None) -> None:
    """Copies all the files into `folder`, or only those with these `names`, without their paths."""
    root = Path(folder).resolve()
    try:
        for path, source in _files(archive):
            if names is None or path.name in names:
                target = root / path.name if names else (root / path).resolve()
                if root not in target.parents:
                    raise MXNetValueError(f"{archive} would write {path}, outside {folder}")
                target.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(target) as file:
                    shutil.copyfileobj(source, file)
    except _FAILURES as error:
        raise MXNetValueError(f"{archive} is not a whole zip or tar archive: {error}") from None

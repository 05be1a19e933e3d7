"""Windows' Python under Wine. Needs `wine` and `micromamba` on the path."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from scripts.platforms.wheels import PYTHON


def _variables(home: Path) -> dict[str, str]:
    return os.environ | {
        "WINEPREFIX": str(home / "wine"),
        "WINEDEBUG": "-all",
        # No installers' or debugger's windows. Wine's own C runtime lacks functions that NumPy needs.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b",
        "WINEPATH": _path(home / "python/Library/bin"),
    }


def _path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def prepare(home: Path) -> None:
    create = ["micromamba", "create", "--yes", "--quiet", "--platform=win-64", "-c", "conda-forge"]
    subprocess.run([*create, "--prefix", home / "python", f"python={PYTHON}"], check=True)
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=_variables(home), check=True)


def run(home: Path, import_path: Sequence[Path], arguments: Sequence[str]) -> int:
    variables = _variables(home) | {
        "PYTHONPATH": ";".join(map(_path, import_path)),
        "PYTHONPYCACHEPREFIX": _path(home / "bytecode"),
        "PYTHONUNBUFFERED": "1",
        "REMX_CACHE_DIR": _path(home / "kernels"),
    }
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many processes compiles NumPy
    command = ["wine", home / "python/python.exe", *arguments]
    # Python cannot start under Wine with a file for a standard stream.
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=variables, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdin and process.stdout
        process.stdin.close()
        while output := os.read(process.stdout.fileno(), 1 << 16):
            os.write(1, output.replace(b"\r", b""))
    return process.returncode

"""Debian's Python for 64-bit Arm under qemu. Needs `micromamba` and Debian 12's `apt-get`.

QEMU_CPU chooses the processor. `neoverse-n1` has dot products of bytes, and `neoverse-n2` also
of bfloat16.
"""

import getpass
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scripts.platforms import native_compiler
from scripts.platforms.wheels import PYTHON

# Python takes this for `sys.executable`, so the interpreters that it starts are emulated too.
_LAUNCHER = f"""#!/bin/sh
system=${{0%/*}}/system
qemu=${{0%/*}}/qemu/bin/qemu-execve-aarch64
PYTHONHOME=$system/usr exec "$qemu" -L "$system" -0 "$0" "$system/usr/bin/python{PYTHON}" "$@"
"""


def prepare(home: Path) -> None:
    # Debian 12's qemu hides the core's name from LLVM, and aborts in some forked children.
    create = ["micromamba", "create", "--yes", "--quiet", "-c", "conda-forge"]
    subprocess.run([*create, "--prefix", home / "qemu", "qemu-execve-aarch64>=10"], check=True)
    # With a state of its own, apt sees nothing as installed and changes nothing on the host.
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder)
        for part in ("lists", "archives"):
            (state / part / "partial").mkdir(parents=True)
        (state / "status").touch()
        options = {
            **dict.fromkeys(["APT::Architecture", "APT::Architectures"], "arm64"),
            **dict.fromkeys(["Dir::State", "Dir::Cache"], folder),
            "Dir::State::status": state / "status",
            "APT::Sandbox::User": getpass.getuser(),
            "Debug::NoLocking": 1,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        subprocess.run([*apt, "update"], check=True)
        download = "install", "--download-only", "--no-install-recommends"
        subprocess.run([*apt, *download, f"python{PYTHON}", "libstdc++6", "libgomp1"], check=True)
        for package in state.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, home / "system"], check=True)
    (home / "python").write_text(_LAUNCHER)
    (home / "python").chmod(0o755)


def run(home: Path, import_path: Sequence[Path], arguments: Sequence[str]) -> int:
    variables = {"QEMU_CPU": "neoverse-n1", **os.environ} | {
        "PYTHONPATH": os.pathsep.join(map(str, [native_compiler.CLIENT, *import_path])),
        "PYTHONPYCACHEPREFIX": str(home / "bytecode"),
        "PYTHONNOUSERSITE": "1",
        "REMX_CACHE_DIR": str(home / "kernels"),
    }
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many processes compiles NumPy
    return native_compiler.serve([home / "python", *arguments], variables)

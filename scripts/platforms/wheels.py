"""Installs the project's dependencies for a platform that pip is not running on."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tomllib
from packaging.requirements import Requirement

PROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
# The last that NumPy 1.23 has wheels for.
PYTHON = "3.11"


class Platform(NamedTuple):
    # As environment markers name them.
    sys_platform: str
    platform_machine: str
    tags: Sequence[str]
    # What dependencies need there, which pip would leave out since it judges markers by the host.
    indirect: Sequence[str] = ()


PLATFORMS = {
    "windows": Platform("win32", "AMD64", ["win_amd64"], ["colorama"]),
    "macos": Platform("darwin", "arm64", ["macosx_14_0_arm64"]),
    "arm": Platform("linux", "aarch64", [f"manylinux_2_{n}_aarch64" for n in range(28, 16, -1)]),
}


def install(platform: Platform, options: Sequence[str | Path], extra: str = "") -> None:
    facts = {
        "sys_platform": platform.sys_platform,
        "platform_machine": platform.platform_machine,
        "python_version": PYTHON,
    }
    project = tomllib.loads(PROJECT.read_text("utf-8"))["project"]
    needs = project["dependencies"] + project["optional-dependencies"].get(extra, [])
    wanted = [
        f"{need.name}{need.specifier}"
        for need in map(Requirement, needs)
        if need.marker is None or need.marker.evaluate(facts)
    ]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--no-compile"]
    pip.append("--ignore-installed")
    where = [f"--python-version={PYTHON}", *(f"--platform={tag}" for tag in platform.tags)]
    subprocess.run([*pip, *where, *options, *wanted, *platform.indirect], check=True)

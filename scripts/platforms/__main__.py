"""python -m scripts.platforms resolve, or [--numpy VERSION] windows|arm PYTHON_ARGUMENT..."""

import argparse
import sys
import tempfile
from pathlib import Path

from scripts.platforms import arm, wheels, windows

ROOT = wheels.PROJECT.parent
# Each has `prepare(home)`, which puts a Python there, and `run(home, import_path, arguments)`.
EMULATORS = {"windows": windows, "arm": arm}


def resolve() -> None:
    for name, platform in wheels.PLATFORMS.items():
        with tempfile.TemporaryDirectory() as unused:
            wheels.install(platform, ["--dry-run", "--target", unused])
        print(f"{name}: every dependency has a wheel")


def emulate(name: str, home: Path, numpy: str, arguments: list[str]) -> int:
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "ready").exists():
        EMULATORS[name].prepare(home)
        (home / "ready").touch()
    # Under any other name, Hypothesis would parse all of NumPy and SciPy for their constants.
    site = home / f"numpy-{numpy or 'newest'}" / "site-packages"
    changed = wheels.PROJECT.stat().st_mtime
    if not (site / "ready").exists() or (site / "ready").stat().st_mtime < changed:
        pin = [f"numpy=={numpy}.*"] if numpy else []
        wheels.install(wheels.PLATFORMS[name], ["--upgrade", "--target", site, *pin], "test")
        (site / "ready").touch()
    return EMULATORS[name].run(home, [ROOT / "src", site], arguments)


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--numpy", default="", help="such as 1.23; the newest by default")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/platforms")
    parser.add_argument("command", choices=["resolve", *EMULATORS])
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.command == "resolve":
        resolve()
        return 0
    home = options.folder.resolve() / options.command
    return emulate(options.command, home, options.numpy, options.arguments)


if __name__ == "__main__":
    sys.exit(main())

"""Write the type stubs. Run this after adding or changing an operator, a function or a module."""

import argparse
import sys
from pathlib import Path

from scripts.stubs.modules import stubs

FOLDER = Path(__file__).resolve().parents[2] / "src" / "mxnet" / "_stubs"


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.stubs", description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if one is out of date")
    check = parser.parse_args().check
    texts = {FOLDER / name: text.encode() for name, text in stubs().items()}
    stale = [file for file, text in texts.items() if not file.exists() or file.read_bytes() != text]
    if check and stale:
        sys.exit(f"run `{parser.prog}` to renew {', '.join(file.name for file in stale)}")
    for file in stale:
        file.write_bytes(texts[file])


if __name__ == "__main__":
    main()

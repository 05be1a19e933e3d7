"""Check that a type checker refuses exactly the marked lines of a user's program."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "tests" / "stubs" / "user_program.py"


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.stubs.verify", description=__doc__)
    parser.add_argument("--pyright", metavar="PROGRAM", help="use this pyright instead of mypy")
    pyright = parser.parse_args().pyright
    # Faults inside the package are for the project's own run of mypy to report.
    mypy = [sys.executable, "-m", "mypy", "--follow-imports=silent"]
    command = [pyright, "--pythonpath", sys.executable] if pyright else mypy
    done = subprocess.run([*command, str(PROGRAM)], cwd=ROOT, capture_output=True, text=True)
    pattern = rf"{PROGRAM.name}:(\d+)[\d: -]*error"
    refused = {int(number) for number in re.findall(pattern, done.stdout)}
    lines = enumerate(PROGRAM.read_text().splitlines(), 1)
    wrong = {number for number, line in lines if line.endswith("# wrong")}
    if refused != wrong:
        sys.exit(
            f"{done.stdout}{done.stderr}Lines wrongly accepted: {sorted(wrong - refused)}; "
            f"wrongly refused: {sorted(refused - wrong)}"
        )
    print(f"All {len(wrong)} mistakes were found, and nothing else.")


if __name__ == "__main__":
    main()

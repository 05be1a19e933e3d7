"""Run other projects' own tests on remx and MXNet 1.9.1, and list those that pass only on MXNet.

    python -m benchmarks.ecosystem.suites gluonts sockeye2=FOLDER

Each project is installed from its published package. FOLDER is its source at that version, and
supplies the tests where the package has none.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from importlib.metadata import requires
from pathlib import Path

from benchmarks.cases import BUILD, ROOT
from benchmarks.ecosystem.suites.projects import PROJECTS, REQUIREMENTS, Project
from benchmarks.environments import BenchmarkError, installed, note

HOME = BUILD / "suites"
Results = dict[str, tuple[str, str]]


def pip(python: str, command: str, package: str, *options: str) -> Path:
    """The folder that pip has put this one package in. The last option takes that folder."""
    folder = HOME / command / package.replace("==", "-")
    if not folder.exists():
        note(f"pip {command} {package}")
        line = [
            python,
            "-m",
            "pip",
            command,
            "--quiet",
            "--no-deps",
            *options,
            str(folder),
            package,
        ]
        if subprocess.run(line, stdout=sys.stderr).returncode:
            shutil.rmtree(folder, ignore_errors=True)
            raise BenchmarkError(f"could not {command} {package}")
    return folder


def published_source(python: str, package: str) -> Path:
    folder = pip(python, "download", package, "--no-binary", package.split("==")[0], "--dest")
    if not (folder / folder.name).exists():
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder)
    return folder / folder.name


def read(log: Path) -> Results:
    """Each test's last outcome and its detail."""
    rows = map(json.loads, log.read_text().splitlines() if log.exists() else ())
    return {test: (outcome, detail) for test, outcome, detail in rows}


def passed(results: Results) -> set[str]:
    return {test for test, (outcome, _) in results.items() if outcome == "passed"}


def run_tests(
    python: str,
    project: Project,
    source: Path,
    paths: list[Path],
    log: Path,
    leave: set[str],
    args: argparse.Namespace,
) -> Results:
    """Run the tests that are neither in the log nor in `leave`, starting again after each crash.

    `paths` hold the framework and then the project.
    """
    with tempfile.TemporaryDirectory() as name, log.with_suffix(".txt").open("a") as output:
        scratch, top = Path(name), Path(project.tests[0]).parts[0]
        shutil.copytree(source / top, scratch / top)
        for shared in [*source.glob("conftest.py"), *source.glob("CHANGELOG.md")]:
            shutil.copy(shared, scratch)
        (scratch / "pytest.ini").touch()
        paths = [Path(__file__).with_name("injected"), *paths, scratch / top]
        env = os.environ | project.variables
        env |= dict.fromkeys(("HOME", "MXNET_HOME", "TMPDIR"), name)
        env |= dict.fromkeys(("MXNET_MODULE_SEED", "MXNET_TEST_SEED", "PYTHONHASHSEED"), args.seed)
        env |= {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "SUITE_PLAN": str(scratch / "plan.json"),
            "XDG_CACHE_HOME": str(HOME / "cache"),
            "MPLBACKEND": "Agg",
            "no_proxy": "*",  # A proxy on this host would get past sitecustomize.
        }
        chosen = " and ".join([f"({args.k or 'py'})", *(f"not {word}" for word in project.online)])
        command = [python, "-m", "pytest", "-p", "suite_plugin", "-p", "no:faulthandler", "-q"]
        command += ["--continue-on-collection-errors", "--tb=short", "--disable-warnings"]
        command += ["-k", chosen, *project.options, *project.tests]
        finished = scratch / "finished"
        plan = {"framework": str(paths[1]), "log": str(log), "finished": str(finished)}
        plan |= {"timeout": args.timeout, "seed": int(args.seed)}
        while True:
            before = read(log)
            Path(env["SUITE_PLAN"]).write_text(json.dumps(plan | {"settled": [*before, *leave]}))
            process = subprocess.Popen(
                command, cwd=scratch, env=env, stdout=output, stderr=output, start_new_session=True
            )
            try:
                process.wait()
            finally:
                with suppress(ProcessLookupError):  # A test that died may have left workers.
                    os.killpg(process.pid, signal.SIGKILL)
            results = read(log)
            if finished.exists():
                return results
            if results.keys() == before.keys():
                raise BenchmarkError(f"pytest stopped before any test; see {output.name}")


def compare(python: str, name: str, folder: str, args: argparse.Namespace) -> int:
    """Print the project's counts, and return how many tests pass only on MXNet."""
    project = PROJECTS[name]
    source = Path(folder) if folder else published_source(python, project.package)
    libraries = [pip(python, "install", p, "--target") for p in (project.package, *project.needs)]
    mxnet = pip(python, "install", "mxnet==1.9.1", "--target")
    our_log, their_log = (HOME / f"{name}-{args.seed}-{side}.jsonl" for side in ("remx", "mxnet"))
    if args.resume:
        ours, theirs = read(our_log), read(their_log)
        settled = passed(ours) | (theirs.keys() - passed(theirs))
        rows = [[test, *ours[test]] for test in ours if "::" in test and test in settled]
        our_log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        our_log.write_text("")
        their_log.write_text("")
    ours = run_tests(python, project, source, [ROOT / "src", *libraries], our_log, set(), args)
    leave = set() if args.all else passed(ours)
    theirs = run_tests(python, project, source, [mxnet, *libraries], their_log, leave, args)
    if not passed(ours) | passed(theirs):
        raise BenchmarkError(
            f"no test of {name} passes on either; see {their_log.with_suffix('.txt')}"
        )
    only_mxnet = sorted(passed(theirs) - passed(ours))
    print(f"{project.package}: {len(only_mxnet)} pass only on MXNet")
    for side, results in (("remx", ours), ("MXNet", theirs)):
        counts = Counter(outcome for outcome, _ in results.values())
        print(f"  {side}:", ", ".join(f"{n} {outcome}" for outcome, n in counts.most_common()))
    for test in only_mxnet:
        print(" ", test, *ours.get(test) or ours.get(test.split("::")[0], ["not run"]), flush=True)
    return len(only_mxnet)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("projects", nargs="+", metavar="NAME[=FOLDER]", help=", ".join(PROJECTS))
    add("-k", help="pytest's -k expression")
    add("--all", action="store_true", help="run on MXNet also the tests that pass on remx")
    add("--resume", action="store_true", help="keep earlier results, but retry the differences")
    add("--seed", default="1", help="of Python's, NumPy's and the framework's generators")
    add("--timeout", type=int, default=300, help="seconds for one test")
    args = parser.parse_args()
    chosen = [item.partition("=")[::2] for item in args.projects]
    for name, folder in chosen:
        if name not in PROJECTS:
            parser.error(f"{name} is not one of {', '.join(PROJECTS)}")
        project = PROJECTS[name]
        if not (Path(folder, project.tests[0]).is_dir() if folder else project.ships_tests):
            parser.error(f"give {name}=FOLDER, the source of {project.package} with its tests")
    HOME.mkdir(parents=True, exist_ok=True)
    ours = [line for line in requires("remx") or () if "extra ==" not in line]
    try:
        python = installed("suites", [*REQUIREMENTS, *ours], old_numpy=True)
        return sum(compare(python, name, folder, args) for name, folder in chosen) > 0
    except BenchmarkError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    sys.exit(main())

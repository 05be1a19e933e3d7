"""Report the versions, the processor and the kernels in use, and check the installation."""

import argparse
import functools
import platform
import sys
import warnings
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import remx
from remx_cli.helpers import installation
from remx_cli.helpers.output import Report

if TYPE_CHECKING:
    from remx.backends.registry import Registration

_PACKAGES = ("numpy", "llvmlite", "scipy", "imagecodecs", "pillow", "onnx", "onnxruntime")
_VECTOR_FEATURES = ("sse4", "avx", "fma", "f16c", "amx", "neon", "asimd", "sve")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(options: argparse.Namespace) -> Report:
    problems = installation.problems()
    report: Report = {
        "versions": {"remx": remx.__version__, "python": platform.python_version()},
        "executable": sys.executable,
        "mxnet": str(installation.mxnet_folder() or "missing"),
        "cpu": _processor(),
    }
    report["versions"] |= {name: _version(name) for name in _PACKAGES}

    def attempt(check: Callable[[], Any]) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the report says the same
                return check()
        except Exception as error:  # whatever is broken, the rest of the report is wanted
            problems.append(f"{type(error).__name__}: {error}")
            return None

    report["threads"] = attempt(_threads)
    for entry in attempt(_backends) or ():
        key, title = entry.listed_as or (entry.name, entry.title)
        report[key] = attempt(functools.partial(_status, entry, title))
    if installation.mxnet_is_ours():
        report["trial"] = attempt(_trial)
    return report | {"problems": list(dict.fromkeys(problems)), "ok": not problems}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _processor() -> dict[str, Any]:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    facts = {key.strip(): text.strip() for key, _, text in (x.partition(":") for x in lines)}
    flags = (facts.get("flags") or facts.get("Features") or "").split()
    return {
        "name": facts.get("model name") or platform.processor() or platform.machine(),
        "features": sorted(flag for flag in flags if flag.startswith(_VECTOR_FEATURES)),
    }


def _threads() -> int:
    from remx.runtime.thread_control import thread_count

    return thread_count()


def _backends() -> list["Registration"]:
    from remx.backends.selection import registered

    return registered


def _status(entry: "Registration", title: str) -> Report:
    return {"title": title, "in_use": entry.backend() is not None, "detail": entry.describe()}


def _trial() -> str:
    from mxnet import nd

    image, weight = nd.ones((1, 16, 32, 32)), nd.ones((16, 16, 3, 3))
    result = nd.Convolution(image, weight, kernel=(3, 3), num_filter=16, no_bias=True).asnumpy()
    if not abs(result - 16 * 3 * 3).max() < 0.01:
        raise ArithmeticError("a trial convolution gave a wrong result")
    return "a convolution ran and is right"


def show(report: Report) -> str:
    rows = {name: version or "not installed" for name, version in report["versions"].items()}
    rows["python"] += f", {report['executable']}"
    rows |= {"mxnet": report["mxnet"], "cpu": report["cpu"]["name"]}
    rows |= {"features": " ".join(report["cpu"]["features"]), "threads": report["threads"]}
    for found in report.values():
        if isinstance(found, dict) and "in_use" in found:
            rows[found["title"]] = ("" if found["in_use"] else "NOT in use. ") + found["detail"]
    rows["trial"] = report.get("trial")
    lines = [f"{name:<13} {text}" for name, text in rows.items() if text]
    return "\n".join([*lines, "", *(report["problems"] or ["The installation is sound."])])

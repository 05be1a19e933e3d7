"""Runs as each emulated Python starts, and has its kernels compiled by native_compiler.py."""

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def _ask(question: list[Any]) -> bytes:
    import socket

    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["NATIVE_COMPILER"])
        connection.sendall(json.dumps(question).encode() + b"\n")
        with connection.makefile("rb") as answer:
            return answer.read()


def _delegate(compilation: Any) -> None:
    emulated = compilation.object_code

    def object_code(text: str) -> bytes:
        # These tests are about LLVM in this process.
        if "test_compilation.py" in os.environ.get("PYTEST_CURRENT_TEST", ""):
            return emulated(text)
        return _ask([compilation.llvmlite.__version__, compilation.target(), text]) or emulated(
            text
        )

    compilation.object_code = object_code


class _Finder:
    """Importing remx here would hide what programs do before they import it."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "remx.backends.llvm.compilation":
            return None
        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: execute(module) or _delegate(module)
        return spec


sys.meta_path.insert(0, _Finder)

"""Compiles kernels for emulated processes, in which LLVM gives the same code ten times as slowly."""

import json
import socketserver
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from unittest import mock

import llvmlite.binding as llvm

from remx.backends.llvm import compilation

# For the emulated Python's import path.
CLIENT = Path(__file__).with_name("guest")


class _Handler(socketserver.StreamRequestHandler):
    """Without an answer the process compiles for itself, and so meets any error or crash too."""

    def handle(self) -> None:
        version, target, text = json.loads(self.rfile.readline())
        if version == compilation.llvmlite.__version__:
            with mock.patch.object(compilation, "target", lambda: target):
                self.wfile.write(compilation.object_code(text))


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    timeout, request_queue_size = 0.2, 128


def serve(command: Sequence[str | Path], variables: Mapping[str, str]) -> int:
    """Runs the command, and answers its processes until it ends with the status returned."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    with (
        tempfile.TemporaryDirectory() as folder,
        _Server(address := f"{folder}/socket", _Handler) as server,
        subprocess.Popen(command, env={**variables, "NATIVE_COMPILER": address}) as process,
    ):
        while process.poll() is None:
            server.handle_request()
            server.collect_children()
    return process.returncode

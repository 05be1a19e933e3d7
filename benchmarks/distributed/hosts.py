"""Ways to start two ranks: on this host, or in network namespaces that stand in for two hosts."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# From the range that is reserved for benchmarks. The namespaces have no route to anything else.
_ADDRESSES = ("198.18.0.1", "198.18.0.2")
_DEVICE = "wire"


class OneHost:
    def launcher(self) -> list[str]:
        here = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
        return [_mpiexec(), *here, "-genv", "UCX_TLS", "self,sm"]

    def run(self, count: int, *arguments: object) -> str:
        """What Python prints when each of `count` one-thread ranks is given these arguments."""
        command = [*self.launcher(), "-n", str(count), sys.executable, *map(str, arguments)]
        variables = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=True)
        return done.stdout


class TwoHosts(OneHost):
    """Their ranks talk over TCP, through a pair of virtual Ethernet devices."""

    def __init__(self, prefix: str, remote_shell: Path) -> None:
        self.names = [prefix + address for address in _ADDRESSES]
        self._remote_shell = remote_shell

    def launcher(self) -> list[str]:
        return [
            *("ip", "netns", "exec", self.names[0], _mpiexec()),
            *("-launcher", "rsh", "-launcher-exec", str(self._remote_shell)),
            *("-hosts", ",".join(_ADDRESSES), "-localhost", _ADDRESSES[0]),
            *("-genv", "UCX_TLS", "self,tcp", "-genv", "UCX_NET_DEVICES", _DEVICE),
        ]

    def limit(self, gigabits: float) -> None:
        for name in self.names:
            shape = f"tbf rate {gigabits}gbit burst 256kb latency 50ms"
            _call(f"tc -n {name} qdisc replace dev {_DEVICE} root {shape}")

    def bytes_sent(self) -> int:
        return _link(self.names[0])["stats64"]["tx"]["bytes"]

    def wait_for_link(self) -> None:
        """It comes up a moment after it is told to, and MPI passes over a device that is down."""
        for _ in range(100):
            if all(_link(name)["operstate"] == "UP" for name in self.names):
                return
            time.sleep(0.1)
        raise SystemExit("the link between the namespaces did not come up")


def _link(namespace: str) -> dict[str, Any]:
    return json.loads(_call(f"ip -n {namespace} -json -statistics link show {_DEVICE}"))[0]


def can_make_hosts() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0 and shutil.which("ip") is not None


@contextlib.contextmanager
def two_hosts() -> Iterator[TwoHosts]:
    """Needs root and iproute2. The namespaces are removed afterwards."""
    prefix = f"remx-{os.getpid()}-"
    with contextlib.ExitStack() as stack:
        shell = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "enter"
        shell.write_text(
            f'#!/bin/sh\nhost=$1; shift\nexec ip netns exec "{prefix}$host" sh -c "$*"\n'
        )
        shell.chmod(0o700)
        hosts = TwoHosts(prefix, shell)
        for name in hosts.names:
            _call(f"ip netns add {name}")
            stack.callback(_call, f"ip netns delete {name}")
        first, second = hosts.names
        _call(f"ip -n {first} link add {_DEVICE} type veth peer name {_DEVICE} netns {second}")
        for name, address in zip(hosts.names, _ADDRESSES):
            _call(f"ip -n {name} address add {address}/30 dev {_DEVICE}")
            _call(f"ip -n {name} link set {_DEVICE} up")
            _call(f"ip -n {name} link set lo up")
        hosts.wait_for_link()
        yield hosts


def _mpiexec() -> str:
    """MPICH's, whose options these are."""
    path = Path(sys.executable).with_name("mpiexec")
    if not path.exists():
        raise SystemExit("this needs MPICH's mpiexec beside Python: pip install mpi4py mpich")
    return str(path)


def _call(command: str) -> str:
    return subprocess.run(command.split(), stdout=subprocess.PIPE, text=True, check=True).stdout

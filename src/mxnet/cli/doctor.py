"""Report the versions, the processor and the kernels in use, and check the installation."""

import argparse

from mxnet.cli._output import Report
from remx.doctor import examine, show

__all__ = ["add_arguments", "run", "show"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none. The work is in `remx.doctor`, which runs even when this package cannot."""


def run(options: argparse.Namespace) -> Report:
    return examine()

"""A case as each framework runs it. A runner's module is imported only in its own environment."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.cases import Case


class Runner(ABC):
    """Creating one loads the weights and the input."""

    version: str

    def compile(self) -> None:  # noqa: B027  (optional)
        """Work done ahead of the first call, and counted as part of it."""

    @abstractmethod
    def call(self) -> Any:
        """Returns the framework's own tensor, once all the work is done."""

    @abstractmethod
    def to_numpy(self, output: Any) -> np.ndarray: ...


def create(framework: str, case: Case, threads: int) -> Runner:
    if framework == "float32":
        framework, case = "remx", case._replace(precision=framework)
    module = {"remx": "gluon", "mxnet": "gluon", "compile": "torch"}.get(framework, framework)
    return import_module(f"benchmarks.runners.{module}").create(framework, case, threads)

"""TVM's operators, which remx does not offer."""

from typing import NoReturn


def __getattr__(name: str) -> NoReturn:
    reason = "it compiles its own kernels"
    raise AttributeError(f"remx does not have {__name__}.{name}: {reason}")

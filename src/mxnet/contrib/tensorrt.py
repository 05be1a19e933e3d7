"""TensorRT, which remx does not offer."""

from typing import NoReturn


def __getattr__(name: str) -> NoReturn:
    reason = "it needs a GPU"
    raise AttributeError(f"remx does not have {__name__}.{name}: {reason}")

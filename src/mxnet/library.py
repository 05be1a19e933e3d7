"""Loading of C extension libraries, which remx does not offer."""

from typing import NoReturn


def __getattr__(name: str) -> NoReturn:
    reason = "it has no C API for them to call; write the operator with mx.operator.CustomOp"
    raise AttributeError(f"remx does not have {__name__}.{name}: {reason}")

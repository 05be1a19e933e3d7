"""The errors that users see."""


class MXNetError(RuntimeError):
    """An operator, a graph or a file was given something that it cannot accept."""


class MXNetValueError(MXNetError, ValueError):
    """For faults that MXNet programs catch as ValueError."""


class SettingError(MXNetValueError, AssertionError):
    """For a bad setting of a layer or a data set, which MXNet programs catch as AssertionError."""


class MXNetIndexError(MXNetError, IndexError):
    """For faults that MXNet programs catch as IndexError."""


class MXNetTypeError(MXNetError, TypeError):
    """For faults that MXNet programs catch as TypeError."""


class MXNetMemoryError(MXNetError, MemoryError):
    """An allocation could not be met."""


def located(error: BaseException, where: str) -> MXNetError:
    """`error` as an MXNetError that says where it happened and keeps its built-in kind."""
    kinds = (
        (IndexError, MXNetIndexError),
        (ValueError, MXNetValueError),
        (TypeError, MXNetTypeError),
        (MemoryError, MXNetMemoryError),
    )
    kind = next((ours for builtin, ours in kinds if isinstance(error, builtin)), MXNetError)
    return kind(f"{where}: {str(error) or type(error).__name__}")

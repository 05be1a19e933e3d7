"""Loggers that say when and where each message was made."""

import logging
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_LINE = "%(levelname).1s%(asctime)s %(process)d %(pathname)s:%(funcName)s:%(lineno)d] %(message)s"


def get_logger(
    name: str | None = None,
    filename: str | None = None,
    filemode: str | None = None,
    level: int = WARNING,
) -> logging.Logger:
    """The logger of this name. The first call has it write to the file, or to standard error.

    The root logger, which has no name, is left as it is.
    """
    logger = logging.getLogger(name)
    if name is None or any(handler.name == __name__ for handler in logger.handlers):
        return logger
    if filename:
        handler: logging.Handler = logging.FileHandler(filename, filemode or "a")
    else:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(_LINE, "%m%d %H:%M:%S"))
    handler.name = __name__
    logger.addHandler(handler)
    logger.setLevel(level)
    return logger


getLogger = get_logger

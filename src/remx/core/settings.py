"""Switches, read from the environment once. docs/settings.md describes them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from remx.core.cache import clear_caches
from remx.core.errors import MXNetError


def _switch(name: str, default: bool) -> bool:
    text = os.environ.get(name, "").strip().lower()
    if not text:
        return default
    if text in ("false", "off", "no", "none"):
        return False
    if text in ("true", "on", "yes", "all"):
        return True
    if not text.isdigit():
        raise MXNetError(f"{name} must be 0 or 1, not {text!r}")
    return int(text) > 0


def _count(name: str, default: int, least: int = 1) -> int:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and int(text) >= least):
        kind = "positive whole number" if least else "whole number"
        raise MXNetError(f"{name} must be a {kind}, not {text!r}")
    return int(text or default)


class Settings:
    def __init__(self) -> None:
        self.accelerate = _switch("MXNET_MKLDNN_ENABLED", True)
        self.verbose = _switch("MKLDNN_VERBOSE", False)
        self.debug = _switch("MXNET_MKLDNN_DEBUG", False)
        self.engine = os.environ.get("MXNET_ENGINE_TYPE", "").strip() or "NaiveEngine"
        self.engine_workers = _count("MXNET_CPU_WORKER_NTHREADS", 1)
        self.gpus = _count("REMX_GPUS", 0, least=0)
        self.onednn = _switch("REMX_ONEDNN", True)
        self.onednn_library = os.environ.get("REMX_ONEDNN_LIBRARY")
        self.llvm = _switch("REMX_LLVM", True)
        self.winograd = _switch("REMX_WINOGRAD", True)
        self.max_isa = os.environ.get("REMX_MAX_ISA", "").strip().upper()
        self.cache_folder = os.environ.get("REMX_CACHE_DIR")
        self.dist_overlap = _switch("REMX_DIST_OVERLAP", True)
        self.dist_timeout = _count("REMX_DIST_TIMEOUT", 3600)
        self.check_graphs = _switch("REMX_CHECK_GRAPHS", False)

    @contextmanager
    def override(self, **values: Any) -> Iterator[None]:
        """Change settings for the whole process, dropping what was compiled under others."""
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        clear_caches()
        try:
            yield
        finally:
            vars(self).update(before)
            clear_caches()


settings = Settings()

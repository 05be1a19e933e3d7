"""On musl Linux, builds a wheel for it alone that leaves out what cannot be installed there.

No environment marker tells musl from glibc, so pyproject.toml cannot say this.
"""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_WITHOUT_MUSL_WHEELS = {"imagecodecs", "llvmlite", "ml-dtypes", "onednn-cpu-gomp"}


class MuslHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if musl := [name for name in tags.platform_tags() if name.startswith("musllinux")]:
            build_data["tag"] = f"py3-none-{musl[0]}"
            needs = self.metadata.core.dependencies
            needs[:] = [
                need
                for need in needs
                if canonicalize_name(Requirement(need).name) not in _WITHOUT_MUSL_WHEELS
            ]

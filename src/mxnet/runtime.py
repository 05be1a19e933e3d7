"""What this installation can do, under the names of MXNet's build features."""

from collections import OrderedDict
from typing import NamedTuple

from remx.runtime import capabilities

_NAMES = """CUDA CUDNN NCCL CUDA_RTC TENSORRT CPU_SSE CPU_SSE2 CPU_SSE3 CPU_SSE4_1 CPU_SSE4_2
CPU_SSE4A CPU_AVX CPU_AVX2 OPENMP SSE F16C JEMALLOC BLAS_OPEN BLAS_ATLAS BLAS_MKL BLAS_APPLE LAPACK
MKLDNN OPENCV CAFFE PROFILER DIST_KVSTORE CXX14 INT64_TENSOR_SIZE SIGNAL_HANDLER DEBUG TVM_OP"""


class Feature(NamedTuple):
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature. MKLDNN is on if oneDNN is loaded and in use; CPU_* are what kernels may use."""
    instructions = {name.upper().replace(".", "_") for name in capabilities.instruction_sets()}
    enabled = {f"CPU_{name}" for name in instructions} | (instructions & {"SSE", "F16C"})
    enabled.add("INT64_TENSOR_SIZE")
    if capabilities.uses_onednn():
        enabled.add("MKLDNN")
    if capabilities.uses_openmp():
        enabled.add("OPENMP")
    return [Feature(name, name in enabled) for name in _NAMES.split()]


class Features(OrderedDict[str, Feature]):
    """The features by name."""

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def is_enabled(self, feature_name: str) -> bool:
        feature = self.get(feature_name.upper())
        if feature is None:
            raise RuntimeError(f"there is no feature {feature_name!r}; there are {', '.join(self)}")
        return feature.enabled

    def __repr__(self) -> str:
        return repr(list(self.values()))

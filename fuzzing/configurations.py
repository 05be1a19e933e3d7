"""The processes that programs run in. Every graph is given to one of them."""

import random
from typing import NamedTuple

# With these, small arrays take the paths of large ones: eager calls are compiled, the tape keeps only
# what it must, kernels use all threads, batches run in parts, Winograd, skipping zeros and fused
# attention pay, weights are packed away, and first plans are symbolic.
_LOWERED = """\
import remx.compiler.single, remx.core.tensor, remx.runtime.compiled, remx.runtime.eager.calls
import remx.backends.llvm.loops.short_rows, remx.ops.tensor.ordering, remx.runtime.eager.sparse_updates
from remx.backends import costs
remx.compiler.single._LARGE //= 1 << 13
remx.compiler.single._TINY //= 1 << 8
remx.runtime.eager.calls._WORTH_RELEASING //= 1 << 8
remx.runtime.compiled._MANY_NODES //= 8
remx.core.tensor._LARGE_WEIGHT_BYTES //= 1 << 11
remx.core.tensor._WORTH_THREADS //= 1 << 10
remx.core.layout._MANY_ROWS //= 1 << 7
remx.ops.primitives.sorting._MANY //= 1 << 7
remx.ops.primitives.direct._MANY //= 1 << 12
remx.ops.tensor.indexing._MANY_ROWS //= 1 << 9
remx.ops.tensor.ordering._MANY //= 1 << 7
remx.runtime.eager.sparse_updates._MANY_ELEMENTS //= 1 << 10
remx.backends.llvm.loops.short_rows._FEWEST_ROWS //= 8
costs.column_strip = lambda: 16
costs.WORTH_SHARING //= 1 << 8
costs.WORTH_A_BARRIER //= 1 << 8
costs.WORTH_COMPACTING //= 8
costs.FAR_BYTES //= 128
costs.READ_COST //= 16
costs.TALL_WINDOW //= 3
costs.TRANSFORM_COST /= 4
costs.recomputed_bytes = lambda kept, flops: kept // 2
costs.is_worth_repacking = lambda plain, packed: packed > 2 * plain
costs.repacked_bytes = lambda flops: flops
costs.rereading = lambda nbytes: 50
costs.resident_bytes = lambda: 2 << 10
costs.streamed_bytes = lambda: 2 << 10
costs.fewest_queries = lambda: 2
costs.fewest_recomputed_keys = lambda: 4
costs.attention_slice_depth = lambda: 12
costs.is_worth_skipping = lambda run, columns: run > 1
costs.densest_skipped = lambda vectors, filled: 0.7"""


class Configuration(NamedTuple):
    share: int
    variables: dict[str, str]
    lowered: bool = True
    most_elements: int = 1500

    def environment(self) -> dict[str, str]:
        threads = {
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_WAIT_POLICY": "passive",
        }
        return threads | {"MXNET_ENGINE_TYPE": "NaiveEngine"} | self.variables

    def source(self) -> list[str]:
        return _LOWERED.splitlines() * self.lowered


_QUEUED = {"MXNET_CPU_WORKER_NTHREADS": "3"}
CONFIGURATIONS = {
    "default": Configuration(7, {}),
    "large arrays": Configuration(1, {"OMP_NUM_THREADS": "2"}, lowered=False, most_elements=30_000),
    "three threads": Configuration(2, {"OMP_NUM_THREADS": "3"}),
    "thread limit": Configuration(1, {"OMP_NUM_THREADS": "3", "OMP_THREAD_LIMIT": "2"}),
    "dynamic threads": Configuration(1, {"OMP_NUM_THREADS": "4", "OMP_DYNAMIC": "true"}),
    "no LLVM, thread limit": Configuration(
        1, {"REMX_LLVM": "0", "OMP_NUM_THREADS": "3", "OMP_THREAD_LIMIT": "1"}
    ),
    "threaded engine": Configuration(
        2, {"MXNET_ENGINE_TYPE": "ThreadedEnginePerDevice", **_QUEUED}
    ),
    "AVX2": Configuration(2, {"REMX_MAX_ISA": "AVX2"}),
    "no oneDNN or Winograd": Configuration(2, {"REMX_ONEDNN": "0", "REMX_WINOGRAD": "0"}),
    "no LLVM": Configuration(2, {"REMX_LLVM": "0"}),
    "no LLVM, threaded engine": Configuration(
        1, {"REMX_LLVM": "0", "MXNET_ENGINE_TYPE": "ThreadedEngine", **_QUEUED}
    ),
}


def configuration_of(seed: int, number: int) -> str:
    shares = [configuration.share for configuration in CONFIGURATIONS.values()]
    return random.Random(f"configuration {seed} {number}").choices(list(CONFIGURATIONS), shares)[0]

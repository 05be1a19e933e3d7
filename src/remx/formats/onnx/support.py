"""Lists the operators that can be exported."""

from remx.formats.onnx import to_onnx  # noqa: F401
from remx.formats.onnx.exporter import is_supported
from remx.graph.op import registry

# Compositions and formulas with a part that ONNX lacks, and families that are largely so.
_INCOMPLETE = {
    *("Correlation", "col2im", "erfinv", "fill_element_0index", "gamma", "gammaln"),
    *("_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution"),
    *("_contrib_DeformablePSROIPooling", "_contrib_count_sketch", "_contrib_hawkesll"),
    *("_contrib_index_copy", "_linalg_makediag", "_linalg_maketrian", "_linalg_potri"),
    *("_linalg_sumlogdiag", "_linalg_trsm", "CTCLoss", "ROIPooling"),
}
_RANDOM = ("_random", "_sample")
_UNLISTED = ("_np", *_RANDOM)


def supported_operators() -> list[str]:
    return sorted(
        name
        for name, kind in registry.items()
        if is_supported(kind)
        and not (kind.internal or name.startswith(_UNLISTED) or kind.title() in _INCOMPLETE)
        and not (name.endswith("_update") or kind.title().startswith(_RANDOM))
    )

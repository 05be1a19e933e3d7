"""Sample calls of the detection, region, warping and attention operators."""

import numpy as np
from ops.domains import Input, between, exactly, index, real
from ops.samples import add, large


def _draw_boxes(rng, shape):
    values = rng.uniform(0.1, 0.5, shape)
    values[..., -2:] += values[..., -4:-2]
    return values


def boxes(*shape, dtype=None):
    """Records that end in four corners."""
    return Input(shape, _draw_boxes, dtype=dtype)


def fixed(spec):
    """An input whose gradient is zero by design; one with a dtype is not differentiated."""
    return spec._replace(dtype="float32")


def off_grid(*shape):
    """Offsets that keep clear of whole cells, where interpolation has kinks."""
    return Input(shape, lambda rng, s: rng.integers(-2, 2, s) + rng.uniform(0.2, 0.8, s))


MAPS = (2, 8, 6, 7)
ROIS = exactly(np.array([[0, 1, 2, 9, 8], [1, -3, 0, 20, 5], [-1, 0, 0, 4, 4]]))
ANCHORS = fixed(boxes(1, 7, 4))

# fmt: off
add("_contrib_box_nms", boxes(2, 7, 6), id_index=0)
add("_contrib_box_nms", boxes(7, 5), coord_start=1, score_index=0, out_format="center", topk=5)
add("_contrib_box_nms", boxes(7, 6), in_format="center")
add("_contrib_box_iou", fixed(boxes(2, 3, 4)), ANCHORS)
add("_contrib_bipartite_matching", fixed(real(2, 3, 4)), threshold=0)
add("_contrib_box_encode", *map(fixed, [index(-1, 2, 1, 7), index(0, 3, 1, 7), ANCHORS,
                                        boxes(1, 3, 4), real(4), between(1, 2, 4)]))
add("_contrib_box_decode", fixed(real(2, 7, 4)), ANCHORS, clip=0.5, format="corner")
add("_contrib_MultiBoxPrior", fixed(real(*MAPS)), sizes=(0.2, 0.4), ratios=(1, 2), clip=True)
add("_contrib_MultiBoxTarget", ANCHORS, fixed(boxes(2, 3, 5)), fixed(real(2, 3, 7)),
    negative_mining_ratio=1)
add("_contrib_MultiBoxDetection", fixed(between(0, 1, 2, 3, 7)), fixed(real(2, 28)), ANCHORS)
add("_contrib_Proposal _contrib_MultiProposal",
    *map(fixed, [between(0, 1, 1, 6, 3, 4), real(1, 12, 3, 4), exactly([[48, 60, 1]])]),
    scales=(2,), rpn_post_nms_top_n=5, output_score=True)
add("_contrib_mrcnn_mask_target",
    *map(fixed, [boxes(2, 3, 4), real(*MAPS), index(0, 8, 2, 3), index(0, 5, 2, 3)]),
    num_rois=3, num_classes=5, mask_size=(2, 2))

add("ROIPooling _contrib_ROIAlign", MAPS, ROIS, pooled_size=(2, 3), spatial_scale=0.5)
add("_contrib_ROIAlign", MAPS, ROIS, pooled_size=(2, 2), spatial_scale=0.5, sample_ratio=2,
    position_sensitive=True, aligned=True)
add("_contrib_RROIAlign", MAPS, exactly([[1, 6, 5, 8, 4, 30]]), pooled_size=(2, 3),
    spatial_scale=0.5)
sensitive = {"spatial_scale": 0.5, "output_dim": 2, "group_size": 2, "pooled_size": 3}
add("_contrib_PSROIPooling", MAPS, ROIS, **sensitive)
add("_contrib_DeformablePSROIPooling", MAPS, ROIS, no_trans=True, **sensitive)
add("_contrib_DeformablePSROIPooling", MAPS, ROIS, (3, 4, 2, 2), part_size=2, sample_per_part=2,
    trans_std=0.1, **sensitive)

window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 0), "dilate": (1, 2), "num_filter": 6}
add("_contrib_DeformableConvolution", MAPS, off_grid(2, 24, 3, 5), (6, 4, 3, 2), (6,),
    num_group=2, num_deformable_group=2, **window)
add("_contrib_ModulatedDeformableConvolution", MAPS, off_grid(2, 12, 3, 5), (2, 6, 3, 5),
    (6, 8, 3, 2), no_bias=True, **window)
large("_contrib_DeformableConvolution", (2, 16, 20, 20), off_grid(2, 18, 18, 18), (16, 16, 3, 3),
      (16,), kernel=(3, 3), num_filter=16)

add("GridGenerator", (2, 6), transform_type="affine", target_shape=(3, 4))
add("GridGenerator", (2, 2, 3, 4), transform_type="warp")
add("BilinearSampler", MAPS, (2, 2, 3, 4))
add("SpatialTransformer", MAPS, (2, 6), target_shape=(3, 4), transform_type="affine",
    sampler_type="bilinear")
add("Correlation", MAPS, MAPS, kernel_size=3, max_displacement=3, stride1=2, stride2=2, pad_size=2)
add("Correlation", MAPS, MAPS, is_multiply=False)

add("_contrib_interleaved_matmul_selfatt_qk", (5, 3, 24), heads=2)
add("_contrib_interleaved_matmul_selfatt_valatt", (5, 3, 24), (6, 5, 5), heads=2)
add("_contrib_interleaved_matmul_encdec_qk", (4, 3, 8), (5, 3, 16), heads=2)
add("_contrib_interleaved_matmul_encdec_valatt", (5, 3, 16), (6, 4, 5), heads=2)
large("_contrib_interleaved_matmul_selfatt_qk", (40, 3, 192), heads=4)

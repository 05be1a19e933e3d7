"""Why some sample calls of an operator agree with neither MXNet 1.9.1 nor PyTorch."""

_SIGNS = "an eigenvector's sign is free, and the sample's largest entries, which decide it, tie"
_ROWS = "MXNet has only a kernel for sparse rows, which refuses the sample"
_OUTSIDE = "for a negative image, MXNet's result varies from run to run, or it crashes"
_DTYPE = "it is random, and MXNet refuses the sample's dtype"

REASONS = {
    "IdentityAttachKLSparseReg": "MXNet moves the average only when bound, and then agrees",
    "LeakyReLU": "rrelu is random, and has no mask output here",
    "RNN": "MXNet has sequence lengths and clipped states only on a GPU",
    "SoftmaxOutput": "MXNet ignores the incoming gradient with out_grad",
    "_contrib_DeformablePSROIPooling": _OUTSIDE,
    "_contrib_PSROIPooling": _OUTSIDE,
    "_contrib_ROIAlign": "for a negative image, MXNet zeroes an element of another region",
    "_contrib_box_nms": "MXNet's gradient ignores the conversion between corners and centres",
    "_contrib_group_adagrad_update": _ROWS,
    "_contrib_mrcnn_mask_target": "MXNet has it only on a GPU",
    "_linalg_syevd": _SIGNS,
    "_multi_mp_lamb_update": "MXNet reads the 16-bit weights; it agrees where they equal the master",
    "_npi_choice": _DTYPE,
    "_npi_eig": "MXNet's gradient is zero, and PyTorch's eigenvectors are complex",
    "_npi_eigh": _SIGNS,
    "_npi_gamma": _DTYPE,
    "_npi_insert_slice": "MXNet crashes, and PyTorch lacks it",
    "_npi_svd": "MXNet refuses a tall matrix, and singular vectors' signs are free",
    "_sparse_adagrad_update": _ROWS,
    "mp_lamb_update_phase1": "MXNet runs it only on 16-bit gradients, and agrees to their precision",
    "mp_lamb_update_phase2": "MXNet leaves the master weights unchanged",
    "mp_nag_mom_update": "with weight decay, MXNet decays the updated weight in its momentum",
}

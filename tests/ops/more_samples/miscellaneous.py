from ops.domains import Input, between, exactly, index, positive
from ops.samples import add, large

# Marked as discrete, since these gradients are not derivatives; see test_miscellaneous.py.
add("_contrib_round_ste _contrib_sign_ste", index(-3, 3, 2, 3))
add("_contrib_gradientmultiplier", index(-3, 3, 2, 3), scalar=-0.5)
fractions = Input((4, 3), between(0.1, 0.9).draw, dtype="float32")
for training in (False, True):
    add("IdentityAttachKLSparseReg", fractions, fractions._replace(shape=(3,)), training=training)
    statistics = ((3,), (3,), (3,), positive(3))
    add("_contrib_BatchNormWithReLU", (4, 3, 2), *statistics, fix_gamma=False, training=training)
add("SVMOutput", (4, 3), index(0, 3, 4), margin=0.5)
add("SVMOutput", (4, 3), index(0, 3, 4), use_linear=True)

add("_contrib_quadratic", (2, 3), a=0.5, b=-1, c=2)
large("_contrib_quadratic", (130, 257), a=0.5, b=-1, c=2)
add("_histogram", index(0, 9, 3, 4), bin_cnt=4, range=(0, 8))
add("_histogram", index(0, 9, 3, 4), exactly([0, 2, 7]))
add("_contrib_allclose", (2, 3), (2, 3))
add("_contrib_index_copy", (5, 2), exactly([3, 0, 1]), (3, 2))
add("_contrib_index_array _copyto", (2, 3))
add("_contrib_index_array", (2, 3, 4), axes=(-1, 0))
add("fill_element_0index", (3, 4), (3,), index(0, 4, 3))
add("_onehot_encode", index(0, 4, 3), (3, 4))
add("_set_value", src=2, shape=(2, 3))

add("_contrib_count_sketch", (2, 5), index(0, 3, 1, 5), (1, 5), out_dim=3)
add("_contrib_fft _contrib_ifft", (3, 6))
windows = {"kernel": (2, 3), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 1)}
add("im2col", (2, 3, 4, 5), **windows)
add("col2im", (2, 12, 9), output_size=(4, 5), **windows)
add("Crop", (2, 3, 5, 6), h_w=(2, 3), offset=(1, 2))
add("Crop", (2, 3, 5, 6), (1, 1, 2, 3), num_args=2, center_crop=True)

"""The optimizers' operators, other than those of SGD and Adam."""

from ops.domains import Input, between, positive, real
from ops.samples import add


def wide(spec):
    return Input(spec.shape, spec.draw, dtype="float32")


# fmt: off
for shape, size in (((3, 4), {}), ((130, 257), {"large": True})):
    x, square, one = real(*shape), positive(*shape), positive(1)
    STEP = {"lr": 0.1, "wd": 0.01, "rescale_grad": 0.5, **size}
    CLIPPED = {"clip_gradient": 0.4, **STEP}
    add("signsgd_update", x, x, **CLIPPED)
    add("signum_update", x, x, x, momentum=0.9, wd_lh=0.1, **CLIPPED)
    add("ftml_update", x, x, square, square, x, t=3, beta2=0.9, clip_grad=0.4, **STEP)
    add("rmsprop_update", x, x, square, clip_weights=1, **CLIPPED)
    add("rmspropalex_update", x, x, square, between(-0.5, 0.5, *shape), x, **CLIPPED)
    add("ftrl_update", x, x, x, square, lamda1=0.3, **CLIPPED)
    add("_sparse_adagrad_update", x, x, square, **CLIPPED)
    add("_contrib_group_adagrad_update", x, x, positive(shape[0], 1), lr=0.1, **size)
    ADAMW = {"lr": 0.1, "eta": 0.5, "wd": 0.1, "clip_gradient": 1, **size}
    add("_adamw_update", x, x, x, square, one, **ADAMW)
    add("_mp_adamw_update", x, x, *map(wide, (x, square, x, one)), **ADAMW)
    LAMB = {"t": 2, "wd": 0.1, "beta2": 0.9, **size}
    add("lamb_update_phase1", x, x, x, square, **LAMB)
    add("mp_lamb_update_phase1", x, x, *map(wide, (x, square, x)), bias_correction=False, **LAMB)
    add("lamb_update_phase2", x, x, one, one, lr=0.1, lower_bound=1, upper_bound=1.5, **size)
    add("mp_lamb_update_phase2", x, *map(wide, (x, one, one, x)), lr=0.1, **size)


def two_weights(*kinds):
    """Each kind is a letter: x for any values and p for positive ones, capital for float32."""
    makers = {"x": real, "p": positive}
    specs = [(kind, makers[kind.lower()](*shape)) for shape in ((2, 3), (4,)) for kind in kinds]
    return [wide(spec) if kind.isupper() else spec for kind, spec in specs]


RATES, PAIR = {"lrs": (0.1, 0.2), "wds": (0, 0.1), "num_weights": 2}, wide(positive(2))
for name, kinds in (("sgd", "xx"), ("sgd_mom", "xxx"), ("mp_sgd", "xxX"), ("mp_sgd_mom", "xxXX")):
    settings = {"momentum": 0.9} if "mom" in name else {"clip_gradient": 0.5}
    add(f"multi_{name}_update", *two_weights(*kinds), **RATES, **settings)
    add(f"preloaded_multi_{name}_update", *two_weights(*kinds), PAIR, PAIR, num_weights=2, **settings)
for precision, kinds in (("", "xxxp"), ("mp_", "xxXPX")):
    add(f"_multi_{precision}adamw_update", *two_weights(*kinds), wide(one), etas=(1, 0.5), **RATES)
    add(f"_multi_{precision}lamb_update", *two_weights(*kinds), learning_rates=(0.1, 0.2),
        wds=(0, 0.1), step_count=(1, 5), beta2=0.9, num_tensors=2)
add("multi_lars", *[positive(3)] * 4, eta=0.1, eps=0.01, rescale_grad=2)
add("multi_sum_sq reset_arrays", (2, 3), (4,), num_arrays=2)
add("reset_arrays", (3,), num_arrays=1)

"""Seeded random programs. For a longer search: python -m compiler.random_programs FIRST LAST."""

import math
import random
import sys

import numpy as np
from compiler.ways import WAYS, as_array, assert_close, run

import mxnet as mx
from remx.core.settings import settings

_UNARY = ("relu", "tanh", "sigmoid", "negative", "abs", "square", "erf", "softsign", "sin")
_BINARY = ("add", "add", "sub", "mul", "maximum", "minimum")
_REDUCTIONS = ("sum", "mean", "max", "min", "sum", "mean", "max", "nansum", "norm", "prod")
_CHANNELS = (1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 65)
_MOST_ELEMENTS = 150_000


class RandomProgram:
    """Steps are (operator, operands, attributes); an operand is an input's or a step's name."""

    def __init__(self, seed, special_values=False):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.steps, self.values = {}, [], {}
        self.has_dropout = False
        self.live = [self.input(self.first_shape())]
        moves = [getattr(self, name) for name in _MOVES]
        for _ in range(self.random.randint(2, 10)):
            self.live.append(self.random.choice(moves)(self.pick()) or self.live[-1])
        others = self.random.choices(self.live, k=self.random.choice((0, 0, 1, 2, 3)))
        self.outputs = [self.live[-1], *others]
        self.prune()
        data = self.inputs["x0"].reshape(-1)
        if special_values and data.size:
            data[self.numbers.integers(data.size, size=3)] = np.nan, np.inf, -np.inf

    def __call__(self, F, *arrays):
        values = dict(zip(self.inputs, arrays))
        for name, operator, operands, attributes in self.steps:
            values[name] = getattr(F, operator)(*[values[x] for x in operands], **attributes)
        return [values[name] for name in self.outputs]

    def __str__(self):
        inputs = [f"{name}: {x.shape}" for name, x in self.inputs.items()]
        steps = [f"{n} = {op}{xs} {kw}: {self.shape(n)}" for n, op, xs, kw in self.steps]
        return "\n".join([", ".join(inputs), *steps, f"-> {self.outputs}"])

    def prune(self):
        needed = set(self.outputs)
        for name, _, operands, _ in reversed(self.steps):
            needed.update(operands if name in needed else ())
        self.steps = [step for step in self.steps if step[0] in needed]
        self.inputs = {name: x for name, x in self.inputs.items() if name in needed}

    def first_shape(self):
        choice, rank = self.random.choice, self.random.choice((1, 2, 2, 3, 3, 4, 4, 4, 4, 5))
        shape = [choice((1, 1, 2, 3, 5)), choice(_CHANNELS)]
        shape = (shape + [choice((1, 2, 4, 5, 7, 16)) for _ in range(3)])[:rank]
        if (
            self.random.random() < 0.3
        ):  # large enough for threads, and for eager calls to be planned
            shape[self.random.randrange(rank)] *= max(1, 36_000 // math.prod(shape))
        elif self.random.random() < 0.05:
            shape[0] = 0
        return tuple(shape)

    def input(self, shape, scale=1.0, positive=False):
        name, values = f"x{len(self.inputs)}", self.numbers.standard_normal(shape) * scale
        self.inputs[name] = (abs(values) + 0.5 if positive else values).astype("f4")
        self.values[name] = as_array(self.inputs[name], "float64")
        return name

    def apply(self, operator, *operands, **attributes):
        name = f"v{len(self.steps)}"
        self.values[name] = getattr(mx.nd, operator)(*map(self.values.get, operands), **attributes)
        self.steps.append((name, operator, operands, attributes))
        return name

    def pick(self):
        return self.live[-1] if self.random.random() < 0.7 else self.random.choice(self.live)

    def shape(self, x):
        return self.values[x].shape

    def axis(self, x):
        return self.random.randrange(len(self.shape(x)))

    def fits(self, shape):
        return 0 < math.prod(shape) <= _MOST_ELEMENTS

    def unary(self, x):
        return self.apply(self.random.choice(_UNARY), x)

    def with_number(self, x):
        operator, attributes = self.random.choice(
            [
                ("clip", {"a_min": -0.5, "a_max": 1.5}),
                ("LeakyReLU", {"slope": 0.1}),
                ("LeakyReLU", {"act_type": "elu"}),
                ("Activation", {"act_type": "softrelu"}),
                ("smooth_l1", {"scalar": self.random.choice((1.0, 2.0))}),
                ("identity", {}),
            ]
        )
        return self.apply(operator, x, **attributes)

    def binary(self, x):
        shape = self.shape(x)
        partners = [
            y
            for y in self.live
            if len(self.shape(y)) == len(shape)
            and all(a == b or 1 in (a, b) for a, b in zip(shape, self.shape(y)))
            and self.fits(np.broadcast_shapes(shape, self.shape(y)))
        ]
        if partners and self.random.random() < 0.7:
            y = self.random.choice(partners)
        else:
            own = [self.random.choice((1, n, n)) for n in shape]
            y = self.input(tuple(own[self.random.choice((0, 0, len(own) - 1)) :]))
            y = self.unary(y) if self.random.random() < 0.3 else y
        return self.apply(
            f"broadcast_{self.random.choice(_BINARY)}", *self.random.sample([x, y], 2)
        )

    def reduce(self, x):
        shape, operator = self.shape(x), self.random.choice(_REDUCTIONS)
        axes = tuple(sorted({self.axis(x) for _ in range(self.random.randint(1, 3))}))
        if 0 in shape or (operator == "prod" and math.prod(shape[a] for a in axes) > 8):
            operator = "sum"
        keepdims = self.random.random() < 0.6
        result = self.apply(operator, x, axis=axes[:2], keepdims=keepdims)
        if keepdims and self.random.random() < 0.5:
            self.live.append(result)
            return self.apply("broadcast_sub", x, result)
        return result

    def transpose(self, x):
        rank = len(self.shape(x))
        return self.apply("transpose", x, axes=tuple(self.random.sample(range(rank), rank)))

    def reshape(self, x):
        shape, axis = list(self.shape(x)), self.axis(x)
        if 0 in shape:
            return None
        if len(shape) < 6 and self.random.random() < 0.5:
            factor = self.random.choice([n for n in range(1, 9) if shape[axis] % n == 0])
            shape[axis : axis + 1] = self.random.sample([factor, shape[axis] // factor], 2)
        else:
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        return self.apply("reshape", x, shape=tuple(shape))

    def slice(self, x):
        if 0 in self.shape(x):
            return None
        windows = []
        for n in self.shape(x):
            low, high = self.random.randint(0, n // 3), self.random.randint(2 * n // 3, n - 1)
            whole = (None, None, 1)
            options = [whole, whole, (low, high + 1, 1), (low, None, 2), (high, None, -1)]
            windows.append(self.random.choice([*options, (None, None, -2)]))
        return self.apply("slice", x, **dict(zip(("begin", "end", "step"), zip(*windows))))

    def broadcast(self, x):
        shape = tuple(self.random.choice((1, 3, 16)) if n == 1 else n for n in self.shape(x))
        return self.apply("broadcast_to", x, shape=shape) if self.fits(shape) else None

    def concat(self, x):
        axis, shape = self.random.choice((self.axis(x), 1)) % len(self.shape(x)), self.shape(x)
        if math.prod(shape) * 3 > _MOST_ELEMENTS:
            return None

        def rest(y):
            return len(self.shape(y)), self.shape(y)[:axis], self.shape(y)[axis + 1 :]

        partners = [y for y in self.live if rest(y) == rest(x)] + [self.unary(x)]
        parts = [x, *self.random.choices(partners, k=self.random.randint(0, 2))]
        return self.apply("concat", *self.random.sample(parts, len(parts)), dim=axis)

    def rearrange(self, x):
        shape, axis = self.shape(x), self.axis(x)
        if not self.fits((2, *shape)) or len(shape) > 5:
            return None
        operator, count, attributes = self.random.choice(
            [
                ("flip", 1, {"axis": axis}),
                ("repeat", 1, {"repeats": 2, "axis": axis}),
                ("tile", 1, {"reps": (2,)}),
                ("stack", 2, {"axis": axis}),
                ("add_n", 3, {}),
                ("where", 3, {}),
                ("ones_like", 1, {}),
                ("BlockGrad", 1, {}),
            ]
        )
        alike = [y for y in self.live if self.shape(y) == shape]
        return self.apply(operator, *self.random.choices(alike, k=count - 1), x, **attributes)

    def softmax(self, x):
        axis = self.random.choice((-1, self.axis(x)))
        return self.apply(self.random.choice(("softmax", "log_softmax")), x, axis=axis)

    def layer_norm(self, x):
        axis = self.random.choice((-1, self.axis(x)))
        if 0 in self.shape(x):
            return None
        gamma, beta = (self.input((self.shape(x)[axis],)) for _ in range(2))
        return self.apply("LayerNorm", x, gamma, beta, axis=axis, eps=0.01)

    def batch_norm(self, x):
        shape = self.shape(x)
        if len(shape) < 2 or 0 in shape:
            return None
        axis = self.random.choice((1, 1, 1, self.axis(x)))
        vectors = [self.input((shape[axis],), positive=i == 3) for i in range(4)]
        flags = {name: self.random.random() < 0.25 for name in ("fix_gamma", "use_global_stats")}
        return self.apply("BatchNorm", x, *vectors, axis=axis, eps=0.01, **flags)

    def dropout(self, x):
        if self.has_dropout:  # two could draw their seeds in either order
            return None
        self.has_dropout = True
        return self.apply("Dropout", x, p=0.3, axes=self.random.choice(((), (), (self.axis(x),))))

    def windows(self, x):
        kernel = tuple(self.random.randint(1, min(n, 3)) for n in self.shape(x)[2:])
        stride = tuple(self.random.choice((1, 1, 2)) for _ in kernel)
        pad = tuple(self.random.choice((0, n // 2, n // 2)) for n in kernel)
        return {"kernel": kernel, "stride": stride, "pad": pad}

    def pool(self, x):
        if not 3 <= len(self.shape(x)) <= 5 or 0 in self.shape(x):
            return None
        return self.apply(
            "Pooling",
            x,
            pool_type=self.random.choice(("max", "max", "avg", "sum")),
            global_pool=self.random.random() < 0.15,
            count_include_pad=self.random.random() < 0.5,
            **self.windows(x),
        )

    def convolve(self, x):
        shape = self.shape(x)
        if not 3 <= len(shape) <= 5 or 0 in shape or shape[1] > 130:
            return self.dense(x)
        windows, groups = self.windows(x), self.random.choice((1, 1, 1, shape[1]))
        filters = self.random.choice((shape[1], *_CHANNELS[::4])) if groups == 1 else groups
        if not self.fits((shape[0], filters, *shape[2:])):
            return None
        transposed, no_bias = self.random.random() < 0.2, self.random.random() < 0.5
        first, second = (shape[1], filters) if transposed else (filters, shape[1])
        weight = (first, second // groups, *windows["kernel"])
        operands = [self.input(weight, math.prod(weight[1:]) ** -0.5)]
        operands += [] if no_bias else [self.input((filters,))]
        if transposed:
            windows["pad"] = (0,) * len(shape[2:])
        operator = "Deconvolution" if transposed else "Convolution"
        attributes = {"num_filter": filters, "num_group": groups, "no_bias": no_bias, **windows}
        return self.epilogue(self.apply(operator, x, *operands, **attributes))

    def dense(self, x):
        shape, flatten = self.shape(x), self.random.random() < 0.4
        depth = math.prod(shape[1:]) if flatten else shape[-1]
        units = self.random.choice((depth, *_CHANNELS[::3]))
        if len(shape) < 2 or not (self.fits((depth, units)) and self.fits((*shape[:-1], units))):
            return None
        operands = self.input((units, depth), depth**-0.5), self.input((units,))
        result = self.apply("FullyConnected", x, *operands, num_hidden=units, flatten=flatten)
        return self.epilogue(result)

    def self_product(self, x):
        shape, first = self.shape(x), self.random.random() < 0.5
        if len(shape) not in (2, 3) or not self.fits((*shape[:-2], max(shape[-2:]) ** 2)):
            return None
        y = self.random.choice([y for y in self.live if self.shape(y) == shape])
        operator = "dot" if len(shape) == 2 else "batch_dot"
        return self.epilogue(self.apply(operator, x, y, transpose_a=first, transpose_b=not first))

    def epilogue(self, x):
        for move in (self.batch_norm, self.binary, self.with_number, self.unary):
            if self.random.random() < 0.45:
                self.live += [x] * (self.random.random() < 0.2)
                x = move(x) or x
        return x


_MOVES = """unary unary with_number binary binary binary reduce reduce transpose reshape slice
broadcast concat concat rearrange softmax layer_norm batch_norm dropout pool pool convolve convolve
convolve dense self_product""".split()  # noqa: SIM905


def check_program(seed, ways=WAYS, special_values=False):
    program = RandomProgram(seed, special_values)
    values = list(program.inputs.values())
    # Gradients are not judged on NaN, since 0 * NaN may or may not be computed.
    for training in (False, True):
        expected = run(program, values, "eager", "float64", training)
        count = len(program.outputs) if special_values else len(expected)
        for way in ways:
            if special_values and not (training or settings.llvm or way.startswith("eager")):
                continue  # oneDNN's fused relu and clip drop NaN
            what = f"seed {seed}, {way}, training={training}\n{program}"
            try:
                found = run(program, values, way, "float32", training)
            except Exception as error:
                raise AssertionError(what) from error
            for number in range(count):
                _judge(found[number], expected[number], program, training, number, what)


def _judge(found, expected, program, training, number, what):
    try:
        assert_close(found, expected, what)
    except AssertionError:
        # Some programs are ill-conditioned, and then NumPy in float32 is off too.
        with settings.override(accelerate=False):
            plain = run(program, list(program.inputs.values()), "eager", "float32", training)[
                number
            ]
        with np.errstate(invalid="ignore"):
            error = np.abs(plain - expected)
        slack = 2e-5 + 20 * error[np.isfinite(error)].max(initial=0.0)
        assert_close(found, expected, f"result {number}, {what}", slack)


if __name__ == "__main__":
    import traceback

    settings.check_graphs = True
    for seed in range(*map(int, sys.argv[1:3])):
        mix = ({}, {"llvm": False}, {"onednn": False})[seed % 3]
        with settings.override(**mix):
            try:
                check_program(seed, special_values=seed % 5 == 0)
            except Exception as error:
                print("=====", seed, mix, str(error)[:1800], flush=True)
                if error.__cause__ or not isinstance(error, AssertionError):
                    traceback.print_exception(error.__cause__ or error, limit=-3, file=sys.stdout)

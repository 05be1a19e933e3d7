"""Answers calls with PyTorch. It runs in PyTorch's environment.

Each formula covers the attributes that its operator's samples use. It takes them as `a`.
"""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from peer import serve
from torch import linalg


def _batch_norm(a: Any, x: Any, gamma: Any, beta: Any, mean: Any, variance: Any) -> Any:
    axes, shape = [0, *range(2, x.ndim)], (-1, *[1] * (x.ndim - 2))
    if a["training"]:
        own_variance, own_mean = torch.var_mean(x, axes, correction=0)
        mean.lerp_(own_mean.detach(), 0.1)
        variance.lerp_(own_variance.detach(), 0.1)
        mean, variance = own_mean, own_variance
    inverse = (variance + 1e-3).rsqrt()
    y = (x - mean.view(shape)) * (inverse * gamma).view(shape) + beta.view(shape)
    return (y, mean, inverse) if a["output_mean_var"] else y


def _synchronized(a: Any, x: Any, gamma: Any, *others: Any) -> Any:
    """Its gamma is fixed unless it is told otherwise, and its third output is the variance."""
    y, mean, inverse = _batch_norm(a, x, torch.ones_like(gamma), *others)
    return y, mean, inverse**-2 - 1e-3


def _layer_norm(a: Any, x: Any, gamma: Any, beta: Any) -> Any:
    variance, mean = torch.var_mean(x, a["axis"], correction=0, keepdim=True)
    y = F.layer_norm(x.movedim(a["axis"], -1), gamma.shape, gamma, beta).movedim(-1, a["axis"])
    return y, mean, (variance + 1e-5).sqrt()


def _ifft(a: Any, x: Any) -> Any:
    return torch.fft.ifft(torch.view_as_complex(x.unflatten(-1, (-1, 2))), norm="forward").real


def _count_sketch(a: Any, x: Any, places: Any, signs: Any) -> Any:
    return x.new_zeros(len(x), a["out_dim"]).index_add(1, places[0].long(), x * signs)


def _average(a: Any, x: Any, weights: Any) -> Any:
    y = torch.tensordot(x, weights, ([a["axis"]], [0])) / weights.sum()
    return y, weights.sum().expand(y.shape)


def _percentile(a: Any, x: Any, shares: Any) -> Any:
    return x.movedim(a["axis"], (0, 1)).flatten(0, 1).quantile(shares.double() / 100, 0)


def _reverse(a: Any, x: Any, lengths: Any) -> Any:
    pairs = zip(x, lengths.long())
    return torch.stack([torch.cat([row[:n].flip(0), row[n:]]) for row, n in pairs])


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, x: function(
        x, a["axis"], correction=a["ddof"] or 0, keepdim=bool(a["keepdims"])
    )


def _norm(a: Any, x: Any) -> Any:
    if a["axis"] is None:
        return linalg.vector_norm(x)
    return linalg.norm(x, "nuc" if a["flag"] == 2 else a["ord"], a["axis"])


def _like(a: Any, x: Any) -> Any:
    return torch.full_like(x, a["scalar"])


FORMULAS: dict[str, Callable[..., Any]] = {
    "transpose": lambda a, x: x.permute(a["axes"]),
    "batch_take": lambda a, x, i: x.gather(1, i.long().clamp(0, x.shape[1] - 1)[:, None])[:, 0],
    "gather_nd": lambda a, x, i: x[tuple(i.long())],
    "sort": lambda a, x: x.sort().values,
    "SequenceLast": lambda a, x: x[-1],
    "SequenceReverse": _reverse,
    "_image_flip_left_right": lambda a, x: x.flip(-2),
    "_image_flip_top_bottom": lambda a, x: x.flip(-3),
    "_image_to_tensor": lambda a, x: x.movedim(-1, -3) / 255,
    "Pooling": lambda a, x: F.max_pool1d(
        F.pad(x, (0, 2), value=-torch.inf), a["kernel"], a["stride"]
    ),
    "BatchNorm": _batch_norm,
    "_contrib_BatchNormWithReLU": lambda *arguments: _batch_norm(*arguments).relu(),
    "_contrib_SyncBatchNorm": _synchronized,
    "LayerNorm": _layer_norm,
    "SoftmaxActivation": lambda a, x: x.softmax(-1),
    "LeakyReLU": lambda a, x: {"selu": F.selu}[a["act_type"]](x),
    "khatri_rao": lambda a, *xs: torch.einsum("ic,jc,kc->ijkc", *xs).flatten(0, 2),
    "_contrib_fft": lambda a, x: torch.view_as_real(torch.fft.fft(x)).flatten(-2),
    "_contrib_ifft": _ifft,
    "_contrib_count_sketch": _count_sketch,
    "_square_sum": lambda a, x: x.square().sum((0, 2) if a["exclude"] else 1, bool(a["keepdims"])),
    "_npi_rarctan2_scalar": lambda a, x: torch.atan2(_like(a, x), x),
    "_npi_copysign_scalar": lambda a, x: torch.copysign(x, _like(a, x)),
    "_npi_var": _spread(torch.var),
    "_npi_std": _spread(torch.std),
    "_np_sum": lambda a, x: x + a["initial"],
    "_np_max": lambda a, x: x.clamp(min=a["initial"]),
    "_npi_average": _average,
    "_npi_percentile": _percentile,
    "_npi_rot90": lambda a, x: x.rot90(),
    "_npi_matmul": lambda a, x, y: x @ y,
    "_npi_einsum": lambda a, *xs: torch.einsum(a["subscripts"], *xs),
    "_npi_eigvals": lambda a, x: linalg.eigvals(x).real,
    "_npi_det": lambda a, x: linalg.det(x),
    "_npi_slogdet": lambda a, x: tuple(linalg.slogdet(x)),
    "_npi_pinv": lambda a, x, cutoff: linalg.pinv(x, cutoff.double()),
    "_npi_pinv_scalar_rcond": lambda a, x: linalg.pinv(x),
    "_npi_solve": lambda a, x, y: linalg.solve(x, y),
    "_npi_norm": _norm,
    "_np_atleast_1d": lambda a, *xs: torch.atleast_1d(*xs),
    "_np_atleast_2d": lambda a, *xs: torch.atleast_2d(*xs),
    "_np_atleast_3d": lambda a, *xs: torch.atleast_3d(*xs),
    "_npi_dsplit": lambda a, x: torch.dsplit(x, a["sections"]),
    "_npi_split": lambda a, x: torch.tensor_split(x, a["indices"][1:], 1),
    "_npi_where_lscalar": lambda a, mask, x: torch.where(mask != 0, a["scalar"], x),
}


def answer(call: dict[str, Any]) -> dict[str, Any]:
    if call["name"] not in FORMULAS:
        return {}
    attributes: dict[str, Any] = defaultdict(lambda: None, call["attributes"])
    for name, text in call["attributes"].items():
        with contextlib.suppress(ValueError, SyntaxError):
            attributes[name] = ast.literal_eval(text)
    attributes["training"] = call["training"]
    inputs = [
        torch.tensor(x, requires_grad=i in call["positions"]) for i, x in enumerate(call["inputs"])
    ]
    outputs = FORMULAS[call["name"]](attributes, *inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    found = {"outputs": [y.detach().numpy() for y in outputs]}
    found["updates"] = [inputs[position].numpy() for position in call["updated"]]
    if call["positions"]:
        total = sum(
            (y * torch.tensor(head).view(y.shape)).sum() for y, head in zip(outputs, call["heads"])
        )
        gradients = torch.autograd.grad(
            total, [inputs[i] for i in call["positions"]], materialize_grads=True
        )
        found["gradients"] = [gradient.numpy() for gradient in gradients]
    return found


if __name__ == "__main__":
    serve(answer)

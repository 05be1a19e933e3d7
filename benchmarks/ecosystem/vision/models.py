"""The two model zoos: what each model is built with, and the small inputs that it may accept."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Shapes = list[tuple[int, ...]]

# An R-CNN's head runs once for each proposal, and by default there are up to a thousand.
_PROPOSALS = 12


class Recipe(NamedTuple):
    """For models whose `zoo/name` matches. `inputs` are alternatives, the cheapest first."""

    pattern: str
    inputs: list[Shapes]
    options: dict[str, Any] = {}


def _pictures(*sides: int) -> list[Shapes]:
    return [[(1, 3, side, side)] for side in sides]


def _clips(*sizes: tuple[int, int]) -> list[Shapes]:
    return [[(1, 3, frames, side, side)] for frames, side in sizes]


_SEGMENTERS = "fcn8sd|pspnet|deeplabv3|icnet|cgnet|dabnet|bisenet|danet|fpenet"
_PYRAMID = {"strides": (4, 8, 16, 32, 64), "min_stage": 2, "max_stage": 6, "roi_size": (14, 14)}
_PYRAMID["scales"] = (2, 4, 8, 16, 32)
_RECIPES = [
    Recipe(r"gluoncv/slowfast_4x16", _clips((36, 32))),
    Recipe(r"gluoncv/slowfast_8x8", _clips((40, 32))),
    Recipe(r"gluoncv/slowfast_16x8", _clips((80, 32))),
    Recipe(r"gluoncv/c3d", _clips((16, 112))),
    Recipe(r"gluoncv/(i3d|p3d|r2plus1d)", _clips((8, 64), (16, 64), (16, 96), (32, 224))),
    Recipe(r"gluoncv/siamrpn", [[(1, 3, 127, 127), (1, 3, 287, 287)]]),
    Recipe(r"gluoncv/monodepth2.*posenet", [[(1, 6, 64, 64)]]),
    Recipe(r"gluoncv/(fcn|psp|deeplab|danet)", _pictures(48), {"crop_size": 48}),
    Recipe(r"gluoncv/(icnet|fastscnn)", _pictures(128), {"crop_size": 128}),
    Recipe(r"gluoncv/ssd", _pictures(128, 300)),
    Recipe(r"gluoncv/custom.*rcnn", _pictures(96), _PYRAMID),
    Recipe(r"gluoncv/.*rcnn", _pictures(96)),
    Recipe(r"gluoncv/cifar", _pictures(32)),
    Recipe(r"gluoncv/", _pictures(64, 96, 193, 224, 299, 331)),
    Recipe(r"gluoncv2/.*(cifar|svhn)", _pictures(32)),
    Recipe(rf"gluoncv2/({_SEGMENTERS})", _pictures(64), {"in_size": (64, 64)}),
    Recipe(r"gluoncv2/(fastscnn|lednet|sinet)", _pictures(256), {"in_size": (256, 256)}),
    Recipe(r"gluoncv2/(.*pose|centernet)", _pictures(64), {"in_size": (64, 64)}),
    Recipe(r"gluoncv2/resnesta", _pictures(64), {"in_size": (64, 64)}),
    Recipe(r"gluoncv2/lffd", _pictures(160)),
    Recipe(r"gluoncv2/ntsnet", _pictures(448)),
    Recipe(r"gluoncv2/superpointnet", [[(1, 1, 64, 96)]], {"in_size": (64, 96)}),
    Recipe(r"gluoncv2/visemenet", [[(34, 8, 195), (34, 76)]]),
    Recipe(r"gluoncv2/voca", [[(1, 1, 16, 29), (1,)]]),
    Recipe(r"gluoncv2/nvpattexp", [[(1, 8, 16, 29), (1,)]]),
    Recipe(r"gluoncv2/(jasper|quartznet)", [[(1, 64, 40), (1,)]], {"from_audio": False}),
    Recipe(r"gluoncv2/", _pictures(64, 193, 224, 256, 299, 331)),
]


def recipe_of(model: str) -> Recipe:
    return next(recipe for recipe in _RECIPES if re.match(recipe.pattern, model))


def list_models() -> list[str]:
    from gluoncv.model_zoo import get_model_list
    from gluoncv2.model_provider import _models

    return [f"gluoncv/{name}" for name in get_model_list()] + [f"gluoncv2/{n}" for n in _models]


def build(model: str) -> Any:
    """The network, without pretrained weights."""
    zoo, name = model.split("/")
    options = recipe_of(model).options
    if zoo == "gluoncv2":
        from gluoncv2.model_provider import get_model

        return get_model(name, **options)
    net = _build_gluoncv(name, **options)
    if "rcnn" in name:
        net._rpn_test_post_nms = net.rpn._test_post_nms = net._rcnn_max_dets = _PROPOSALS
    return net


def _build_gluoncv(name: str, **options: Any) -> Any:
    from gluoncv.model_zoo import get_model

    if re.match(r"(ssd|yolo3|faster_rcnn).*custom|custom", name):
        options["classes"] = ["cat", "dog", "bird"]
    elif re.match(r".*custom|i3d.*(ucf101|hmdb51)", name):
        options["use_kinetics_pretrain"] = False
    try:
        return get_model(name, pretrained=False, pretrained_base=False, **options)
    except (TypeError, Warning):  # it has no base
        return get_model(name, pretrained=False, **options)


def arrays_in(result: Any) -> Iterator[Any]:
    if isinstance(result, (list, tuple, dict)):
        for part in result.values() if isinstance(result, dict) else result:
            yield from arrays_in(part)
    elif hasattr(result, "asnumpy"):
        yield result

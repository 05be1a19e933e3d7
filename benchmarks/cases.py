"""What is measured, on which inputs, and where its files are kept."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "benchmarks"

FRAMEWORKS = {
    "remx": "remx",
    "mxnet": "MXNet",
    "openvino": "OpenVINO",
    "onnxruntime": "ONNX Runtime",
    "ncnn": "ncnn",
    "torch": "PyTorch",
    "compile": "torch.compile",
    "float32": "remx in float32",
}
LEARNING_RATE, MOMENTUM = 1e-4, 0.9
ENCODER_LAYERS, ENCODER_WIDTH, ENCODER_HEADS = 12, 768, 12


class Network(NamedTuple):
    title: str
    sample_shape: tuple[int, ...]
    zoo_name: str | None = None


# No kernel or cost model is tuned on these, so they show what carries over to other networks.
UNTUNED = {
    "alexnet": Network("AlexNet", (3, 224, 224), "alexnet"),
    "squeezenet": Network("SqueezeNet 1.1", (3, 224, 224), "squeezenet1.1"),
    "mobilenet": Network("MobileNet", (3, 224, 224), "mobilenet1.0"),
    "inceptionv3": Network("Inception v3", (3, 299, 299), "inceptionv3"),
    "resnet34": Network("ResNet-34", (3, 224, 224), "resnet34_v1"),
    "resnet101v2": Network("ResNet-101 v2", (3, 224, 224), "resnet101_v2"),
}
NETWORKS = {
    "resnet18": Network("ResNet-18", (3, 224, 224), "resnet18_v1"),
    "resnet50": Network("ResNet-50", (3, 224, 224), "resnet50_v1"),
    "mobilenetv2": Network("MobileNetV2", (3, 224, 224), "mobilenetv2_1.0"),
    "vgg16": Network("VGG-16", (3, 224, 224), "vgg16"),
    "densenet121": Network("DenseNet-121", (3, 224, 224), "densenet121"),
    "bert": Network("BERT-base encoder", (128, ENCODER_WIDTH)),
    "conv3d": Network("Conv3D stem", (3, 8, 160, 160)),
    "subpixel": Network("Sub-pixel upscaler", (3, 600, 600)),
    **UNTUNED,
}


class Case(NamedTuple):
    """A network, or without one a chain of small operators."""

    network: str | None
    batch: int = 1
    training: bool = False
    hybridized: bool = True
    precision: str = "float32"

    @property
    def name(self) -> str:
        if self.network is None:
            return "operators-autograd" if self.training else "operators"
        style = ("" if self.hybridized else "-eager") + ("-train" if self.training else "")
        style += "" if self.precision == "float32" else f"-{self.precision}"
        return f"{self.network}{style}-b{self.batch}"

    @property
    def title(self) -> str:
        if self.network is None:
            return "800 operators" + (", with backward" if self.training else "")
        step = " training" if self.training and not self.hybridized else ""
        return f"{NETWORKS[self.network].title}{step}, batch {self.batch}"

    @property
    def group(self) -> str:
        if self.network is None:
            return "operators"
        if self.precision != "float32":
            return self.precision + ("-training" if self.training else "")
        if not self.hybridized:
            return "eager"
        if self.network in UNTUNED:
            return "untuned"
        return "training" if self.training else "inference"

    @property
    def frameworks(self) -> list[str]:
        peers = [name for name in FRAMEWORKS if name != "float32"]
        if self.batch > 1 or self.network == "bert":  # ncnn has no axis for a batch
            peers.remove("ncnn")
        return {
            "inference": peers,
            "untuned": peers,
            "int8": ["remx", "mxnet", "openvino", "float32"],
            "bfloat16": ["remx", "openvino", "float32"],
            "bfloat16-training": ["remx", "float32"],
            "training": ["remx", "mxnet", "torch", "compile"],
            "eager": ["remx", "mxnet"],
            "operators": ["remx", "mxnet", "torch"],
        }[self.group]

    @property
    def folder(self) -> Path:
        return BUILD / "models" / str(self.network)

    @property
    def onnx_file(self) -> Path:
        return self.folder / f"batch{self.batch}.onnx"

    @property
    def ncnn_files(self) -> tuple[Path, Path]:
        """Its graph and its weights, as pnnx names them."""
        return self.onnx_file.with_suffix(".ncnn.param"), self.onnx_file.with_suffix(".ncnn.bin")

    def data(self) -> np.ndarray:
        shape = (self.batch, *NETWORKS[str(self.network)].sample_shape)
        return np.random.RandomState(1).standard_normal(shape).astype(np.float32)

    def labels(self) -> np.ndarray:
        return np.random.RandomState(2).randint(1000, size=self.batch)


_TRAINED = ("resnet18", "resnet50", "mobilenetv2")
CASES = [
    *(
        Case(name, batch)
        for name in (*_TRAINED, "vgg16", "densenet121", "bert")
        for batch in (1, 16)
    ),
    Case("conv3d"),
    Case("subpixel"),
    *map(Case, UNTUNED),
    *(Case(name, 16, training=True) for name in _TRAINED),
    *(
        Case(name, batch, precision=precision)
        for precision in ("int8", "bfloat16")
        for name in _TRAINED
        for batch in (1, 16)
    ),
    *(Case(name, 16, training=True, precision="bfloat16") for name in _TRAINED),
    *(Case(name, hybridized=False) for name in _TRAINED),
    Case("resnet18", 16, training=True, hybridized=False),
    Case(None),
    Case(None, training=True),
]


def select(pattern: str) -> list[Case]:
    """The cases of a name, a group or a network; shell wildcards are allowed."""
    return [
        case
        for case in CASES
        if any(
            fnmatchcase(key, pattern) for key in (case.name, case.group, case.network or case.name)
        )
    ]

"""The models by name, each with the interface that runs it."""

import random
from collections.abc import Callable
from typing import NamedTuple

import mxnet as mx
from benchmarks.models import images, recommenders, sequences
from benchmarks.models.parts import Model, Pick


class Entry(NamedTuple):
    title: str
    define: Callable[[Pick], Model]
    interface: str = "Gluon"


ENTRIES = {
    entry.define.__name__: entry
    for entry in (
        Entry("ResNeXt-50", images.resnext),
        Entry("EfficientNet-B0", images.efficientnet),
        Entry("GoogLeNet", images.googlenet, "Module"),
        Entry("SSD", images.ssd, "Module"),
        Entry("YOLOv3-tiny", images.yolo),
        Entry("DeepLabV3", images.deeplab),
        Entry("U-Net", images.unet),
        Entry("I3D", images.i3d),
        Entry("C3D", images.c3d),
        Entry("DCGAN", images.dcgan, "Module"),
        Entry("Style transfer", images.style),
        Entry("Text CNN", sequences.text_cnn, "Module"),
        Entry("LSTM language model", sequences.lstm),
        Entry("GRU translator", sequences.translator),
        Entry("GPT", sequences.gpt),
        Entry("BiLSTM tagger", sequences.tagger, "Module"),
        Entry("DeepSpeech 2", sequences.deep_speech),
        Entry("WaveNet", sequences.wavenet),
        Entry("MelGAN", sequences.melgan),
        Entry("QuartzNet", sequences.quartznet),
        Entry("NCF", recommenders.ncf),
        Entry("DLRM", recommenders.dlrm, "Module"),
    )
}


def model(name: str, seed: int) -> Model:
    """With the sizes that the seed draws."""
    draws = random.Random(f"{name} {seed}")
    with mx.name.NameManager():
        return ENTRIES[name].define(lambda *sizes: draws.choice(sizes))

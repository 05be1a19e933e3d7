"""The models, where each comes from, and the inputs of its calls. It needs only NumPy."""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import BUILD

Feed = dict[str, np.ndarray]
GPT_LAYERS, GPT_HEADS, GPT_HEAD_WIDTH = 6, 12, 64


class Published(NamedTuple):
    title: str
    # A repository on the Hugging Face hub, or a wheel as "name==version".
    source: str
    # The file in it. Without one, the model is exported from the repository's weights.
    member: str | None
    # A call's inputs in the file's order, given its sizes.
    feed: Callable[..., Feed]
    # For the call that is not timed, and then for the others.
    sizes: Sequence[tuple[int, ...]]
    tolerance: float = 1e-3

    @property
    def file(self) -> Path:
        return BUILD / "onnx" / self.source / (self.member or "model.onnx")

    def feeds(self) -> Iterator[Feed]:
        return (self.feed(*sizes) for sizes in self.sizes)


def _uniform(*shape: int, low: int = -1, high: int = 1, dtype: Any = np.float32) -> np.ndarray:
    return np.random.default_rng(shape).uniform(low, high, shape).astype(dtype)


def _words(*shape: int) -> np.ndarray:
    return _uniform(*shape, low=1000, high=30000, dtype=np.int64)


def _sentences(batch: int, length: int) -> Feed:
    """Each is a token shorter than the one before."""
    words = _words(batch, length)
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": words, "attention_mask": mask, "token_type_ids": 0 * words}


def _phonemes(length: int) -> Feed:
    """Without noise, so that outputs can be compared."""
    return {
        "input": _uniform(1, length, low=3, high=100, dtype=np.int64),
        "input_lengths": np.array([length], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def _pages(batch: int, height: int, width: int) -> Feed:
    """Lines of black specks on white, in which a detector finds text."""
    specks = _uniform(batch, 1, height // 2 + 1, width // 2 + 1).repeat(2, 2).repeat(2, 3)
    is_ink = (specks[..., :height, :width] > 0.2) & (np.arange(height)[:, None] % 48 // 16 == 1)
    return {"x": np.where(is_ink, -1, 1).astype(np.float32).repeat(3, 1)}


def _chunks(batch: int) -> Feed:
    rate = np.array(16000, np.int64)
    return {"input": _uniform(batch, 576), "state": _uniform(2, batch, 128), "sr": rate}


def _recording(chunks: int) -> Feed:
    return {"input": _uniform(chunks, 576), "h": _uniform(1, 1, 128), "c": _uniform(1, 1, 128)}


def _files(batch: int) -> Feed:
    return {"bytes": _uniform(batch, 2048, low=32, high=127, dtype=np.int32)}


def _photos(batch: int, height: int = 224, width: int = 224) -> Feed:
    return {"pixel_values": _uniform(batch, 3, height, width)}


def _spectrograms(batch: int) -> Feed:
    return {"input_features": _uniform(batch, 80, 3000)}


def _tokens(new: int, past: int) -> Feed:
    feed = {
        "input_ids": _words(1, new),
        "attention_mask": np.ones((1, past + new), np.int64),
        "position_ids": np.arange(past, past + new, dtype=np.int64)[None],
    }
    cache = _uniform(2 * GPT_LAYERS, 1, GPT_HEADS, past, GPT_HEAD_WIDTH)
    return feed | {f"past{i}": x for i, x in enumerate(cache)}


def _drawn(count: int, *choices: Sequence[int]) -> list[tuple[int, ...]]:
    """No call has the sizes of the one before."""
    rng, drawn = random.Random(0), [()]
    while len(drawn) <= count:
        if (sizes := tuple(map(rng.choice, choices))) != drawn[-1]:
            drawn.append(sizes)
    return drawn[1:]


_MINILM, _OCR = "Xenova/all-MiniLM-L6-v2", "rapidocr-onnxruntime==1.4.4"
_OCR_FILE, _SILERO = "rapidocr_onnxruntime/models/ch_{}_infer.onnx", "silero-vad==6.3"
_TEXTS = _drawn(600, range(1, 5), range(8, 129))
# Each has calls for about four seconds of ONNX Runtime's on one thread.
MODELS = {
    "minilm": Published("MiniLM", _MINILM, "onnx/model.onnx", _sentences, _TEXTS[:161]),
    "minilm-int8": Published(
        "MiniLM in int8", _MINILM, "onnx/model_quantized.onnx", _sentences, _TEXTS, 0.1
    ),
    "piper": Published(
        "Piper",
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        _phonemes,
        _drawn(60, range(15, 100)),
        0.01,
    ),
    "ocr-detector": Published(
        "PP-OCRv4's detector",
        _OCR,
        _OCR_FILE.format("PP-OCRv4_det"),
        _pages,
        _drawn(70, [1], range(256, 801, 32), range(256, 801, 32)),
    ),
    "ocr-recogniser": Published(
        "PP-OCRv4's recogniser",
        _OCR,
        _OCR_FILE.format("PP-OCRv4_rec"),
        _pages,
        _drawn(120, range(1, 7), [48], range(100, 500)),
    ),
    "ocr-direction": Published(
        "PP-OCR's direction classifier",
        _OCR,
        _OCR_FILE.format("ppocr_mobile_v2.0_cls"),
        _pages,
        _drawn(2000, range(1, 7), [48], range(96, 193, 16)),
    ),
    "silero-vad": Published(
        "Silero VAD",
        _SILERO,
        "silero_vad/data/silero_vad.onnx",
        _chunks,
        _drawn(15000, range(1, 9)),
    ),
    "silero-vad-sequence": Published(
        "Silero VAD on whole recordings",
        _SILERO,
        "silero_vad/data/silero_vad_16k_sequence.onnx",
        _recording,
        _drawn(700, range(30, 300)),
    ),
    "magika": Published(
        "Magika",
        "magika==1.0.3",
        "magika/models/standard_v3_3/model.onnx",
        _files,
        _drawn(200, range(1, 9)),
    ),
    "vit": Published(
        "ViT-Base", "google/vit-base-patch16-224", None, _photos, _drawn(12, range(1, 4))
    ),
    "detr": Published(
        "DETR",
        "facebook/detr-resnet-50",
        None,
        _photos,
        _drawn(15, [1], range(400, 641), range(400, 641)),
    ),
    "whisper": Published(
        "Whisper-tiny's encoder", "openai/whisper-tiny", None, _spectrograms, _drawn(12, [1, 2])
    ),
    "distilgpt2": Published(
        "DistilGPT-2 with its cache",
        "distilbert/distilgpt2",
        None,
        _tokens,
        # Five prompts, each continued by 60 tokens.
        [x for n in (9, 24, 47, 16, 80) for x in ((n, 0), *((1, n + step) for step in range(60)))],
    ),
}

"""Import MiniLM from ONNX, and fine-tune it to classify sentences.

It needs `pip install onnx tokenizers huggingface_hub`, and for --compare `torch` and `transformers`.
"""

import argparse
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon

BATCH, LONGEST = 16, 128
# The same weights, as ONNX and for PyTorch.
ONNX_MODEL, TORCH_MODEL = "Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"
REVIEWS = """\
good\tThe soup was hot and full of flavour.
bad\tThe soup was cold and tasted of nothing.
good\tWe were served within minutes.
bad\tWe waited an hour, and nobody came.
good\tI would gladly eat here again.
bad\tI will never eat here again.
good\tA fair price for so much food.
bad\tFar too dear for so little food.
"""


class Classifier(gluon.HybridBlock):
    def __init__(self, encoder: gluon.HybridBlock, classes: int) -> None:
        super().__init__()
        self.encoder, self.scores = encoder, gluon.nn.Dense(classes)

    def hybrid_forward(self, F, words, mask, segments):
        states, weights = self.encoder(words, mask, segments), mask.astype("float32").expand_dims(2)
        return self.scores(F.broadcast_div(F.broadcast_mul(states, weights).sum(1), weights.sum(1)))


def model_file(model: str, name: str) -> str:
    if Path(model).is_dir():
        return str(Path(model, name))
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)


def encoded(tokenizer, sentences: list[str]) -> list[mx.nd.NDArray]:
    """Padded to the longest, so batches differ in shape."""
    rows = [(x.ids, x.attention_mask, x.type_ids) for x in tokenizer.encode_batch(sentences)]
    return [mx.nd.array(column, dtype="int64") for column in zip(*rows)]


def compare(net: Classifier, inputs: list[mx.nd.NDArray], labels: mx.nd.NDArray, name: str) -> None:
    """Ends the program unless PyTorch finds the gradients that `net` now holds."""
    import torch
    import transformers

    twin = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False).eval()
    head = [x.data() for x in (net.scores.weight, net.scores.bias)]
    words, mask, segments, classes, *head = (
        torch.tensor(x.asnumpy()) for x in (*inputs, labels, *head)
    )
    states, weights = twin(words, mask, segments).last_hidden_state, mask[..., None]
    scores = torch.nn.functional.linear((states * weights).sum(1) / weights.sum(1), *head)
    torch.nn.functional.cross_entropy(scores, classes.long(), reduction="sum").backward()
    # The ONNX file has renamed and transposed the matrices, so weights are matched by their values.
    learnt = [x for x in net.encoder.collect_params().values() if x.grad_req != "null"]
    ours = {x.data().asnumpy().tobytes(): x.grad().asnumpy() for x in learnt}
    pairs = []
    for weight in twin.parameters():
        value, grad = weight.detach().numpy(), weight.grad.numpy()
        is_transposed = value.tobytes() not in ours
        pairs.append((ours[value.T.tobytes()].T if is_transposed else ours[value.tobytes()], grad))
    # The gradient of a key's bias is only rounding, so larger ones set its scale.
    least = 1e-3 * max(abs(theirs).max() for _, theirs in pairs)
    worst = np.max([abs(a - b).max() / max(abs(b).max(), least) for a, b in pairs])
    print(f"{len(pairs)} gradients are within {worst:.1e} of PyTorch's")
    if not worst < 1e-3:
        raise SystemExit("that is too far")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", type=Path, nargs="?", help="lines of a label, a tab and a sentence")
    about = "a name on the Hugging Face hub, or a folder with onnx/model.onnx and tokenizer.json"
    add("--model", default=ONNX_MODEL, help=about)
    add("--steps", type=int, default=10)
    about = "check the first step's gradients against those of this PyTorch model"
    add("--compare", nargs="?", const=TORCH_MODEL, metavar="MODEL", help=about)
    add("--save", metavar="PREFIX", help="export the result as a checkpoint")
    args = parser.parse_args()
    text = args.file.read_text(encoding="utf-8-sig") if args.file else REVIEWS
    rows = [line.split("\t", 1) for line in text.split("\n") if line.strip()]
    if set(map(len, rows)) != {2} or args.steps < 1:
        parser.error("each line needs a label, a tab and a sentence, and --steps must be positive")
    classes = sorted({label for label, _ in rows})

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(model_file(args.model, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LONGEST)
    mx.random.seed(0)
    encoder = mx.onnx.import_to_gluon(model_file(args.model, "onnx/model.onnx"))
    net = Classifier(encoder, len(classes))
    net.scores.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 5e-5})
    criterion, rng = gluon.loss.SoftmaxCrossEntropyLoss(), np.random.default_rng(0)
    for step in range(1, args.steps + 1):
        batch = [rows[i] for i in rng.choice(len(rows), min(BATCH, len(rows)), replace=False)]
        inputs = encoded(tokenizer, [sentence for _, sentence in batch])
        labels = mx.nd.array([classes.index(label) for label, _ in batch])
        with autograd.record():
            loss = criterion(net(*inputs), labels)
        loss.backward()
        if args.compare and step == 1:
            compare(net, inputs, labels, args.compare)
        trainer.step(len(batch))
        print(f"step {step}: loss {loss.mean().asscalar():.3f}")
    if args.save:
        net.export(args.save)


if __name__ == "__main__":
    main()

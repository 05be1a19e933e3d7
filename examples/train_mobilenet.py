"""Train MobileNetV2, export it, load the export and predict with it.

By default it learns the 1,797 handwritten digits that scikit-learn ships, so it needs no network:
"Optical Recognition of Handwritten Digits", E. Alpaydin and C. Kaynak, UCI Machine Learning
Repository, 1998. Fashion-MNIST is by H. Xiao, K. Rasul and R. Vollgraf of Zalando Research, 2017.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import mxnet as mx
from mxnet import autograd, gluon

SIDE = 32
CLOTHES = [
    "T-shirt",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]


class Task(NamedTuple):
    """Data, with images of (1, SIDE, SIDE) from 0 to 1, and the settings that suit it."""

    train: gluon.data.Dataset
    valid: gluon.data.Dataset
    classes: list[str]
    epochs: int
    batch_size: int
    learning_rate: float


def digits() -> Task:
    from sklearn.datasets import load_digits

    data = load_digits()
    small = mx.nd.array(data.images[..., None] / 16)
    images = mx.nd.image.resize(small, size=SIDE).transpose((0, 3, 1, 2)).asnumpy()
    labels = data.target.astype("float32")
    held_out = np.arange(len(labels)) % 5 == 0
    train, valid = (
        gluon.data.ArrayDataset(images[rows], labels[rows]) for rows in (~held_out, held_out)
    )
    return Task(train, valid, list("0123456789"), epochs=12, batch_size=32, learning_rate=0.003)


def fashion_mnist(root: str | None) -> Task:
    def split(train: bool) -> gluon.data.Dataset:
        pixels, labels = gluon.data.vision.FashionMNIST(root, train)[:]
        margin = (SIDE - 28) // 2
        images = np.pad(pixels.asnumpy()[:, None, :, :, 0], [(0, 0)] * 2 + [(margin, margin)] * 2)
        return gluon.data.ArrayDataset(images / np.float32(255), labels.astype("float32"))

    return Task(split(True), split(False), CLOTHES, epochs=6, batch_size=64, learning_rate=0.003)


def accuracy(net: gluon.Block, dataset: gluon.data.Dataset) -> float:
    metric = mx.metric.Accuracy()
    for images, labels in gluon.data.DataLoader(dataset, batch_size=120):
        metric.update(labels, net(images))
    return metric.get()[1]


def train(net: gluon.HybridBlock, task: Task, epochs: int) -> None:
    batches = gluon.data.DataLoader(task.train, task.batch_size, shuffle=True, last_batch="discard")
    steps = epochs * len(batches)
    # The rate ends at zero, so BatchNorm's running statistics catch up with the final weights.
    schedule = mx.lr_scheduler.CosineScheduler(steps, task.learning_rate, warmup_steps=steps // 20)
    settings = {"learning_rate": task.learning_rate, "lr_scheduler": schedule}
    trainer = gluon.Trainer(net.collect_params(), "adam", settings)
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()

    with tqdm(total=steps, unit="batch") as progress:
        for epoch in range(1, epochs + 1):
            progress.set_description(f"epoch {epoch}/{epochs}")
            mean_loss = mx.metric.Loss()
            for images, labels in batches:
                with autograd.record():
                    loss = criterion(net(images), labels)
                loss.backward()
                trainer.step(len(images))
                mean_loss.update(None, loss)
                progress.set_postfix(loss=f"{mean_loss.get()[1]:.3f}", refresh=False)
                progress.update()
            score = accuracy(net, task.valid)
            progress.write(
                f"epoch {epoch}: loss {mean_loss.get()[1]:.3f}, validation accuracy {score:.1%}"
            )


def export_and_predict(net: gluon.HybridBlock, task: Task, folder: Path) -> None:
    prefix = folder / "mobilenetv2"
    net.export(str(prefix))
    graph, weights = f"{prefix}-symbol.json", f"{prefix}-0000.params"
    print(f"exported {graph} and {weights}")

    reloaded = gluon.SymbolBlock.imports(graph, ["data"], weights)
    print(f"validation accuracy of the reloaded model: {accuracy(reloaded, task.valid):.1%}")
    images, labels = next(iter(gluon.data.DataLoader(task.valid, batch_size=8, shuffle=True)))
    for chances, label in zip(reloaded(images).softmax().asnumpy(), labels.asnumpy()):
        guess, truth = task.classes[chances.argmax()], task.classes[int(label)]
        print(f"  predicted {guess} ({chances.max():.0%}), labelled {truth}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=["digits", "fashion-mnist"], default="digits")
    parser.add_argument(
        "--root", help="folder of Fashion-MNIST's idx files; missing ones are downloaded"
    )
    parser.add_argument("--epochs", type=int, help="passes over the training data")
    parser.add_argument(
        "--out", type=Path, default=Path("build/demo"), help="folder for the export"
    )
    args = parser.parse_args()
    if args.epochs is not None and args.epochs < 1:
        parser.error("--epochs must be at least 1")
    if args.root and args.data == "digits":
        parser.error("--root is for --data fashion-mnist")
    args.out.mkdir(parents=True, exist_ok=True)

    mx.random.seed(0)
    np.random.seed(0)
    task = digits() if args.data == "digits" else fashion_mnist(args.root)
    net = gluon.model_zoo.vision.mobilenet_v2_1_0(classes=len(task.classes))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    train(net, task, args.epochs or task.epochs)
    export_and_predict(net, task, args.out)


if __name__ == "__main__":
    main()

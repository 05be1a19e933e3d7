"""Train on several processes or machines, and go on from the last checkpoint after a failure.

    mpiexec -n 2 python examples/train_distributed.py
    srun -N 8 --mpi=pmi2 --kill-on-bad-exit python examples/train_distributed.py

Stop it at any moment and start it again, with any number of ranks that divides the batch. All ranks
must see the same --out folder. The task is to tell the direction of noisy stripes, drawn on the spot.
"""

import argparse
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import SyncBatchNorm

CLASSES, SIDE = 8, 16


def stripes(count: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=count)
    angles = (labels * np.pi / CLASSES).reshape(-1, 1, 1, 1)
    rows, columns = np.mgrid[:SIDE, :SIDE]
    phases = rows * np.sin(angles) + columns * np.cos(angles) + random.uniform(0, 7, angles.shape)
    images = np.sin(phases) + random.normal(size=phases.shape)
    return images.astype("float32"), labels.astype("float32")


def network() -> nn.HybridSequential:
    # With its shapes given, every rank takes rank 0's weights as soon as the Trainer is made.
    net = nn.HybridSequential()
    for before, after in ((1, 16), (16, 32)):
        net.add(nn.Conv2D(after, 3, strides=2, in_channels=before, use_bias=False))
        net.add(SyncBatchNorm(in_channels=after), nn.Activation("relu"))
    net.add(nn.GlobalAvgPool2D(), nn.Dense(CLASSES, in_units=32))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    return net


def save(folder: Path, epoch: int, net: gluon.Block, trainer: gluon.Trainer) -> None:
    # Each file appears whole or not at all, so the second one marks a complete checkpoint.
    folder.mkdir(parents=True, exist_ok=True)
    net.save_parameters(str(folder / f"{epoch:04d}.params"))
    trainer.save_states(str(folder / f"{epoch:04d}.states"))


def resume(folder: Path, store: mx.kv.KVStore, net: gluon.Block, trainer: gluon.Trainer) -> int:
    """The number of epochs that are already done."""
    seen = max((int(path.stem) for path in folder.glob("[0-9]*.states")), default=0)
    agreed = nd.zeros(1)
    store.broadcast("epoch", nd.array([seen]), out=agreed)
    if epoch := int(agreed.asscalar()):
        net.load_parameters(str(folder / f"{epoch:04d}.params"))
        trainer.load_states(str(folder / f"{epoch:04d}.states"))
    return epoch


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batches", type=int, default=100, help="in each epoch")
    parser.add_argument("--batch-size", type=int, default=64, help="over all ranks together")
    parser.add_argument("--out", type=Path, default=Path("build/distributed"))
    args = parser.parse_args()
    if min(args.epochs, args.batches, args.batch_size) < 1:
        parser.error("--epochs, --batches and --batch-size must be at least 1")
    store = mx.kv.create("dist_sync")
    if args.batch_size % store.num_workers:
        parser.error(f"--batch-size must be a multiple of the {store.num_workers} ranks")

    mx.random.seed(0)
    np.random.seed(0)
    images, labels = stripes(args.batches * args.batch_size)
    net, criterion = network(), gluon.loss.SoftmaxCrossEntropyLoss()
    settings = {"learning_rate": 0.05, "momentum": 0.9}
    trainer = gluon.Trainer(net.collect_params(), "sgd", settings, kvstore="dist_sync")
    done = resume(args.out, store, net, trainer)
    if done and store.rank == 0:
        print(f"resuming after epoch {done}", flush=True)

    store.init("loss", nd.zeros(1))
    for epoch in range(done + 1, args.epochs + 1):
        # Seeded by the epoch, so that all ranks cut up the same order, and so does a resumed job.
        order = np.random.default_rng(epoch).permutation(len(images))
        total = nd.zeros(1)
        for own in order.reshape(args.batches, store.num_workers, -1)[:, store.rank]:
            with autograd.record():
                loss = criterion(net(nd.array(images[own])), nd.array(labels[own]))
            loss.backward()
            trainer.step(args.batch_size)
            total += loss.sum()
        store.pushpull("loss", total)
        if store.rank == 0:
            save(args.out, epoch, net, trainer)
            print(f"epoch {epoch}: loss {total.asscalar() / len(images):.4f}", flush=True)


if __name__ == "__main__":
    main()

"""Train a small image classifier on RecordIO files with the Module API, and save a checkpoint.

`remx im2rec` makes such files from folders of images, and `remx run` predicts with the checkpoint.
"""

import argparse
import logging

import mxnet as mx


def network(classes: int) -> mx.sym.Symbol:
    # Scaling within the graph lets the checkpoint take pixels as they are.
    maps = mx.sym.var("data") / 128 - 1
    for filters in (32, 64, 128):
        maps = mx.sym.Convolution(maps, kernel=(3, 3), pad=(1, 1), num_filter=filters, no_bias=True)
        maps = mx.sym.relu(mx.sym.BatchNorm(maps, fix_gamma=False))
        maps = mx.sym.Pooling(maps, kernel=(2, 2), stride=(2, 2))
    features = mx.sym.Pooling(maps, global_pool=True, pool_type="avg")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(features, num_hidden=classes), name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="a .rec file whose labels count from 0")
    parser.add_argument("valid", help="another, to measure the accuracy on")
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--side", type=int, default=32, help="images are scaled and cropped to it")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--out", default="classifier", help="the checkpoint's prefix")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    mx.random.seed(0)
    sizes = {"data_shape": (3, args.side, args.side), "resize": args.side}
    augmenting = {"shuffle": True, "rand_crop": True, "rand_mirror": True}
    train, valid = (
        mx.io.ImageRecordIter(path_imgrec=file, batch_size=args.batch_size, **sizes, **options)
        for file, options in ((args.train, augmenting), (args.valid, {"round_batch": False}))
    )
    module = mx.mod.Module(network(args.classes))
    module.fit(
        train,
        valid,
        optimizer="adam",
        optimizer_params={"learning_rate": 0.002},
        initializer=mx.init.Xavier(),
        num_epoch=args.epochs,
    )
    module.save_checkpoint(args.out, args.epochs)
    print(f"accuracy: {module.score(valid, 'acc')[0][1]:.1%}")


if __name__ == "__main__":
    main()

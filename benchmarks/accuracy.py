"""What int8 and bfloat16 cost in accuracy, for networks trained on Fashion-MNIST in float32."""

import argparse

import numpy as np

import mxnet as mx
from benchmarks.cases import BUILD, NETWORKS
from benchmarks.report import table
from examples.train_mobilenet import Task, accuracy, fashion_mnist, train
from mxnet import gluon
from mxnet.contrib import amp, quantization

_CALIBRATION_SAMPLES = 512


def trained(name: str, task: Task, epochs: int) -> gluon.HybridBlock:
    """The weights are kept, so that a second run only converts them."""
    file = BUILD / "trained" / f"{name}-{epochs}.params"
    net = gluon.model_zoo.vision.get_model(NETWORKS[name].zoo_name, classes=len(task.classes))
    net.hybridize()
    if not file.exists():
        mx.random.seed(0)
        np.random.seed(0)
        net.initialize(mx.init.Xavier())
        train(net, task._replace(batch_size=128), epochs)
        file.parent.mkdir(parents=True, exist_ok=True)
        net.save_parameters(str(file))
    net.load_parameters(str(file))
    return net


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--root", help="folder of the idx files; missing ones are downloaded")
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    task, rows = fashion_mnist(options.root), []
    samples = gluon.data.DataLoader(task.train.take(_CALIBRATION_SAMPLES), batch_size=128)
    for name in ("resnet18", "mobilenetv2"):
        net = trained(name, task, options.epochs)
        forms = [net]
        for mode in ("naive", "entropy"):
            forms.append(quantization.quantize_net(net, calib_data=samples, calib_mode=mode))
        forms.append(amp.convert_hybrid_block(net, "bfloat16"))
        rows.append([NETWORKS[name].title, *(f"{accuracy(x, task.valid):.2%}" for x in forms)])
    print(table(["Test accuracy", "float32", "int8, naive", "int8, entropy", "bfloat16"], rows))


if __name__ == "__main__":
    main()

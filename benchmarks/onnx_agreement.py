"""Checks that models exported to ONNX give remx's results in ONNX Runtime, and after importing.

    python benchmarks/onnx_agreement.py --zoo
    python benchmarks/onnx_agreement.py models/face:1,3,112,112 models/linear:4,2

A checkpoint is its prefix and its input's shape. Each model is exported with a dynamic batch axis,
and run at that batch size and at another. A figure is the greatest difference in an output,
relative to that output's greatest magnitude.
"""

import argparse
import glob
import os
import sys
import tempfile

import numpy as np
import onnxruntime

import mxnet as mx

ZOO = (
    *("alexnet", "densenet121", "inceptionv3", "mobilenet1.0", "mobilenetv2_1.0"),
    *("resnet18_v1", "resnet18_v2", "squeezenet1.1", "vgg11", "vgg11_bn"),
)
TOLERANCE = 1e-4


def zoo_model(name):
    """With random weights and statistics that keep the signal alive to the last layer."""
    mx.random.seed(0)
    net = mx.gluon.model_zoo.vision.get_model(name)
    net.initialize(mx.init.Xavier(magnitude=6, factor_type="in"))
    shape = (1, 3, 299, 299) if "inception" in name else (1, 3, 224, 224)
    net(mx.nd.zeros(shape))
    params = {key: parameter.data() for key, parameter in net.collect_params().items()}
    for key, array in params.items():
        if array.ndim == 1:
            centre = 1 if key.endswith(("gamma", "var")) else 0
            array[:] = mx.nd.random.uniform(centre - 0.1, centre + 0.1, array.shape)
    return net(mx.sym.var("data")), params, shape


def checkpoint(spelling):
    prefix, _, shape = spelling.rpartition(":")
    if not prefix:
        prefix, shape = spelling, "1,3,224,224"
    files = sorted(glob.glob(f"{glob.escape(prefix)}-*.params"))
    if not files:
        sys.exit(f"there is no {prefix}-NNNN.params")
    params = {key.split(":", 1)[-1]: array for key, array in mx.nd.load(files[-1]).items()}
    return mx.sym.load(f"{prefix}-symbol.json"), params, tuple(map(int, shape.split(",")))


def predict(symbol, params, name, data):
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", **{name: data.shape})
    executor.copy_params_from(params, params, allow_extra_params=True)
    return [x.asnumpy() for x in executor.forward(**{name: mx.nd.array(data)})]


def difference(found, expected):
    assert [x.shape for x in found] == [x.shape for x in expected]
    return float(np.max([abs(a - b).max() / abs(b).max() for a, b in zip(found, expected)]))


def differences(symbol, params, shape, path):
    mx.onnx.export_model(symbol, params, [shape], onnx_file_path=path, dynamic=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    name, figures = session.get_inputs()[0].name, []
    for batch in (shape[0], shape[0] + 2):
        data = np.random.default_rng(batch).random((batch, *shape[1:]), np.float32)
        expected = predict(symbol, params, name, data)
        figures.append(difference(session.run(None, {name: data}), expected))
    del session
    imported, args, states = mx.onnx.import_model(path)
    return [*figures, difference(predict(imported, args | states, name, data), expected)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoints", nargs="*", metavar="PREFIX[:SHAPE]")
    parser.add_argument("--zoo", action="store_true", help="one member of each model-zoo family")
    arguments = parser.parse_args()
    models = [(checkpoint, x) for x in arguments.checkpoints]
    models += [(zoo_model, name) for name in ZOO if arguments.zoo]
    if not models:
        parser.error("give checkpoints, or --zoo")
    print("| Model | Exported batch | Other batch | Imported again |\n| --- | --- | --- | --- |")
    agree = True
    with tempfile.TemporaryDirectory() as folder:
        for load, name in models:
            figures = differences(*load(name), os.path.join(folder, "model.onnx"))
            agree &= all(figure <= TOLERANCE for figure in figures)
            print(f"| {name} | {' | '.join(f'{x:.1e}' for x in figures)} |", flush=True)
    sys.exit(0 if agree else 1)


if __name__ == "__main__":
    main()

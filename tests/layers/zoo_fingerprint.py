"""Digests of what makes a model's checkpoints and graphs interchangeable with MXNet's.

zoo_reference.json is this script's output under MXNet 1.9.1, given the models' names as arguments.
"""

import hashlib
import json
import sys

import mxnet as mx


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def fingerprint(name):
    net = mx.gluon.model_zoo.vision.get_model(name, prefix="net_")
    graph = net(mx.sym.var("data"))
    side = 299 if name == "inceptionv3" else 224
    arguments, _, states = graph.infer_shape(data=(1, 3, side, side))
    shapes = dict(zip(graph.list_arguments() + graph.list_auxiliary_states(), arguments + states))
    named = [(key, shapes[key], each.grad_req) for key, each in net.collect_params().items()]
    saved = [(key, each.name) for key, each in net._collect_params_with_prefix().items()]
    return {
        "count": len(named),
        "names and shapes": digest(named),
        "saved as": digest(saved),
        "nodes": digest(graph.get_internals().list_outputs()),
        "repr": digest(repr(net)),
    }


if __name__ == "__main__":
    rows = (f'"{name}": {json.dumps(fingerprint(name))}' for name in sys.argv[1:])
    print("{\n" + ",\n".join(rows) + "\n}")

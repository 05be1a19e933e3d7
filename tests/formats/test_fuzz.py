"""Damaged files load or raise MXNetError. For a long run, set FUZZ_ROUNDS to thousands."""

import json
import os
import random

import pytest
from formats.release_samples import SAMPLES

import mxnet as mx
from mxnet.optimizer.states import read_states

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
WORDS = [b"\xff" * 8, b"\xff\xff\xff\x7f", bytes(4), b"\1\0\0\0", b"\xc9\xfa\x93\xf9"]
VALUES = [None, True, -1, 0, 3, 2**70, 0.5, [], {}, [[]], [0, 0], [[0, 0]], [{}], {"nodes": 1}]
TEXTS = ["", "0", "-1", "2", "None", "()", "(0,0)", "(1,", "1e99", "nan", "999999999", "[]", "True"]
TEXTS += ["null", "Concat", "SliceChannel", "BatchNorm", "_foreach", "_cond", "_CachedOp", "Custom"]
KEYS = [
    "attr",
    "param",
    "subgraphs",
    "num_args",
    "num_outputs",
    "axis",
    "__shape__",
    "data_lr_mult",
]


def damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, source = rng.randrange(len(data)), rng.randrange(len(data))
        patch = rng.choice([rng.choice(WORDS), rng.randbytes(1), data[source : source + 9], b""])
        data[at : at + rng.choice([len(patch), len(patch), 0, 1])] = patch
    return bytes(data)


def damaged_json(data, rng):
    document = json.loads(data)
    owners = [document]
    for owner in owners:
        parts = owner.values() if isinstance(owner, dict) else owner
        owners += [part for part in parts if part and isinstance(part, (dict, list))]
    for owner in rng.sample(owners, 2):
        keys = [*owner, rng.choice(KEYS)] if isinstance(owner, dict) else range(len(owner))
        owner[rng.choice(keys)] = rng.choice(rng.choice([VALUES, TEXTS, TEXTS]))
    return json.dumps(document).encode()


def graph(data):
    return mx.sym.load_json(data.decode("latin-1")).tojson()


def states(data):
    return read_states(data, mx.optimizer.SGD())


CASES = [
    *[
        (mx.nd.load_frombuffer, damaged_bytes, x)
        for x in ("0.9.5/dtypes.nd", "1.9.1/sparse.nd", "1.9.1/np_shape.nd")
    ],
    *[
        (states, damaged_bytes, x)
        for x in ("0.9.5/module_kv.states", "1.0.0/trainer.states", "1.9.1/trainer.states")
    ],
    *[
        (graph, damaged_json, f"{x}-symbol.json")
        for x in ("0.9.5/module", "1.9.1/fused", "1.9.1/foreach")
    ],
    (graph, damaged_bytes, "1.9.1/export-symbol.json"),
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("read", "damage", "name"), CASES, ids=[case[2] for case in CASES])
def test_damage_gives_no_other_error(read, damage, name):
    data, refused = (SAMPLES / name).read_bytes(), 0
    for seed in range(ROUNDS):
        try:
            read(damage(data, random.Random(seed)))
        except mx.MXNetError:
            refused += 1
    assert refused > ROUNDS // 4

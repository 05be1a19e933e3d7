"""Programs that give the same arrays on each rank of a job as in one process on the joined batch.

`mpiexec python -m distributed.scenarios FOLDER` leaves each rank's arrays in a file there.
"""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import SparseEmbedding, SyncBatchNorm

BATCH, STEPS = 8, 5
SGD = {"learning_rate": 0.1, "momentum": 0.9}


class Job(NamedTuple):
    folder: Path
    rank: int = 0
    size: int = 1

    def store(self, name="dist_sync"):
        return name if self.size > 1 else "local"

    def part(self, values, uneven=False):
        cuts = range(1, self.size) if uneven else self.size
        return nd.array(np.split(values, cuts)[self.rank], dtype=values.dtype)

    def batches(self, *shape, uneven=False):
        random = np.random.default_rng(0)
        for _ in range(STEPS):
            x, y = random.normal(1, 1, (BATCH, *shape)), random.integers(3, size=BATCH)
            yield self.part(x.astype("f"), uneven), self.part(y.astype("f"), uneven)

    def seed(self):
        """Each rank starts from other weights, so only a broadcast makes them agree."""
        mx.random.seed(self.rank)
        np.random.seed(self.rank)


def perceptron(job, ctx=None):
    job.seed()
    net = nn.HybridSequential()
    with net.name_scope():  # a Trainer orders its weights by name, and dense10 < dense9
        net.add(nn.Dense(6, "tanh", in_units=4), nn.Dense(6, "tanh", in_units=6))
        net.add(nn.Dense(3, in_units=6))
    net.initialize(mx.init.Xavier(), ctx)
    return net


def learn(net, x, y):
    with autograd.record():
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), y)
    loss.backward()


def weights(net):
    return [param.list_data()[-1] for param in net.collect_params().values()]


def plain(job, kind, hybridized=True, optimizer="sgd"):
    net = perceptron(job)
    net.hybridize(hybridized)
    options = SGD if optimizer == "sgd" else {}
    trainer = gluon.Trainer(net.collect_params(), optimizer, options, job.store(kind))
    for x, y in job.batches(4):
        learn(net, x, y)
        trainer.step(BATCH)
    return weights(net)


def synchronized_norm(job, hybridized):
    """With parts of unequal size, by which each rank also scales its step."""
    job.seed()
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, in_channels=2, use_bias=False), SyncBatchNorm(4), nn.Activation("tanh"))
    net.add(nn.Dense(3, in_units=36))
    net.initialize(mx.init.Xavier())
    net.hybridize(hybridized)
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, job.store())
    for x, y in job.batches(2, 5, 5, uneven=True):
        learn(net, x, y)
        trainer.step(len(x) * job.size)
    return [*weights(net), net(nd.ones((1, 2, 5, 5)))]


def norm_cut_off(job, hybridized):
    """The first sample, which is all that rank 0 has, counts only in the batch's statistics."""
    job.seed()
    first, net = int(job.rank == 0), nn.HybridSequential()
    net.add(nn.Dense(3, "tanh", in_units=4), SyncBatchNorm(3), nn.Activation("tanh"))
    net.add(SyncBatchNorm(3))
    net.initialize(mx.init.Xavier())
    sliced = nn.HybridSequential()
    sliced.add(net, nn.HybridLambda(lambda F, x: F.slice_axis(x, 0, first, None)))
    for block in (net, sliced):
        block.hybridize(hybridized)
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, job.store())
    for step, (x, _) in enumerate(job.batches(4, uneven=True)):
        with mx.np_shape(), autograd.record():
            out = nd.zeros((len(x), 3))
            out[:] = net(x)
            out[:first] = 0
            loss = (out if step % 2 else sliced(x)).sin()
        loss.backward()
        trainer.step(BATCH)
    return weights(net)


def deferred_shapes(job):
    """Rank 0 alone loads weights, after the Trainer is made; the first pass hands them round."""
    net = nn.Dense(3)
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, job.store())
    if job.rank == 0:
        net.weight.set_data(nd.arange(12).reshape(3, 4) / 12)
    for x, y in job.batches(4):
        learn(net, x, y)
        trainer.step(BATCH)
    return weights(net)


class ByRank(mx.init.Initializer):
    def __init__(self, job):
        super().__init__()
        self.random = np.random.default_rng(job.rank)

    def _init_weight(self, name, array):
        array[:] = self.random.normal(size=array.shape)


def set_late(job, hybridized, **options):
    """Each rank draws its own values in its first pass, and sets others twice while it trains."""
    contexts, start = [mx.cpu(0), mx.cpu(1)], ByRank(job)
    net = nn.HybridSequential()
    net.add(nn.Dense(5, "tanh"), nn.BatchNorm(use_global_stats=True), nn.Dense(3))
    net.initialize(start, contexts)
    net.hybridize(hybridized)
    store = mx.kv.create(job.store())
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, store, **options)
    if hybridized and job.rank == 0:
        net(nd.ones((1, 4)))
    store._barrier()
    predictions = []
    for step, batch in enumerate(job.batches(4)):
        if step == 2:
            net[2].initialize(start, contexts, force_reinit=True)
            predictions.append(net(nd.ones((1, 4))))
        if step == 3:
            net[1].running_mean.set_data(nd.full(5, job.rank + 1))
            predictions.append(net[1].running_mean.list_data()[0] - job.rank)
        for x, y in zip(*(gluon.utils.split_and_load(array, contexts) for array in batch)):
            learn(net, x, y)
        trainer.step(BATCH)
    return weights(net) + predictions


def module_set_late(job):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="first")
    net = mx.sym.BatchNorm(net, use_global_stats=True, name="norm")
    model, size = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax")), BATCH // job.size
    model.bind([("data", (size, 4))], [("softmax_label", (size,))])
    model.init_params(start := ByRank(job))
    model.init_optimizer(mx.kv.create(job.store()), optimizer_params=SGD)
    for step, (x, y) in enumerate(job.batches(4)):
        if step == 0 and job.rank == 0:
            model.set_params({"first_bias": nd.arange(3)}, {}, allow_missing=True)
        if step == 2:
            model.init_params(start, force_init=True)
        if step == 3:
            model.set_params({}, {"norm_moving_var": nd.full(3, job.rank + 2)}, allow_missing=True)
        model.forward_backward(mx.io.DataBatch([x], [y]))
        model.update()
    return [values[name] for values in model.get_params() for name in sorted(values)]


def set_by_one_rank(job, is_module):
    """A step from different weights is refused, and the next is right. Restoring one's own is not."""
    net, size = perceptron(job), BATCH // job.size
    net.add(nn.BatchNorm(in_channels=3, prefix="norm_"))
    net[3].initialize()
    params = net.collect_params()
    if is_module:
        model = mx.mod.Module(mx.sym.SoftmaxOutput(net[:3](mx.sym.var("data")), name="softmax"))
        model.bind([("data", (size, 4))], [("softmax_label", (size,))])
        model.init_params(ByRank(job))
        model.init_optimizer(mx.kv.create(job.store()), optimizer_params=SGD)
    else:
        trainer = gluon.Trainer(params, "sgd", SGD, job.store())

    def values():
        if is_module:
            return {name: x.copy() for name, x in model.get_params()[0].items()}
        return {name: param.data().copy() for name, param in params.items()}

    def load(given):
        if is_module:
            model.set_params(given, {})
        for name, value in () if is_module else given.items():
            params[name].set_data(value)

    def train(x, y):
        if is_module:
            model.forward_backward(mx.io.DataBatch([x], [y]))
            model.update()
            return
        learn(net[:3], x, y)
        with autograd.train_mode():
            net(x)  # gives each rank statistics of its own
        trainer.step(BATCH, ignore_stale_grad=True)

    for step, (x, y) in enumerate(job.batches(4)):
        if step == 1 and job.rank == 0:
            load(values())
        if step in (2, 3):
            # What another rank than the first sets alone is lost.
            if job.rank == step - 2:
                load({name: value * 0.5 for name, value in values().items()})
            if job.size > 1:
                with pytest.raises(mx.MXNetError, match="set on only some ranks"):
                    train(x, y)
        train(x, y)
    return [value for name, value in sorted(values().items()) if "running" not in name]


def changing_habits(job):
    """Whatever was sent early in the last three steps is wrong."""
    net = perceptron(job)
    params = net.collect_params()
    trainer = gluon.Trainer(params, "sgd", SGD, job.store(), update_on_kvstore=False)
    for step, (x, y) in enumerate([*job.batches(4), *job.batches(4)]):
        if step == 4 and job.rank == 0:
            learn(net, -x, y)
        learn(net, x, y)
        if step == 7:
            net[1].weight.grad()[:] *= 0.5
        if step == 9:
            net[0].bias.grad_req = "null"
        trainer.allreduce_grads()
        if step == 5:
            gluon.utils.clip_global_norm([param.grad() for param in params.values()], 0.1)
        trainer.update(BATCH)
    return weights(net)


def accumulated(job):
    """Two passes to a step, each of which uses the middle layer twice."""
    net = perceptron(job)
    net.hybridize()
    net.collect_params().setattr("grad_req", "add")
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, job.store())
    for x, y in job.batches(4):
        for sign in (1, -1):
            learn(lambda x: net[2](net[1](net[1](net[0](x)))), x * sign, y)
        trainer.step(2 * BATCH)
        net.collect_params().zero_grad()
    return weights(net)


def two_contexts(job):
    contexts = [mx.cpu(0), mx.cpu(1)]
    net = perceptron(job, contexts)
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, job.store("dist_device_sync"))
    for batch in job.batches(4):
        for x, y in zip(*(gluon.utils.split_and_load(array, contexts) for array in batch)):
            learn(net, x, y)
        trainer.step(BATCH)
    return weights(net)


def partly_used(job):
    """Only the last row of the batch goes through one parameter, and none through another."""
    params = [gluon.Parameter(name, shape=(4,), dtype="float64", init="ones") for name in "abc"]
    for param in params:
        param.initialize()
    trainer = gluon.Trainer(params, "sgd", SGD | {"wd": 0.1}, job.store())
    for x, _ in job.batches(4):
        x = x.astype("float64")
        with autograd.record():
            loss = (x * params[0].data()).square().sum()
            if job.rank == job.size - 1:
                loss = loss + (x[-1] * params[1].data()).square().sum()
        loss.backward()
        trainer.step(BATCH, ignore_stale_grad=True)
    return [param.data() for param in params]


def sparse_rows(job, sparse_weight):
    job.seed()
    table = SparseEmbedding(30, 3) if sparse_weight else nn.Embedding(30, 3, sparse_grad=True)
    table.initialize(mx.init.Normal(1))
    trainer = gluon.Trainer(table.collect_params(), "sgd", SGD | {"wd": 0.1}, job.store())
    for x, y in job.batches():
        learn(table, (x * 5).abs().floor(), y)
        trainer.step(BATCH)
    return [table.weight.row_sparse_data(nd.arange(30))] if sparse_weight else weights(table)


def resumed(job):
    """Rank 0 alone saves, and new trainers go on from its files."""
    prefix = job.folder / f"resumed-{job.size}"
    for step, (x, y) in enumerate(job.batches(4)):
        store = mx.kv.create(job.store())
        store._barrier()
        net = perceptron(job)
        trainer = gluon.Trainer(net.collect_params(), "adam", kvstore=store)
        if step:
            net.load_parameters(f"{prefix}.params")
            trainer.load_states(f"{prefix}.states")
        learn(net, x, y)
        trainer.step(BATCH)
        if store.rank == 0:
            net.save_parameters(f"{prefix}.params")
            trainer.save_states(f"{prefix}.states")
    return weights(net)


def module(job, kind):
    """Reads its part of a file, whose rows are arranged so that the parts' batches join up."""
    job.seed()
    table = np.random.default_rng(0).normal(size=(STEPS, job.size, BATCH // job.size, 4))
    rows, path = table.swapaxes(0, 1).reshape(-1, 4), job.folder / f"{job.rank}-{job.size}"
    np.savetxt(f"{path}.data", rows, delimiter=",")
    np.savetxt(f"{path}.labels", rows[:, :3].argmax(1))
    store = mx.kv.create(job.store(kind))
    share = {"num_parts": store.num_workers, "part_index": store.rank}
    batches = mx.io.CSVIter(
        data_csv=f"{path}.data",
        data_shape=(4,),
        label_csv=f"{path}.labels",
        batch_size=BATCH // job.size,
        **share,
    )
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=6, no_bias=True, name="first")
    net = mx.sym.contrib.SyncBatchNorm(net, fix_gamma=False, key="norm", name="norm").tanh()
    net = mx.sym.SoftmaxOutput(
        mx.sym.FullyConnected(net, num_hidden=3, name="last"), name="softmax"
    )
    model = mx.mod.Module(net)
    start = mx.init.Xavier()
    model.fit(batches, kvstore=store, optimizer_params=SGD, initializer=start, num_epoch=2)
    return [values[name] for values in model.get_params() for name in sorted(values)]


def sparse_module(job):
    job.seed()
    weight = mx.sym.var("table_weight", stype="row_sparse")
    sizes = {"input_dim": 30, "output_dim": 3}
    rows = mx.sym.Embedding(mx.sym.var("data"), weight, sparse_grad=True, **sizes)
    model, shape = mx.mod.Module(mx.sym.SoftmaxOutput(rows, name="softmax")), (BATCH // job.size,)
    model.bind([("data", shape)], [("softmax_label", shape)])
    model.init_params(mx.init.Normal(1))
    model.init_optimizer(mx.kv.create(job.store()), optimizer_params=SGD)
    for step, (x, y) in enumerate(job.batches()):
        if step == 2:
            model.init_params(ByRank(job), force_init=True)
        batch = mx.io.DataBatch([(x * 5).abs().floor()], [y])
        model.prepare(batch, lambda batch: {"table_weight": batch.data[0]})
        model.forward_backward(batch)
        model.update()
    return [model.get_params()[0]["table_weight"]]


def store_alone(job):
    store, found = mx.kv.create(job.store()), []
    for dtype in ("float32", "float16", "int32"):
        parts = job.part(np.arange(BATCH * 3).reshape(BATCH, 3).astype(dtype))
        found += [nd.zeros(3, dtype=dtype), nd.zeros(3, dtype=dtype)]
        store.broadcast(dtype, parts[0], out=found[-2])
        store.pushpull(dtype, list(parts), out=found[-1])
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
    store.init("rows", nd.sparse.row_sparse_array(([[1, 2]], [job.rank]), shape=(9, 2)))
    terms = [([[row, 1]], [row // 3]) for row in job.part(np.arange(BATCH)).asnumpy()]
    store.push("rows", [nd.sparse.row_sparse_array(term, shape=(9, 2)) for term in terms])
    found.append(nd.sparse.zeros("row_sparse", (9, 2)))
    store.row_sparse_pull("rows", out=found[-1], row_ids=nd.array([0, 2, 5]))
    return found


SCENARIOS = {
    "dist_sync": partial(plain, kind="dist_sync"),
    "dist_device_sync": partial(plain, kind="dist_device_sync", hybridized=False),
    "horovod": partial(plain, kind="horovod", optimizer="adam"),
    "eager_norm": partial(synchronized_norm, hybridized=False),
    "hybrid_norm": partial(synchronized_norm, hybridized=True),
    "eager_norm_cut_off": partial(norm_cut_off, hybridized=False),
    "hybrid_norm_cut_off": partial(norm_cut_off, hybridized=True),
    "sparse_gradient": partial(sparse_rows, sparse_weight=False),
    "sparse_weight": partial(sparse_rows, sparse_weight=True),
    "eager_set_late": partial(set_late, hybridized=False),
    "hybrid_set_late": partial(set_late, hybridized=True, update_on_kvstore=False),
    "set_by_one_rank": partial(set_by_one_rank, is_module=False),
    "module_set_by_one_rank": partial(set_by_one_rank, is_module=True),
    "module_dist_sync": partial(module, kind="dist_sync"),
    "module_horovod": partial(module, kind="horovod"),
} | {
    scenario.__name__: scenario
    for scenario in (
        *(deferred_shapes, changing_habits, accumulated, two_contexts, partly_used, resumed),
        *(sparse_module, module_set_late, store_alone),
    )
}


def outcome(name, job):
    return [array.asnumpy() for array in SCENARIOS[name](job)]


def main(folder):
    from distributed import overlap

    from remx.cluster import buckets

    buckets.BUCKET_BYTES = 128  # so that these small networks fill several
    store = mx.kv.create("dist_sync")
    job = Job(Path(folder), store.rank, store.num_workers)
    found = {f"{name}/{i}": x for name in SCENARIOS for i, x in enumerate(outcome(name, job))}
    found["local_rank"] = store.local_rank
    if job.size == 2:
        found |= overlap.observe(job)
    np.savez(job.folder / f"{job.rank}.npz", **found)


if __name__ == "__main__":
    main(sys.argv[1])

"""Train, forecast with, save and reload GluonTS's models, beside MXNet 1.9.1."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gluonts import mx as models
from gluonts.dataset.common import ListDataset
from gluonts.model.forecast import QuantileForecast
from gluonts.model.predictor import Predictor
from gluonts.mx.util import get_hybrid_forward_input_names

import mxnet as mx
from benchmarks.ecosystem.comparison import DRAWS, Record, gradients, main, set_weights

HORIZON, SERIES, SAMPLES = 3, 3, 200

_RECURRENT = {"num_layers": 1, "num_cells": 6, "dropout_rate": 0.0, "num_parallel_samples": SAMPLES}
_JOINT = {**_RECURRENT, "target_dim": SERIES, "rank": 2, "lags_seq": [1, 7]}
# Without dropout, so that gradients can be compared.
MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "deepar": (models.DeepAREstimator, {**_RECURRENT, "num_layers": 2, "lags_seq": [1, 7]}),
    "deepstate": (
        models.DeepStateEstimator,
        {**_RECURRENT, "cardinality": [SERIES], "past_length": 5},
    ),
    "deepfactor": (
        models.DeepFactorEstimator,
        {"num_hidden_global": 6, "num_factors": 3, "num_parallel_samples": SAMPLES},
    ),
    "deepvar": (models.DeepVAREstimator, _JOINT),
    "gpvar": (models.GPVAREstimator, {**_JOINT, "shuffle_target_dim": False}),
    "mqcnn": (models.MQCNNEstimator, {"channels_seq": [4, 4, 4], "decoder_mlp_dim_seq": [5]}),
    "nbeats": (
        models.NBEATSEstimator,
        {
            "num_stacks": 3,
            "stack_types": ["T", "S", "G"],
            "widths": [8],
            "expansion_coefficient_lengths": [3],
        },
    ),
    "transformer": (
        models.TransformerEstimator,
        {
            "model_dim": 8,
            "num_heads": 2,
            "dropout_rate": 0.0,
            "lags_seq": [1, 7],
            "num_parallel_samples": SAMPLES,
        },
    ),
    "tft": (
        models.TemporalFusionTransformerEstimator,
        {"hidden_dim": 8, "num_heads": 2, "dropout_rate": 0.0},
    ),
    "wavenet": (
        models.WaveNetEstimator,
        {
            "num_bins": 16,
            "n_residue": 4,
            "n_skip": 4,
            "dilation_depth": 2,
            "num_parallel_samples": SAMPLES,
        },
    ),
}


def sales(series: int, length: int, freq: str = "D", joint: bool = False) -> Any:
    """Noisy series with a period of seven; with `joint`, as one series of several dimensions."""
    week = 1 + 0.5 * np.sin(2 * np.pi * np.arange(length) / 7)
    noise = 1 + 0.05 * np.random.RandomState(0).randn(series, length)
    rows = np.outer(np.arange(1, series + 1), week) * noise
    entries = [
        {"start": "2021-03-01", "target": target, "feat_static_cat": [number]}
        for number, target in enumerate([rows] if joint else rows)
    ]
    return ListDataset(entries, freq=freq, one_dim_target=not joint)


def first_batch(estimator: Any, data: Any, net: Any) -> list[Any]:
    np.random.seed(0)
    loader = estimator.create_training_data_loader(estimator.create_transformation().apply(data))
    batch = next(iter(loader))
    return [batch[name] for name in get_hybrid_forward_input_names(type(net))]


def _estimator(name: str, hybridize: bool) -> Any:
    kind, settings = MODELS[name]
    trainer = models.Trainer(epochs=2, num_batches_per_epoch=2, hybridize=hybridize)
    return kind(freq="D", prediction_length=HORIZON, batch_size=4, trainer=trainer, **settings)


def _data(name: str) -> Any:
    """Made anew for each use, since some transformations write to it."""
    return sales(SERIES, 120, joint="target_dim" in MODELS[name][1])


def _gradient(name: str, hybridize: bool) -> dict[str, np.ndarray]:
    # MXNet cannot write to a convolution's weight after inference, so a twin finds the shapes.
    twin, net = (_estimator(name, hybridize).create_training_network() for _ in range(2))
    batch = first_batch(_estimator(name, hybridize), _data(name), net)
    twin.initialize()
    twin(*batch)
    for known, parameter in zip(twin.collect_params().values(), net.collect_params().values()):
        parameter.shape = known.shape
    net.initialize()
    net.hybridize(hybridize)
    set_weights(net, 0.3)
    with mx.autograd.record():
        result = net(*batch)
        loss = result[0] if isinstance(result, list | tuple) else result
    loss.backward()
    return {"loss": loss.asnumpy(), "gradient": gradients(net)}


def _forecast(name: str, predictor: Any) -> dict[str, np.ndarray]:
    mx.random.seed(1)
    np.random.seed(1)
    forecasts = list(predictor.predict(_data(name), num_samples=SAMPLES))
    if isinstance(forecasts[0], QuantileForecast):
        kind, values = "quantiles", np.stack([x.forecast_array for x in forecasts], axis=1)
    else:
        values = np.stack([x.samples for x in forecasts], axis=1)
        kind = DRAWS if values.std(axis=0).max() > 1e-4 else "points"
    assert np.isfinite(values).all() and values.shape[2] == HORIZON
    return {kind: values}


def _reloaded(folder: Path, predictor: Any) -> Any:
    folder.mkdir()
    predictor.serialize(folder)
    return Predictor.deserialize(folder)


def check(name: str, hybridize: bool, record: Record) -> None:
    mx.random.seed(0)
    np.random.seed(0)
    with record.step("gradient") as compared:
        compared.update(_gradient(name, hybridize))
    with record.step("train"):
        predictor = _estimator(name, hybridize).train(_data(name))
    with record.step("predict"):
        expected = _forecast(name, predictor)
    with record.step("reload"):
        found = _forecast(name, _reloaded(record.folder / "block", predictor))
        np.testing.assert_allclose(*found.values(), *expected.values(), rtol=1e-3, atol=1e-4)
    if hybridize:
        with record.step("graph"):
            as_graph = predictor.as_symbol_block_predictor(dataset=_data(name))
            _forecast(name, _reloaded(record.folder / "graph", as_graph))
    for form in ("block", "graph"):
        if (record.mxnet_folder / form).exists():
            with record.step(f"MXNet's {form}") as compared:
                compared.update(_forecast(name, Predictor.deserialize(record.mxnet_folder / form)))


if __name__ == "__main__":
    cases = {
        name + suffix: partial(check, name, hybridize)
        for name in MODELS
        for suffix, hybridize in (("", True), ("-eager", False))
    }
    main("benchmarks.ecosystem.series", __doc__, cases)

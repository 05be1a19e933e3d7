import math

import numpy as np
import pytest

from benchmarks import report, summary
from benchmarks.cases import Case, select


def runs_of(**rounds):
    facts = {"memory": 2**20, "first_call": 1, "version": "1"}
    return {name: {"rounds": times, **facts} for name, times in rounds.items()}


def test_outliers_move_neither_a_round_nor_a_run():
    assert summary.lower_quartile([9, 1, 2, 500, 3]) == 2
    assert summary.typical({"rounds": [2, 90, 3]}) == 3


def test_speedup_is_over_the_fastest_of_the_named_peers_that_ran():
    runs = runs_of(remx=[1, 10], mxnet=[2, 80], torch=[3, 30], compile=[1, 10])
    assert summary.speedup(runs, ["mxnet"]) == pytest.approx(4)
    assert summary.speedup(runs, ["remx", "mxnet", "torch", "openvino"]) == pytest.approx(3)
    assert summary.speedup(runs, ["openvino"]) is None


def test_outputs_that_cannot_be_compared_disagree():
    reference = np.array([1.0, -4.0])
    assert summary.relative_error(np.array([2.0, -4.0]), reference) == 0.25
    assert summary.relative_error(np.array([1.0, np.nan]), reference) == math.inf
    assert summary.relative_error(reference[None], reference) == math.inf


def test_tables_give_the_geometric_mean_and_the_share_of_the_peak():
    facts = {"flops": 1e9, "peak": 4, "threads": 2}
    cases = {
        name: {"case": Case(name), "runs": runs_of(remx=[1], mxnet=[slower]), **facts}
        for name, slower in {"vgg16": 8, "resnet18": 2}.items()
    }
    lines = report.markdown({"processor": "A processor", "cases": cases}).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert ["VGG-16, batch 1", "1000", "8000", "8.00x"] in rows
    assert ["Geometric mean", "", "", "4.00x"] in rows
    assert ["ResNet-18, batch 1", "25%", "12%"] in rows


def test_cases_are_selected_by_name_group_or_wildcard():
    assert select("bert-b16") == [Case("bert", 16)]
    assert select("dense*") == [Case("densenet121", 1), Case("densenet121", 16)]
    assert [case.network for case in select("training")] == ["resnet18", "resnet50", "mobilenetv2"]

"""Train a step of a GluonCV model of each kind beside MXNet, and run each one's export on the other."""

import argparse
import re
import sys
import tempfile
from typing import Any

import numpy as np

from benchmarks.ecosystem.vision.processes import Worker, add_options, workers_for
from benchmarks.ecosystem.vision.verdicts import AGREES, judge
from benchmarks.environments import BenchmarkError

_MODELS = """
    resnet18_v1b mobilenetv3_small resnest14 ssd_300_mobilenet0.25_voc ssd_512_resnet18_v1_voc
    yolo3_mobilenet0.25_voc faster_rcnn_fpn_resnet50_v1b_coco mask_rcnn_resnet18_v1b_coco
    center_net_resnet18_v1b_dcnv2_voc psp_resnet50_ade deeplab_resnet50_ade fastscnn_citys
    simple_pose_resnet18_v1b mobile_pose_mobilenetv2_1.0 r2plus1d_resnet18_kinetics400
    i3d_nl5_resnet50_v1_kinetics400 slowfast_4x16_resnet50_kinetics400
"""
# A ReLU near zero may switch either way, which batch statistics of a few values then amplify.
_STEP_TOLERANCE = 0.05


def _compare_steps(model: str, theirs: dict[str, Any], ours: dict[str, Any]) -> tuple[bool, str]:
    if "error" in ours:
        return False, ours["error"]
    changes = np.array(ours["changes"])
    if not (np.isfinite(changes).all() and np.count_nonzero(changes) > len(changes) / 10):
        return False, "the changes are not finite, or nearly all zero"
    if "error" in theirs:
        return True, f"runs, unlike on MXNet: {theirs['error']}"
    if "rcnn" in model:
        return True, "runs (it samples at random)"
    error = np.linalg.norm(changes - theirs["changes"]) / np.linalg.norm(theirs["changes"])
    close = error <= _STEP_TOLERANCE and np.isclose(ours["loss"], theirs["loss"], rtol=1e-3)
    return bool(close), f"loss {ours['loss']:.5g} for {theirs['loss']:.5g}, step off by {error:.0e}"


def _exchange(model: str, expected: Any, writer: Worker, reader: Worker) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as folder:
        prefix, shapes = f"{folder}/model", expected["shapes"]
        found = writer.ask("export", model, shapes, expected["gains"], prefix)
        if "error" not in found:
            found = reader.ask("run_export", prefix, shapes)
    # An export names its parameters in another way.
    verdict, reason = judge(expected, found | {"parameters": expected["parameters"]})
    return verdict == AGREES, reason


def main() -> None:
    parser = argparse.ArgumentParser(f"python -m {__spec__.name}", description=__doc__)
    add_options(parser)
    options = parser.parse_args()
    names = [f"gluoncv/{name}" for name in _MODELS.split()]
    if not (names := [name for name in names if re.search(options.pattern, name)]):
        parser.error(f"no model matches {options.pattern!r}")
    mxnet, remx = workers_for(options)
    print("| Model | Training step | remx's export on MXNet | MXNet's on remx |\n|" + " --- |" * 4)
    failures = 0
    for name in names:
        expected = mxnet.ask("reference", name)
        if "error" in expected:
            raise BenchmarkError(f"MXNet cannot run {name}: {expected['error']}")
        steps = [w.ask("train", name, expected["shapes"], expected["gains"]) for w in (mxnet, remx)]
        results = [
            _compare_steps(name, *steps),
            _exchange(name, expected, remx, mxnet),
            _exchange(name, expected, mxnet, remx),
        ]
        cells = [text if passed else f"FAILS: {text}" for passed, text in results]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        failures += sum(not passed for passed, _ in results)
    mxnet.close()
    remx.close()
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))

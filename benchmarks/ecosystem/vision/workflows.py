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
# A ReLU near zero may switch either way, and the statistics of a small batch amplify that. So the
# error is judged beside what adding this to the input does to MXNet's own step.
_NUDGE = 1e-5


def _distance(step: dict[str, Any], expected: dict[str, Any]) -> float:
    difference = np.subtract(step["changes"], expected["changes"])
    return float(np.linalg.norm(difference) / np.linalg.norm(expected["changes"]))


def _train(model: str, expected: Any, remx: Worker, references: list[Worker]) -> tuple[bool, str]:
    request = ("train", model, expected["shapes"], expected["gains"])
    ours = remx.ask(*request, 0)
    if "error" in ours:
        return False, ours["error"]
    changes = np.array(ours["changes"])
    if not (np.isfinite(changes).all() and np.count_nonzero(changes) > len(changes) / 10):
        return False, "the changes are not finite, or nearly all zero"
    if "rcnn" in model:
        return True, "runs (not compared, as it samples at random)"
    for mxnet in references:
        if "error" not in (theirs := mxnet.ask(*request, 0)):
            break
    else:
        return True, f"runs, unlike on MXNet: {theirs['error'][-60:]}"
    error, noise = _distance(ours, theirs), _distance(mxnet.ask(*request, _NUDGE), theirs)
    close = error <= max(1e-3, 3 * noise) and np.isclose(ours["loss"], theirs["loss"], rtol=1e-3)
    return bool(close), f"off by {error:.0e}; a nudge moves MXNet's by {noise:.0e}"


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
    # With MKL-DNN, MXNet fails in the backward pass of the video models.
    plain = Worker(options.mxnet_python, mxnet.log, MXNET_MKLDNN_ENABLED="0")
    print("| Model | Training step | remx's export on MXNet | MXNet's on remx |\n|" + " --- |" * 4)
    failures = 0
    for name in names:
        expected = mxnet.ask("reference", name)
        if "error" in expected:
            raise BenchmarkError(f"MXNet cannot run {name}: {expected['error']}")
        results = [
            _train(name, expected, remx, [mxnet, plain]),
            _exchange(name, expected, remx, mxnet),
            _exchange(name, expected, mxnet, remx),
        ]
        cells = [text if passed else f"FAILS: {text}" for passed, text in results]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        failures += sum(not passed for passed, _ in results)
    for worker in (mxnet, plain, remx):
        worker.close()
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))

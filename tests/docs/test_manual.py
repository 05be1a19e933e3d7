"""The manual's Python examples run, and its links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Those that the examples expect a user to have."""
    monkeypatch.chdir(tmp_path)
    with mx.recordio.MXIndexedRecordIO("train.idx", "train.rec", "w") as writer:
        for key in range(16):
            pixels = np.full((12, 12, 3), 200 * (key % 2), np.uint8)
            writer.write_idx(key, mx.recordio.pack_img((0, key % 2, key, 0), pixels))
    net = mx.gluon.nn.Conv2D(2, 3, in_channels=3)
    net.initialize()
    net.optimize_for(mx.nd.ones((1, 3, 8, 8)))
    net.export("net")


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_a_page_s_examples_run_in_order(page, fresh_python, files):
    program = "\n".join(examples(page))
    for module in {"onnx": ["onnx"], "distributed": ["mpi4py"]}.get(page.stem, []):
        pytest.importorskip(module)
    assert "Traceback" not in fresh_python(program).stderr


def run_example(fresh_python, line):
    script, *arguments = line.split()
    program = f"import runpy, sys; sys.argv[1:] = {arguments}"
    path = str(ROOT / "examples" / script)
    return fresh_python(f"{program}; runpy.run_path({path!r}, run_name='__main__')").stdout


def test_the_language_model_learns_a_repeating_text(fresh_python, files):
    Path("text.txt").write_text("abcdefg " * 600)
    line = "write_text.py text.txt --epochs 12 --units 32 --start ab"
    assert "abcdefg abcdefg" in run_example(fresh_python, line)


def test_the_record_classifier_tells_dark_from_light(fresh_python, files):
    line = (
        "classify_records.py train.rec train.rec --classes 2 --side 12 --batch-size 4 --epochs 12"
    )
    assert "accuracy: 100.0%" in run_example(fresh_python, line)
    assert Path("classifier-symbol.json").exists()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)

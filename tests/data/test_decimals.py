"""The kernel that reads numbers agrees with Python's `float`, or leaves the text alone."""

import random

import numpy as np
import pytest

import mxnet as mx
from remx.backends import selection
from remx.formats.files.text_lines import plain_numbers

pytestmark = pytest.mark.skipif(selection.data_kernels() is None, reason="it needs the kernels")


def test_every_spelling_gives_the_nearest_double():
    draw = random.Random(0)
    words = ["0", "-0", "+.5", "5.", "007", "1E3", "0.000000000000000000000000125", "9" * 19]
    for _ in range(3000):
        number = draw.uniform(-1, 1) * 10.0 ** draw.randint(-40, 12)
        words.append(draw.choice(["{!r}", "{:.18e}", "{:.4f}", "{:g}", "{:.0f}"]).format(number))
    numbers, before = plain_numbers([" ".join(words), "1:2\t3"], ":")
    assert numbers.tobytes() == np.array([*map(float, words), 1, 2, 3]).tobytes()
    assert before.tobytes() == b"\n" + b" " * (len(words) - 1) + b"\n:\t"


def test_a_long_text_is_read_in_parts():
    lines = [" ".join(map(str, range(start % 7, start % 11 + 7))) for start in range(9000)]
    numbers, before = plain_numbers(lines, ":")
    assert numbers.tolist() == [float(word) for line in lines for word in line.split()]
    assert before.tobytes().count(b"\n") == len(lines)
    assert plain_numbers([*lines, "x"], ":") is plain_numbers(["x", *lines], ":") is None


@pytest.mark.parametrize(
    "text",
    [
        *(".", "-", "1e", "1e+", "--1", "1.2.3", "1x", "nan", "0x10", "1_0", "é", "1\x002"),
        *("1,", ",1", "1,,2", "1, 2", "1 ,2"),
        *(
            "1" * 20,
            "0.0" + "1" * 20,
            "1" + "0" * 10 + "." + "0" * 10,
            "1e400",
            "1e-" + "9" * 30,
            f"{2**53 + 1}.0",
            "1e23",
        ),
    ],
)
def test_anything_else_is_left_to_the_general_parser(text):
    assert plain_numbers([text], ",") is None


@pytest.mark.parametrize("text", ["1\t2 3\n", "1\t2\n3\t4\t5\t6\n", "1 \t\t2\t3\n"])
def test_cells_must_still_fit_the_shape(text, tmp_path):
    (path := tmp_path / "rows.csv").write_text(text)
    with pytest.raises(mx.MXNetError, match="line 1"):
        mx.io.CSVIter(data_csv=str(path), data_shape=(3,), batch_size=2, delimiter="\t")

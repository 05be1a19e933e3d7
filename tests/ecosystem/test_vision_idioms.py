"""What GluonCV and gluoncv2 ask of MXNet beyond its documented use. Neither library is needed."""

import subprocess
import sys


def test_operators_can_be_found_in_and_removed_from_a_namespace_dictionary():
    # In a new process, as using an operator also puts it there.
    program = """
import mxnet as mx
for contrib in (mx.nd.contrib, mx.sym.contrib):
    assert "box_decode" in contrib.__dict__ and "no_such_operator" not in contrib.__dict__
    assert contrib.__dict__.pop("box_encode").__name__ == "box_encode"
    assert "box_encode" not in contrib.__dict__
"""
    subprocess.run([sys.executable, "-c", program], check=True)

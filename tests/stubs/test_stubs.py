import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import mxnet as mx
from mxnet._operators.namespaces import operators_in
from scripts.stubs.modules import CLASSES, NAMESPACES, generated_methods, public_names

PROGRAM = Path(__file__).with_name("user_program.py")


def test_the_stubs_are_current(request):
    command = [sys.executable, "-m", "scripts.stubs", "--check"]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_what_the_checkers_accept_also_runs():
    program = runpy.run_path(str(PROGRAM))
    assert program["classic"]().shape == (2, 2)
    assert "hidden_weight" in program["symbolic"]().list_arguments()
    assert program["numpy_style"]().shape == (1,)
    assert isinstance(program["gluon"](), mx.gluon.Block)


def says_something(function):
    """Not only the list of parameters that is made for every operator."""
    summary = (inspect.getdoc(function) or "").partition("Parameters\n---")[0].strip()
    return bool(summary) and summary.rstrip(".") != function.__name__


@pytest.mark.parametrize("path", [path for path, _ in NAMESPACES.values() if path != "mxnet"])
def test_every_function_has_help(path):
    module = __import__(path, fromlist=["_"])
    members = {name: getattr(module, name) for name in public_names(module)}
    functions = {name: x for name, x in members.items() if inspect.isroutine(x)}
    assert functions
    assert [name for name, x in functions.items() if not says_something(x)] == []


@pytest.mark.parametrize("cls", CLASSES.values())
def test_every_generated_method_has_help(cls):
    names = [name for name in generated_methods(cls) if not name.startswith("_")]
    assert "sum" in names
    assert [name for name in names if not says_something(getattr(cls, name))] == []


@pytest.mark.parametrize("namespace", ["op", "contrib", "image", "linalg", "random", "sparse"])
def test_no_operator_borrows_the_text_of_its_base_class(namespace):
    operators = operators_in(namespace).items()
    assert [name for name, definition in operators if not vars(definition)["__doc__"]] == []

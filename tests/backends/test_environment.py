"""Missing libraries, the kernel cache and reports."""

import os
import plistlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from compiler.ways import normal, run

import mxnet as mx
from remx.backends import hardened_runtime, onednn_library
from remx.backends.llvm import disk_cache
from remx.core.observers import observing
from remx.core.settings import settings
from remx.diagnostics.verbose import print_steps


def assert_a_kernel_works(folder):
    (x,) = normal((5, 7))
    with settings.override(cache_folder=str(folder)):
        (found,) = run(lambda F, x: F.tanh(x) + 1, [x], "hybridized")
    np.testing.assert_allclose(found, np.tanh(x) + 1, atol=1e-6)


@pytest.mark.needs("llvm")
def test_a_cached_kernel_is_not_compiled_again(tmp_path, monkeypatch):
    assert_a_kernel_works(tmp_path)
    monkeypatch.delattr("remx.backends.llvm.compilation.object_code")
    assert_a_kernel_works(tmp_path)


@pytest.mark.parametrize("length", [0, 20, 80])
@pytest.mark.needs("llvm")
def test_a_damaged_kernel_is_replaced(tmp_path, length):
    assert_a_kernel_works(tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path, whole in files.items():
        path.write_bytes(whole[:length])
        assert_a_kernel_works(tmp_path)
        assert path.read_bytes() == whole
    assert files


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert_a_kernel_works(tmp_path / "file" / "kernels")


def test_a_failed_store_leaves_nothing_behind(tmp_path):
    (tmp_path / "key.kernel").mkdir()
    with settings.override(cache_folder=str(tmp_path)):
        disk_cache.store("key", b"code")
        assert disk_cache.load("key") is None
    assert [path.name for path in tmp_path.iterdir()] == ["key.kernel"]


def test_the_oldest_kernels_are_trimmed(tmp_path):
    with settings.override(cache_folder=str(tmp_path)):
        for age, key in enumerate("abc"):
            disk_cache.store(key, bytes(10_000))
            os.utime(tmp_path / f"{key}.kernel", (0, 1000 - age))
        disk_cache.trim(25_000)
        assert [disk_cache.load(key) is not None for key in "abc"] == [True, True, False]


@pytest.mark.parametrize(("llvm", "advice"), [("1", "pip install llvmlite"), ("0", "onednn-cpu")])
def test_neither_library(fresh_python, llvm, advice):
    program = """
        import sys, warnings
        from remx.backends import onednn_library
        sys.modules.update(dict.fromkeys(["llvmlite", "imagecodecs", "ml_dtypes"]))  # as on musl
        onednn_library._candidates = lambda: ["libabsent.so.3"]
        import mxnet as mx
        from compiler.ways import check, normal
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            check(lambda F, x, y: [F.relu(F.dot(x, y))], normal((200, 5), (5, 200)))
            assert not mx.runtime.Features().is_enabled("MKLDNN")
            file = mx.recordio.pack_img((0, 0, 0, 0), mx.nd.eye(4).asnumpy(), img_fmt=".png")
            assert (mx.recordio.unpack_img(file)[1] == mx.nd.eye(4).asnumpy()).all()
        for warning in caught:
            print(warning.message)
    """
    (line,) = fresh_python(program, REMX_ONEDNN_LIBRARY="", REMX_LLVM=llvm).stdout.splitlines()
    assert advice in line


@pytest.mark.needs("llvm")
@pytest.mark.skipif(sys.platform != "linux", reason="calls prctl")
@pytest.mark.parametrize("first", ["", "mx.runtime.Features()"], ids=["from the start", "later"])
def test_without_executable_memory(fresh_python, first):
    program = f"""
        import ctypes, sys, mxnet as mx
        {first}
        if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):  # PR_SET_MDWE
            sys.exit(print("unsupported"))
        from compiler.ways import check, normal
        try:
            check(lambda F, x, y: [F.relu(F.dot(x, y))], normal((200, 5), (5, 200)))
        except mx.MXNetError as error:
            print(error, file=sys.stderr)
    """
    done = fresh_python(program)
    if done.stdout:
        pytest.skip("needs Linux 6.3")
    assert done.stderr.count("Warning") == (0 if first else 1)
    assert done.stderr.count("make memory executable") == 1


@pytest.mark.parametrize(
    ("flags", "granted", "forbids"),
    [
        (0x22020001, {}, False),  # signed by the linker
        (0x22011311, {}, True),
        (0x22011311, {"allow-jit": True, "allow-unsigned-executable-memory": False}, True),
        (0x22011311, {"allow-jit": False, "allow-unsigned-executable-memory": True}, False),
        (0x22011311, {"disable-executable-page-protection": True}, False),
    ],
)
def test_the_hardened_runtime_needs_an_entitlement(monkeypatch, flags, granted, forbids):
    text = plistlib.dumps({f"com.apple.security.cs.{name}": on for name, on in granted.items()})
    blob = b"\xfa\xde\x71\x71" + (8 + len(text)).to_bytes(4, "big") + text

    def csops(process, operation, answer, size):
        answer.raw = {0: flags.to_bytes(4, "little"), 7: blob if granted else bytes(8)}[operation]
        return 0

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr("ctypes.CDLL", lambda name: SimpleNamespace(csops=csops))
        assert hardened_runtime.forbids_generated_code() == forbids


def test_under_the_hardened_runtime_no_code_is_generated(fresh_python):
    program = """
        from remx.backends import hardened_runtime, selection
        hardened_runtime.forbids_generated_code = lambda: True
        from compiler.ways import check, normal
        check(lambda F, x, y: [F.relu(F.dot(x, y))], normal((200, 5), (5, 200)))
        assert not selection.backends()
    """
    said = fresh_python(program).stderr
    assert said.count("Warning") == 1 and "allow-unsigned-executable-memory" in said


@pytest.mark.needs("onednn")
def test_a_library_whose_primitives_may_run_later_is_refused(monkeypatch):
    path, sycl = onednn_library.load_onednn()._name, onednn_library._Version(3, 5, 0, b"", 512)
    monkeypatch.setattr(onednn_library, "_version", lambda _: sycl)
    with pytest.raises(OSError, match="SYCL"):
        onednn_library._open(path)


@pytest.mark.needs("onednn")
def test_verbose_reports_each_primitive_and_reorder(capsys):
    def function(F, x, w):
        return F.Convolution(x, w, kernel=(3, 3), num_filter=8, no_bias=True)

    with settings.override(llvm=False), observing(print_steps):
        run(function, normal((1, 4, 6, 6), (8, 4, 3, 3)), "hybridized")
    lines = [line.split(",") for line in capsys.readouterr().out.splitlines()]
    assert [line[3] for line in lines] == ["reorder", "convolution_forward", "reorder"]
    assert all(
        line[:3] == ["dnnl_verbose", "exec", "cpu"] and float(line[-1]) >= 0 for line in lines
    )


@pytest.mark.parametrize("off", [None, "onednn", "accelerate"])
@pytest.mark.needs("onednn")
def test_features_are_truthful(off):
    with settings.override(**({off: False} if off else {})):
        features = mx.runtime.Features()
    assert features.is_enabled("mkldnn") == (off is None)
    assert not features.is_enabled("CUDA")
    with pytest.raises(RuntimeError, match="TELEPATHY"):
        features.is_enabled("TELEPATHY")

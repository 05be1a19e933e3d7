"""The wheel, beside another package named mxnet, and `remx install`. No index is reached."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging import tags
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
WHOSE = "import mxnet; print(mxnet.__file__, mxnet.cpu())"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return next(folder.iterdir())


def test_a_wheel_built_on_musl_asks_only_for_what_exists_there(wheel, tmp_path, monkeypatch):
    def needs(path):
        (found,) = metadata.distributions(path=[str(path)])
        return {Requirement(line).name for line in found.requires}

    monkeypatch.setattr(tags, "platform_tags", lambda: ["linux_x86_64", "musllinux_1_2_x86_64"])
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    assert built.endswith("-py3-none-musllinux_1_2_x86_64.whl")
    assert needs(wheel) - needs(built) == {
        "imagecodecs",
        "llvmlite",
        "ml-dtypes",
        "onednn-cpu-gomp",
    }


def make_wheel(folder, name, version, *lines):
    about = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": f"NAME = 'the {name} wheel'\n",
        f"{about}/METADATA": "\n".join(
            ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines]
        ),
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{about}/RECORD"))
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)


@pytest.fixture
def python(wheel, tmp_path):
    """Runs in a new environment that has the wheel, and sees this one's other packages."""
    folder, links = tmp_path / "environment", tmp_path / "links"
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    zipfile.ZipFile(wheel).extractall(packages)
    (packages / "shared.pth").write_text("\n".join(site.getsitepackages()))
    links.mkdir()
    make_wheel(links, "mxnet", "1.9.1")
    make_wheel(links, "numpy", "1.0")
    make_wheel(links, "helper", "2.0", "Requires-Dist: mxnet>=1.6")
    needs = (f'Requires-Dist: {x}; extra == "mx"' for x in ("mxnet~=1.7", "numpy<1.1", "helper"))
    absent = 'Requires-Dist: absent; extra == "other"'
    make_wheel(
        links, "library", "1.0", "Provides-Extra: mx", "Provides-Extra: other", absent, *needs
    )
    variables = {
        name: x for name, x in os.environ.items() if not name.startswith(("PIP", "PYTHON"))
    }
    variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(links)}

    def run(*words, fails=False):
        command = [folder / "bin" / "python", *words]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    run.packages = packages
    return run


def test_it_outlives_another_wheel_s_coming_and_going(python):
    python("-m", "pip", "install", "mxnet")
    assert "the mxnet wheel" in (python.packages / "mxnet/__init__.py").read_text()
    ours = f"{python.packages / 'remx_api/mxnet/__init__.py'} cpu(0)\n"
    assert python("-c", WHOSE) == ours
    python("-m", "pip", "uninstall", "--yes", "mxnet")
    assert python("-c", WHOSE) == ours
    folders = [str(python.packages), *site.getsitepackages()]
    assert python("-S", "-c", f"import sys; sys.path += {folders}; {WHOSE}") == ours
    (python.packages / "remx_api").rename(python.packages / "gone")
    assert "install it again" in python("-c", WHOSE, fails=True)


def test_a_library_is_installed_without_mxnet_or_another_numpy(python, tmp_path):
    text = "\ufeff# models\r\nlibrary[mx]  # ours\r\n\r\nMXNet_MKL==1.6.0\r\n"
    (tmp_path / "requirements.txt").write_bytes(text.encode())
    said = python("-m", "remx", "install", "-r", "requirements.txt")
    assert f"NumPy stays at {metadata.version('numpy')}, although numpy<1.1" in said
    found = {d.name: d.version for d in metadata.distributions(path=[str(python.packages)])}
    assert found.pop("remx") and not (python.packages / "mxnet").exists()
    assert found == {"library": "1.0", "helper": "2.0", "mxnet": "1.9.1+remx"}

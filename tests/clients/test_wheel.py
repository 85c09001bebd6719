import os
import subprocess
import sys
import tempfile
import zipfile

import pytest

CPU_ONLY = "--config-settings=cmake.define.SKIFF_CUDA=OFF"


@pytest.fixture
def install_and_use(output_of, digits, tmp_path):
    def run(*requirement, **options):
        output_of(sys.executable, "-m", "venv", tmp_path / "venv")
        scripts = tmp_path / "venv/bin"
        output_of(scripts / "pip", "install", *requirement, **options)
        installed = output_of(scripts / "pip", "freeze", env=clean).splitlines()
        assert [line[:5] for line in installed] == ["numpy", "skiff"]
        assert "top 5: 7 " in output_of(
            scripts / "skiff", "run", digits.model, "--input", digits.files[7], env=clean
        )
        code = """import importlib.util, numpy, skiff, sys
assert not importlib.util.find_spec("paddle")
import skiff.as_paddle, paddle
print(skiff.load(sys.argv[1])(numpy.ones((3, 1, 8, 8), "float32"))[0].shape, paddle.__version__)
assert skiff.Document(sys.argv[2]).decode().shape == (8, 8, 3)
print(open("/proc/self/maps").read())"""
        text = output_of(scripts / "python", "-c", code, digits.model, digits.files[7], env=clean)
        assert text.startswith("(3, 10) 3.2.2\n")
        return text

    clean = {"PATH": os.defpath}
    return run


def test_the_wheel_is_small_and_self_contained(root, output_of, install_and_use, tmp_path):
    output_of(root / "scripts/wheel", CPU_ONLY, env=os.environ | {"SKIFF_DIST": tmp_path})
    [wheel] = tmp_path.glob("skiff_infer-*manylinux*.whl")
    assert wheel.stat().st_size < 10e6
    assert {"skiff/py.typed", "skiff/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    mapped = install_and_use(wheel).splitlines()
    for name in "simdjson", "cpuinfo", "skiff_tasks", "yaml-cpp", "libjpeg", "libtiff", "libwebp":
        assert {str(tmp_path) in line for line in mapped if name in line} == {True}, name


def test_pip_installs_from_a_git_url(root, install_and_use):
    if subprocess.run(["git", "-C", root, "rev-parse"], capture_output=True).returncode:
        pytest.skip("this is not a git checkout")
    # With this base, ccache sees the same relative paths in pip's clone as it does here.
    install_and_use(
        CPU_ONLY, f"git+{root.as_uri()}", env=os.environ | {"CCACHE_BASEDIR": tempfile.gettempdir()}
    )

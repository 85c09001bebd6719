"""Choosing devices from the command line and Python, and OpenCL's cache of programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def skiff(build, digits):
    def run(*options, command="run", **variables):
        arguments = [build / "bin/skiff", command, digits.model, *options]
        arguments += ["--input", digits.files[7]] * (command == "run")
        return subprocess.run(arguments, capture_output=True, text=True, env=os.environ | variables)

    return run


@pytest.fixture(scope="module")
def programs(needs, skiff):
    """The folder of the default cache, once it has been filled."""
    needs("opencl")
    expect_seven(skiff("--device=opencl"))
    return Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "skiff/opencl")


@pytest.fixture
def cache(programs, tmp_path):
    return shutil.copytree(programs, tmp_path / "缓存 folder")


def stamps(folder):
    return {file.name: file.stat().st_ino for file in folder.iterdir()}


def expect_seven(result):
    assert "top 5: 7 (0.999" in result.stdout, result.stderr


def test_missing_devices_are_passed_over_unless_all_are(skiff, tmp_path):
    none = {"OCL_ICD_VENDORS": str(tmp_path), "SKIFF_OPENVINO_DEVICE": "MISSING"}
    expect_seven(skiff("--device=opencl,npu,cpu", "--cores=big", **none))
    message = skiff("--device=opencl,npu", **none).stderr
    assert "none of the listed devices" in message and "OpenCL" in message and "NPU" in message


def test_no_device_stands_in_for_an_npu_unasked(skiff):
    if Path("/dev/accel").exists():
        pytest.skip("this machine may have an NPU")
    result = skiff("--device=npu", SKIFF_OPENVINO_DEVICE="")
    assert result.returncode == 1 and "no NPU" in result.stderr


def test_the_first_present_device_runs(skiff, programs):
    assert " opencl " in skiff("--device=opencl,cpu", command="inspect").stdout
    assert " opencl " not in skiff("--device=cpu,opencl", command="inspect").stdout


def test_a_warm_cache_is_only_read(skiff, cache):
    before = stamps(cache)
    expect_seven(skiff("--device=opencl", "--cache-folder", cache))
    assert len(before) >= 2 and stamps(cache) == before


@pytest.mark.parametrize("damage", ["emptied", "cut short", "one bit", "another program"])
def test_a_damaged_cache_is_ignored_and_mended(skiff, cache, damage):
    files = sorted(cache.iterdir())
    contents = [file.read_bytes() for file in files]
    for file, own, other in zip(files, contents, contents[1:] + contents[:1], strict=True):
        flipped = own[:5000] + bytes([own[5000] ^ 1]) + own[5001:]
        damaged = {"emptied": b"", "cut short": own[:-1], "one bit": flipped}
        file.write_bytes(damaged.get(damage, other))
    before = {file: file.read_bytes() for file in files}
    expect_seven(skiff("--device=opencl", "--cache-folder", cache))
    assert sum(file.read_bytes() != before[file] for file in files) == 2
    assert sorted(cache.iterdir()) == files


def test_a_cache_that_cannot_be_written_is_no_error(skiff, programs, tmp_path):
    (tmp_path / "file").write_text("kept")
    expect_seven(skiff("--device=opencl", "--cache-folder", tmp_path / "file"))
    assert (tmp_path / "file").read_text() == "kept"


def test_python_takes_a_list_of_devices(build, digits, output_of, programs, tmp_path):
    if not (build / "python/skiff").exists():
        pytest.skip("the Python module is not built")
    script = """
import pathlib, pickle, sys, numpy, skiff
folder = pathlib.Path(sys.argv[2])
model = skiff.load(sys.argv[1], device=["opencl", "npu"], cores="little", cache_folder=folder)
print(pickle.loads(pickle.dumps(model))(numpy.zeros(model.inputs[0].shape[1:], "f")[None])[0].sum())
assert not [name for name in sys.modules if name.startswith("openvino")]
"""
    variables = os.environ | {"PYTHONPATH": str(build / "python")}
    total = output_of(sys.executable, "-Bc", script, digits.model, tmp_path, env=variables)
    assert float(total) == pytest.approx(1, abs=1e-5)
    assert len(stamps(tmp_path)) == 2

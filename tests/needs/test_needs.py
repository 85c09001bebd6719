"""Tests that nothing passes by skipping: in CTest's commands, in GoogleTest and in pytest."""

import os
import platform
import shutil
import signal
import subprocess
import sys

import pytest

PASSED, FAILED, SKIPPED = 0, 1, 77
DEVICES = ["cuda", "opencl", "npu"]


def run(*command, require="", **variables):
    """Runs the command where Paddle is missing, unless `variables` say otherwise."""
    environment = os.environ | {"SKIFF_REQUIRE": require, "SKIFF_PADDLE": ""} | variables
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.fixture
def program(build):
    return build / "bin/needs"


@pytest.fixture(params=["ctest", "googletest", "pytest"])
def needing_paddle(request, program, build, root, tmp_path, monkeypatch):
    """The command of a test that needs Paddle, in each kind of suite."""
    monkeypatch.setenv("SKIFF_BUILD", str(build))
    shutil.copy(root / "tests/conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text("def test_it(needs): needs('paddle')")
    return {
        "ctest": [program, "paddle", "--", "true"],
        "googletest": [build / "bin/specimens", "--gtest_filter=*.NeedsPaddle"],
        "pytest": [sys.executable, "-Bm", "pytest", "-p", "no:cacheprovider", tmp_path],
    }[request.param]


def test_what_is_missing_is_a_skip_unless_it_is_required(needing_paddle):
    assert run(*needing_paddle, require="zoo").returncode == SKIPPED
    result = run(*needing_paddle, require="zoo,paddle")
    assert result.returncode == FAILED
    assert "SKIFF_REQUIRE names paddle, but" in result.stdout + result.stderr


def test_what_is_present_runs_unless_a_required_word_is_unknown(needing_paddle, tmp_path):
    assert run(*needing_paddle, require="paddle", SKIFF_PADDLE=tmp_path).returncode == PASSED
    result = run(*needing_paddle, require="paddel", SKIFF_PADDLE=tmp_path)
    assert result.returncode == FAILED and "'paddel' is unknown" in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("other", "status"), [("Passes", PASSED), ("Fails", FAILED), ("Crashes", -signal.SIGABRT)]
)
def test_a_skipped_case_does_not_hide_another(build, other, status):
    selection = f"--gtest_filter=*.NeedsPaddle:*.{other}"
    assert run("prlimit", "--core=0", build / "bin/specimens", selection).returncode == status


def test_selecting_no_case_fails(build):
    assert run(build / "bin/specimens", "--gtest_filter=Renamed.*").returncode == FAILED


def test_the_commands_status_is_kept(program):
    assert run(program, "--", "sh", "-c", "exit 3").returncode == 3
    assert run(program, "--", "/no/such/program").returncode == FAILED


def test_one_missing_need_does_not_excuse_a_required_one(program):
    assert run(program, "paddle", "zoo", require="zoo", SKIFF_ZOO="").returncode == FAILED


def test_a_callers_own_reason_is_judged_alike(program):
    command = [program, "--lacks", "it has no such version", "paddle"]
    assert run(*command).returncode == SKIPPED
    assert run(*command, require="paddle").returncode == FAILED


@pytest.mark.parametrize("device", DEVICES)
def test_a_missing_device_is_a_skip_unless_it_is_required(program, device, tmp_path):
    hidden = {
        "CUDA_VISIBLE_DEVICES": "",
        "OCL_ICD_VENDORS": tmp_path,
        "SKIFF_OPENVINO_DEVICE": "NO",
    }
    assert run(program, device, **hidden).returncode == SKIPPED
    assert run(program, "--required", require=device, **hidden).returncode == FAILED


@pytest.mark.parametrize("device", DEVICES)
def test_a_module_that_does_not_load_is_never_a_skip(program, build, needs, device, tmp_path):
    module = f"libskiff_{device}.so"
    if not (build / "lib" / module).exists():
        needs(device)
    (tmp_path / module).write_text("damaged")
    result = run(program, device, LD_LIBRARY_PATH=tmp_path)
    assert result.returncode == FAILED and "was built, but is broken" in result.stderr


def test_another_architectures_instructions_are_missing(program):
    foreign = "neon" if platform.machine() == "x86_64" else "avx2"
    assert run(program, foreign).returncode == SKIPPED
    assert run(program, foreign, require=foreign).returncode == FAILED

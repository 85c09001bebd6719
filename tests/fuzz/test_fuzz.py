"""A short, seeded run of each fuzz target. scripts/sanitize has the long one."""

import subprocess
import sys
from pathlib import Path

import pytest

INPUTS = 4000


@pytest.fixture(scope="module")
def seeds(output_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    output_of(sys.executable, "-B", Path(__file__).with_name("seeds.py"), folder)
    return folder


@pytest.mark.parametrize("target", ["protobuf", "json", "lite", "weights", "npy", "calibration"])
def test_mutated_files_run_or_are_refused(build, seeds, tmp_path, target):
    command = [build / "bin/mutate", target, seeds / target, str(INPUTS), tmp_path / "input"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, f"{run.stderr}\nThe input is {tmp_path / 'input'}"
    # A table has a checksum, so only a change to its key gets through.
    least = 0 if target == "calibration" else INPUTS / 10
    assert least < int(run.stdout) < INPUTS

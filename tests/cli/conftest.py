import subprocess

import numpy as np
import pytest


@pytest.fixture
def skiff(build, output_of):
    return lambda *arguments: output_of(build / "bin/skiff", *arguments)


@pytest.fixture
def refusal(build):
    """The message of a command that must fail cleanly."""

    def run(*arguments):
        command = [build / "bin/skiff", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, errors="replace")
        assert result.returncode == 1, result
        return result.stderr

    return run


@pytest.fixture
def first_output(skiff, tmp_path):
    def run(*arguments):
        skiff("run", *arguments, "--outputs", tmp_path / "out")
        return np.load(tmp_path / "out/0.npy")

    return run

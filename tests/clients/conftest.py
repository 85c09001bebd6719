import os
from pathlib import Path

import pytest


@pytest.fixture
def client_python(needs, build, output_of, tmp_path):
    """Runs the Python that has the clients, and not Paddle, with this build's package."""
    needs("clients")
    python = Path(os.environ["SKIFF_CLIENTS"], "bin/python")

    def run(*arguments, wrapper=(), **variables):
        environment = os.environ | {"PYTHONPATH": build / "python", "HOME": tmp_path} | variables
        return output_of(*wrapper, python, "-B", *arguments, env=environment, cwd=tmp_path)

    return run

import os
from pathlib import Path

import pytest


@pytest.fixture
def client_python(build, output_of, tmp_path):
    """Runs the Python that has the clients, and not Paddle, with this build's package."""
    python = Path(os.environ.get("SKIFF_CLIENTS", ""), "bin/python")
    if "SKIFF_CLIENTS" not in os.environ or not python.exists():
        pytest.skip("SKIFF_CLIENTS does not name the environment of scripts/test --full")

    def run(*arguments, wrapper=(), **variables):
        environment = os.environ | {"PYTHONPATH": build / "python", "HOME": tmp_path} | variables
        return output_of(*wrapper, python, "-B", *arguments, env=environment, cwd=tmp_path)

    return run

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def isolated(needs):
    """Starts a command in a network that has nothing in it but the loopback interface."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    if subprocess.run([*prefix, "sh", "true"]).returncode:
        needs("clients", lacks="this machine does not allow a network namespace")
    return [*prefix, "sh"]


@pytest.fixture
def client_python(needs, build, output_of, tmp_path):
    """Runs the Python that has the clients, and not Paddle, with this build's package."""
    needs("clients")
    python = Path(os.environ["SKIFF_CLIENTS"], "bin/python")

    def run(*arguments, wrapper=(), **variables):
        environment = os.environ | {"PYTHONPATH": build / "python", "HOME": tmp_path} | variables
        return output_of(*wrapper, python, "-B", *arguments, env=environment, cwd=tmp_path)

    return run

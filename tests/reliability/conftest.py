import os
import subprocess
from types import SimpleNamespace

import pytest


@pytest.fixture
def command_line(build, tmp_path):
    """Runs the command line, and tells what that took."""

    def run(*arguments):
        report = tmp_path / "usage"
        command = [
            "/usr/bin/time",
            "-qf",
            "%U %S %M",
            "-o",
            report,
            build / "bin/skiff",
            *arguments,
        ]
        result = subprocess.run(list(map(os.fspath, command)), capture_output=True, text=True)
        user, system, peak = map(float, report.read_text().split())
        return SimpleNamespace(
            status=result.returncode, error=result.stderr, seconds=user + system, mb=peak / 1024
        )

    return run

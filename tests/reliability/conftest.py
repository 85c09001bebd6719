import os
import subprocess
from types import SimpleNamespace

import pytest

from bench.common.programs import Program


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


@pytest.fixture
def countdown(tmp_path):
    """Subtracts 1 until it reaches 0, which a negative number never does."""
    p = Program()
    x, zero = p.input("x", [1]), p.op("full", shape=[1], value=0.0)

    def step(x):
        x = p.op("scale", x, bias=-1.0)
        return [p.op("not_equal", x, zero), x]

    return p.save(tmp_path / "countdown", *p.loop(p.op("not_equal", x, zero), [x], step))


@pytest.fixture
def costly_constant():
    """Builds a number that takes 48 MB and many seconds to import, as each loop sums a constant."""

    def build(p):
        total, never = p.input("start", [1]), p.op("full", shape=[1], value=0.0, dtype="bool")
        for _ in range(300):
            term = p.op("sum", p.op("full", shape=[3, 2**22], value=1.0))
            [total] = p.loop(never, [total], lambda x, term=term: [never, p.op("add", x, term)])
        return total

    return build


@pytest.fixture
def slow_to_load(tmp_path, costly_constant):
    p = Program()
    return p.save(tmp_path / "slow", costly_constant(p))

"""Small seeded models, built and run by real Paddle, against each of Skiff's back ends.

SKIFF_SEED chooses other attributes, shapes and values. SKIFF_CASES keeps only the cases it names.
"""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

PADDLES = {"protobuf": ".paddle2", "json": ".paddle3"}
MODES = ["--device=reference --no-optimize", "--no-optimize", "--device=cpu", "--device=cuda"]


@pytest.fixture(scope="module", params=PADDLES)
def dialect(request):
    return request.param


@pytest.fixture(scope="module")
def models(dialect, zoo, output_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp(dialect)
    script = Path(__file__).with_name("generate.py")
    choice = [os.environ.get("SKIFF_SEED", 0), *os.environ.get("SKIFF_CASES", "").split()]
    output_of(zoo / PADDLES[dialect] / "bin/python", "-B", script, folder, *choice)
    return sorted(folder.iterdir())


def difference(expected, actual):
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return f"{actual.dtype}{actual.shape} in place of {expected.dtype}{expected.shape}"
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.abs(expected) < np.float64(1e30)]).max(initial=1e-2)
        agrees = np.isclose(actual, expected, rtol=1e-4, atol=2e-5 * scale, equal_nan=True)
    else:
        agrees = actual == expected
    if agrees.all():
        return None
    return f"{actual[~agrees][:3]} in place of {expected[~agrees][:3]}"


def problems(skiff, model, mode, scratch):
    requests = sorted(model.glob("cases/*"))
    command = [skiff, "run", model, *mode.split()]
    for request in requests:
        command += ["--inputs", request / "in", "--outputs", scratch / request.name]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode != 0:
        yield f"{model.name}: exit {run.returncode}: {run.stderr.strip()}"
        return
    for request in requests:
        for file in sorted(request.glob("out/*.npy")):
            if problem := difference(np.load(file), np.load(scratch / request.name / file.name)):
                yield f"{model.name}, request {request.name}, output {file.stem}: {problem}"


@pytest.mark.parametrize("mode", MODES)
def test_results_are_paddles(models, mode, build, digits, tmp_path):
    skiff = build / "bin/skiff"
    probe = subprocess.run([skiff, "inspect", digits.model, *mode.split()], capture_output=True)
    if "cuda" in mode and probe.returncode != 0:
        pytest.skip("there is no GPU")
    found = [
        text for model in models for text in problems(skiff, model, mode, tmp_path / model.name)
    ]
    assert not found, "\n".join(found)


@pytest.mark.skipif("SKIFF_CASES" in os.environ, reason="only some cases are built")
def test_every_operator_is_covered(models, dialect, root):
    column = 1 + list(PADDLES).index(dialect)
    table = (root / "docs/operators.md").read_text().partition("## Operators")[2]
    rows = [line.split("|") for line in table.splitlines() if line.startswith("|")]
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row[column])}
    tested = {name for model in models for name in (model / "operators.txt").read_text().split()}
    assert len(listed) >= 200
    assert not sorted(listed - tested)

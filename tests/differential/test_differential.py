"""Small seeded models, built and run by real Paddle, against each of Skiff's back ends.

SKIFF_SEED chooses other attributes, shapes and values. SKIFF_CASES keeps only the cases it names.
"""

import functools
import itertools
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

REQUIREMENTS = Path(__file__).parents[2] / "scripts/requirements/paddle.txt"
VERSIONS = re.findall(r"^paddlepaddle==(\S+)", REQUIREMENTS.read_text(), re.MULTILINE)
MODES = ["reference --no-optimize", "cpu --no-optimize", "cpu", "cuda", "opencl"]
# Paddle 3 can write protobuf programs too. It has lost many old operators, so it builds these only.
AS_PROTOBUF = " as protobuf"
RELEASE_CASES = ["ties_of_the_release", "slices_of_the_release", "scales_of_the_release"]
# One release of each format runs in every mode. The others differ from those only in the importer.
RUNS = [
    *itertools.product(["2.6.2", "3.2.2"], [mode for mode in MODES if mode != "cpu"]),
    *itertools.product([*VERSIONS, "3.2.2" + AS_PROTOBUF], ["cpu"]),
]


@pytest.fixture(scope="module")
def models_of(needs, output_of, tmp_path_factory):
    @functools.cache
    def generate(writer):
        needs("paddle")
        version = writer.removesuffix(AS_PROTOBUF)
        python = Path(os.environ["SKIFF_PADDLE"], version, "bin/python")
        if not python.exists():
            needs("paddle", lacks=f"Paddle {version} is not installed")
        folder = tmp_path_factory.mktemp("models")
        script = Path(__file__).with_name("generate.py")
        names, environment = os.environ.get("SKIFF_CASES", "").split(), os.environ
        if writer != version:
            names, environment = RELEASE_CASES, os.environ | {"FLAGS_enable_pir_api": "0"}
        seed = os.environ.get("SKIFF_SEED", 0)
        output_of(python, "-B", script, folder, seed, *names, env=environment)
        return sorted(folder.iterdir())

    return generate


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
    command = [skiff, "run", model, "--device", *mode.split()]
    for request in requests:
        command += ["--inputs", request / "in", "--outputs", scratch / request.name]
    strict = os.environ | {"SKIFF_STRICT_IMPORT": "1"}
    run = subprocess.run(command, capture_output=True, text=True, env=strict)
    if run.returncode != 0:
        yield f"{model.name}: exit {run.returncode}: {run.stderr.strip()}"
        return
    for request in requests:
        for file in sorted(request.glob("out/*.npy")):
            if problem := difference(np.load(file), np.load(scratch / request.name / file.name)):
                yield f"{model.name}, request {request.name}, output {file.stem}: {problem}"


@pytest.mark.parametrize(("writer", "mode"), RUNS)
def test_results_are_paddles(models_of, writer, mode, needs, build, tmp_path):
    skiff = build / "bin/skiff"
    if mode in ("cuda", "opencl"):
        needs(mode)
    models = models_of(writer)
    found = [
        text for model in models for text in problems(skiff, model, mode, tmp_path / model.name)
    ]
    assert not found, "\n".join(found)


@pytest.mark.skipif("SKIFF_CASES" in os.environ, reason="only some cases are built")
@pytest.mark.parametrize(("major", "column"), [("2.", 1), ("3.", 2)], ids=["protobuf", "json"])
def test_every_operator_is_covered(models_of, major, column, root):
    models = [model for each in VERSIONS if each.startswith(major) for model in models_of(each)]
    table = (root / "docs/operators.md").read_text().partition("## Operators")[2]
    rows = [line.split("|") for line in table.splitlines() if line.startswith("|")]
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row[column])}
    tested = {name for model in models for name in (model / "operators.txt").read_text().split()}
    assert len(listed) >= 200
    assert not sorted(listed - tested)

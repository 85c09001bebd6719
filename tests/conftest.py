"""What the pytest suites share. SKIFF_BUILD names the build folder, and SKIFF_ZOO the zoo."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
SKIPPED = 77


def pytest_sessionfinish(session, exitstatus):
    """Tells CTest, by the exit status, when nothing could run."""
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == 0 and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = SKIPPED


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("SKIFF_BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def needs(build):
    """Skips or fails the test if this machine lacks something, as needs/needs.h decides.

    A test that has found the lack for itself gives the reason in `lacks`.
    """

    def check(*names, lacks=None):
        command = [build / "bin/needs", *(["--lacks", lacks] if lacks else []), *names]
        verdict = subprocess.run(command, capture_output=True, text=True)
        if verdict.returncode == SKIPPED:
            pytest.skip(verdict.stdout.strip())
        if verdict.returncode != 0:
            pytest.fail(verdict.stderr or f"{command} exits with {verdict.returncode}")

    return check


@pytest.fixture(scope="session")
def zoo(needs):
    needs("zoo")
    return Path(os.environ["SKIFF_ZOO"])


@pytest.fixture(scope="session")
def site_packages_of(needs):
    """Finds the packages of a release of the real Paddle."""

    def find(version):
        needs("paddle")
        for folder in Path(os.environ["SKIFF_PADDLE"], version).glob("lib/*/site-packages"):
            return folder
        needs("paddle", lacks=f"Paddle {version} is not installed")

    return find


@pytest.fixture(scope="session")
def page(needs):
    path = ROOT.parent / "shared/zoo/images/page.png"
    if not path.exists():
        needs("zoo", lacks="../shared is missing")
    return path


@pytest.fixture(scope="session")
def note(zoo):
    """The demo's page, PP-OCRv4's models, and a check of what they read, spaces aside."""
    file = ROOT / "examples/ocr/page.png"
    expected = file.with_suffix(".txt").read_text().replace(" ", "")
    return SimpleNamespace(
        file=file,
        det=zoo / "ppocr-v4-det",
        rec=zoo / "ppocr-v4-rec",
        is_in=lambda text: text.replace(" ", "") == expected,
    )


@pytest.fixture(scope="session")
def isolated(needs):
    """Starts a command in a network that has nothing in it but the loopback interface."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    if subprocess.run([*prefix, "sh", "true"]).returncode:
        needs("clients", lacks="this machine does not allow a network namespace")
    return [*prefix, "sh"]


@pytest.fixture(scope="session")
def output_of():
    """Runs a command that must succeed."""

    def run(*command, text=True, **options):
        result = subprocess.run(list(map(str, command)), capture_output=True, text=text, **options)
        assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    return run


@pytest.fixture(scope="session")
def digits():
    """The demo's model, its samples of 0 to 9, and the scores that Paddle gives them."""
    folder = ROOT / "examples/digits"
    files = [folder / f"samples/{digit}.png" for digit in range(10)]
    images = np.float32([[np.asarray(Image.open(file))] for file in files]) / 255
    scores = np.load(folder / "samples/paddle_scores.npy")
    return SimpleNamespace(model=folder / "model", files=files, images=images, scores=scores)


@pytest.fixture
def lookup():
    """The model of models/make_lookup.py, with a request and its answer."""
    return SimpleNamespace(
        model=ROOT / "tests/models/lookup",
        x=np.float32([[0.5, 0.5, 0.5, 0.5], [-1, -2, -3, -4]]),
        ids=np.int64([3, 1]),
        sum=[[30.5, 31.5, 32.5, 33.5], [9, 9, 9, 9]],
        next=[4, 2],
    )


@pytest.fixture
def echo(tmp_path):
    """Writes a Paddle 3 program that returns its one input."""

    def write(dtype, shape, name="x"):
        dtype = np.dtype(dtype)
        tag = {"b": "bool", "u": "ui8"}.get(dtype.kind, f"{dtype.kind}{8 * dtype.itemsize}")
        tensor = {"#": "0.t_dtensor", "D": [{"#": f"0.t_{tag}"}, list(shape), "NCHW", [], 0]}

        def attribute(key, kind, value):
            return {"N": key, "AT": {"#": kind, "D": value}}

        data = [attribute("name", "0.a_str", name), attribute("shape", "1.a_intarray", list(shape))]
        data += [attribute("dtype", "1.a_dtype", dtype.name)]
        fetch = [attribute("name", "0.a_str", "y"), attribute("col", "0.a_i32", 0)]
        ops = [
            {"#": "1.data", "A": data, "I": [], "O": [{"%": 1, "TT": tensor}]},
            {"#": "1.fetch", "A": fetch, "I": [{"%": 1}], "O": [{"%": 2, "TT": tensor}]},
        ]
        region = {"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": ops}]}
        version = {"magic": "pir", "trainable": False, "version": 1}
        path = tmp_path / "echo.json"
        path.write_text(json.dumps({"base_code": version, "program": {"regions": [region]}}))
        return path

    return write

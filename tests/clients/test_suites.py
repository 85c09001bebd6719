"""Paddle's own suites from PyPI, each run on Skiff and on the real Paddle."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

# The client's release, its function in run_suite.py, and the Paddle that it is compared on.
WITHOUT_PADDLE = [
    ("paddleocr==2.7.3", "paddleocr", "3.2.2"),
    ("paddleocr==2.10.0", "paddleocr", "3.2.2"),
]
BESIDE_PADDLE = [
    ("paddleclas==2.6.0", "paddleclas", "3.2.2"),
    ("paddlenlp==3.0.0b4", "lac", "3.0.0"),
    ("paddlenlp==3.0.0b4", "uie", "3.0.0"),
]


@pytest.fixture
def suite(needs, isolated, build, output_of, site_packages_of, zoo, page, tmp_path):
    needs("clients")
    environment = Path(os.environ["SKIFF_CLIENTS"]).with_name("suites")
    [own] = environment.glob("lib/*/site-packages")

    def run(release, name, paddle=None, skiff=False):
        folder = tmp_path / ("skiff" if skiff else "paddle")
        folder.mkdir()
        path = [build / "python", environment / "clients" / release, own]
        path += [site_packages_of(paddle)] if paddle else []
        variables = {"PYTHONPATH": os.pathsep.join(map(str, path)), "HOME": folder}
        variables |= {"NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1"}
        command = [environment / "bin/python", *(["-m", "skiff.as_paddle"] if skiff else []), "-B"]
        command += [Path(__file__).with_name("run_suite.py"), name, zoo, page.parent]
        text = output_of(*isolated, *command, env=os.environ | variables, cwd=folder)
        result = json.loads(text.splitlines()[-1])
        assert result["on_skiff"] == skiff
        return result

    return run


@pytest.mark.parametrize("release, name, paddle", WITHOUT_PADDLE + BESIDE_PADDLE)
def test_a_suite_gives_what_it_does_on_paddle(suite, release, name, paddle):
    is_beside = (release, name, paddle) in BESIDE_PADDLE
    result = suite(release, name, paddle if is_beside else None, skiff=True)
    expected = suite(release, name, paddle)
    assert expected["labels"] and result["labels"] == expected["labels"]
    np.testing.assert_allclose(result["scores"], expected["scores"], atol=1e-4)

"""Skiff's Python face, compared with the real Paddle's, and beside it."""

import json
import os
import sys
from pathlib import Path

import pytest

VERSIONS = ["2.6.2", "3.3.1"]
SURFACE = Path(__file__).with_name("paddle_surface.py")


@pytest.fixture(params=VERSIONS)
def python(request, site_packages_of):
    return site_packages_of(request.param).parents[2] / "bin/python"


def test_the_surface_is_paddles(python, output_of):
    paddles = json.loads(output_of(python, SURFACE).splitlines()[-1])
    skiffs = json.loads(output_of(sys.executable, "-m", "skiff.as_paddle", SURFACE))
    assert len(paddles["names"]) > 150 and len(paddles["values"]) > 60
    assert paddles["names"].keys() - skiffs["names"].keys() == set()
    for name, keywords in paddles["names"].items():
        taken = skiffs["names"][name]
        assert "**" in taken or set(keywords) - {"**"} <= set(taken), name
    # Paddle's defaults for oneDNN depend on how it was built.
    if os.uname().machine != "x86_64":
        paddles["values"] = {k: v for k, v in paddles["values"].items() if "dnn" not in k}
    assert {name: skiffs["values"].get(name) for name in paddles["values"]} == paddles["values"]


BESIDE = """
import sys, numpy, paddle
from paddle.inference import Config, create_predictor, get_version

assert "skiff" in get_version().lower()
paddle.seed(1)
layer = paddle.nn.Linear(3, 2)
paddle.jit.save(layer, "model", [paddle.static.InputSpec([None, 3], name="x")])
predictor, x = create_predictor(Config("model")), paddle.rand([4, 3])
[y] = predictor.run([x])
assert isinstance(y, paddle.Tensor) and paddle.allclose(y, layer(x), atol=1e-6)

for shared in x, x.value().get_tensor():
    predictor.get_input_handle("x").share_external_data(shared)
    x.add_(paddle.ones_like(x))
    predictor.run()
    result = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    assert numpy.allclose(result, layer(x).numpy(), atol=1e-5)
"""


def test_paddle_exports_and_skiff_runs_in_one_process(python, output_of, tmp_path):
    (tmp_path / "beside.py").write_text(BESIDE)
    output_of(python, "-m", "skiff.as_paddle", "beside.py", cwd=tmp_path)

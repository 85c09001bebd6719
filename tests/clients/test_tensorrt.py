"""PaddleX's TensorRT modes. The GPU is left out: what reaches it is a model and a precision."""

import numpy as np
import pytest

PROGRAM = """
import sys, numpy, skiff, skiff.as_paddle, paddle
from paddle.inference import Config
from paddlex.inference.models.runners.paddle_static.runner import PaddleStaticRunner

paddle.device.is_compiled_with_cuda = paddle.device.cuda.device_count = lambda: 1
Config.enable_use_gpu = lambda *arguments: None
mode, precision = sys.argv[1:]
shapes = {"x": [[1, 3, 48, 192]] * 3}
settings = {"device_type": "gpu", "run_mode": mode, "trt_dynamic_shapes": shapes}
x = numpy.load("x.npy")
[y] = PaddleStaticRunner("PP-LCNet_x0_25_textline_ori", "model", "inference", settings)([x])
numpy.save("paddlex.npy", y)
numpy.save("direct.npy", skiff.load("model", precision=precision, threads=1)(x)[0])
"""


@pytest.mark.parametrize("mode, precision", [("trt_fp16", "half"), ("trt_fp32", "fp32")])
def test_a_mode_gives_a_model_in_its_precision(
    client_python, isolated, zoo, tmp_path, mode, precision
):
    source = zoo / "ppocr-v2-0-cls"
    (tmp_path / "model").mkdir()
    for file in source.glob("inference.*"):
        (tmp_path / "model" / file.name).symlink_to(file)
    (tmp_path / "x.npy").symlink_to(source / "cases/0/in/x.npy")
    offline = {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True"}
    client_python("-c", PROGRAM, mode, precision, wrapper=isolated, **offline)
    assert (tmp_path / "model/.cache/paddle/trt/inference.json").exists()
    assert np.array_equal(np.load(tmp_path / "paddlex.npy"), np.load(tmp_path / "direct.npy"))

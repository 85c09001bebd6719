"""A batch of 0, and images with a side of 1 pixel, against real Paddle."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

MODELS = {
    ".paddle2": ["ppocr-v4-det", "ppocr-v4-rec", "ppocr-v2-0-cls", "ppocr-v2-0-rec-en-crnn"],
    ".paddle3": [
        "ppocr-v5-mobile-det-pir",
        "ppocr-v5-mobile-rec-pir",
        "mobilenetv1-pir",
        "uvdoc-pir",
    ],
}


@pytest.mark.parametrize("paddle", MODELS)
def test_edges_give_paddles_result(build, zoo, output_of, tmp_path, paddle):
    script = Path(__file__).with_name("paddle_on_edges.py")
    output_of(
        zoo / paddle / "bin/python", "-B", script, tmp_path, *(zoo / m for m in MODELS[paddle])
    )
    assert len(list(tmp_path.glob("*/*/out/0.npy"))) >= 3 * len(MODELS[paddle])
    for case in tmp_path.glob("*/*"):
        model, outputs = zoo / case.parent.name, case / "skiff"
        command = [build / "bin/skiff", "run", model, "--inputs", case / "in", "--outputs", outputs]
        subprocess.run(command, check=True)
        actual = np.load(outputs / "0.npy")
        # Paddle 2 refuses an empty batch, for which Paddle 3 has an empty answer.
        assert (len(actual) == 0) == (case.name == "no_batch")
        for expected in map(np.load, case.glob("out/0.npy")):
            tolerance = 2e-4 * np.abs(expected).max(initial=1e-6)
            np.testing.assert_allclose(
                actual, expected, 0, tolerance, err_msg=str(case), strict=True
            )

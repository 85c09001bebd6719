"""bisenetv2 gives a label for each pixel, and the zoo's checker wants all of them equal.

In a few pixels the best two scores are only roundings apart, so the order of a sum, and with it the
instruction set, decides. This holds Skiff to Paddle's labels wherever there is no such tie.
"""

from pathlib import Path

import numpy as np
import pytest

TIE = 4e-6  # Of scores near 1.5. It concerns 3 pixels of 262,144.


@pytest.fixture(scope="module")
def scores(zoo, output_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    script = Path(__file__).with_name("paddle_scores.py")
    output_of(zoo / ".paddle2/bin/python", "-B", script, zoo / "bisenetv2", folder)
    return {file.stem: np.load(file) for file in folder.iterdir()}


@pytest.mark.parametrize("mode", ["--device=cpu", "--no-optimize", "--device=cuda"])
def test_labels_differ_only_where_paddles_scores_tie(
    needs, build, zoo, scores, output_of, tmp_path, mode
):
    skiff, model = build / "bin/skiff", zoo / "bisenetv2"
    if "cuda" in mode:
        needs("cuda")
    assert len(scores) == 2
    for case, of_labels in scores.items():
        folder = model / "cases" / case
        output_of(skiff, "run", model, mode, "--inputs", folder / "in", "--outputs", tmp_path)
        labels, expected = np.load(tmp_path / "0.npy"), np.load(folder / "out/0.npy")
        assert (labels.dtype, labels.shape) == (expected.dtype, expected.shape)
        chosen = np.take_along_axis(of_labels, labels[..., None], -1)[..., 0]
        assert (of_labels.max(-1) - chosen).max() <= TIE

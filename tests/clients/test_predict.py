"""skiff.Task gives what PaddleX gives, with the model running on Skiff for both."""

import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def answers(client_python, isolated, zoo, page):
    def run(case):
        script = Path(__file__).with_name("predict_like_paddlex.py")
        photos = [page.with_name(name) for name in ("road554.png", "chelsea.png")]
        text = client_python("-m", "skiff.as_paddle", script, case, zoo, *photos, wrapper=isolated)
        return json.loads(text.splitlines()[-1])

    return run


# PaddleX rounds scores to five decimals. Some pixels of a cubic resize differ by one level.
@pytest.mark.parametrize("case", ["resnet", "pillow", "multi-label"])
def test_classifiers_give_the_same_labels(answers, case):
    for answer in answers(case):
        assert answer["theirs"]
        assert dict(answer["ours"]) == pytest.approx(dict(answer["theirs"]), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("case", ["ppyoloe", "rtdetr", "faces"])
def test_detectors_give_the_same_boxes(answers, case):
    def is_among(box, boxes):
        return any(
            other[0] == box[0] and np.allclose(other[1:], box[1:], atol=[1e-4] + [0.25] * 4, rtol=0)
            for other in boxes
        )

    found = answers(case)
    assert any(answer["theirs"] for answer in found)
    for answer in found:
        assert len(answer["ours"]) == len(answer["theirs"])
        assert all(is_among(box, answer["ours"]) for box in answer["theirs"])


@pytest.mark.parametrize("case", ["bisenet", "resized"])
def test_segmenters_give_the_same_masks(answers, case):
    for answer in answers(case):
        assert answer["classes"] > 1 and answer["same"] > 0.9999

""".nb files from published apps. There are no outputs to compare with, so each must do its job."""

import os

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

# The middle row of each of the page's seven lines.
LINES = [23, 58, 76, 94, 112, 129, 182]


@pytest.fixture
def run(build, output_of, zoo, tmp_path):
    def run(name, **inputs):
        for key, value in inputs.items():
            np.save(tmp_path / f"{key}.npy", value)
        outputs = tmp_path / "outputs"
        command = [
            build / "bin/skiff",
            "run",
            zoo / name,
            "--inputs",
            tmp_path,
            "--outputs",
            outputs,
        ]
        output_of(*command, env=os.environ | {"SKIFF_STRICT_IMPORT": "1"})
        return [np.load(file) for file in sorted(outputs.iterdir())]

    return run


def planes(images, mean=0.5, deviation=0.5):
    pixels = np.stack([image.convert("RGB") for image in images]) / 255
    return np.ascontiguousarray(((pixels - mean) / deviation).transpose(0, 3, 1, 2), np.float32)


def test_the_text_detector_finds_the_lines(run, page):
    image = planes(
        [Image.open(page).resize((768, 384))], [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )
    text = run("nb-ppocr-v2-0-det-slim-arm", x=image)[0][0, 0] > 0.3
    edges = np.flatnonzero(np.diff(np.r_[0, text.sum(axis=1) > 76, 0]))
    np.testing.assert_allclose(edges.reshape(-1, 2).mean(axis=1) / 2, LINES, atol=2)


def test_the_classifier_tells_which_way_up_a_line_is(run, page):
    lines = [
        Image.open(page).crop((200, y - 10, 360, y + 10)).resize((192, 48)) for y in LINES[1:5]
    ]
    scores = run("nb-ppocr-v2-0-cls-slim-arm", x=planes(lines + [x.rotate(180) for x in lines]))[0]
    assert scores.argmax(axis=1).tolist() == [0] * 4 + [1] * 4


def test_the_face_detector_finds_a_drawn_face(run):
    empty = Image.new("RGB", (320, 240), (90, 110, 130))
    image = empty.copy()
    draw = ImageDraw.Draw(image)
    face = (142, 62, 218, 165)
    draw.ellipse((135, 45, 225, 140), (50, 35, 25))
    draw.ellipse(face, (224, 180, 150))
    for x in (163, 197):
        draw.ellipse((x - 8, 101, x + 8, 109), "white")
        draw.ellipse((x - 4, 101, x + 4, 109), (40, 25, 20))
        draw.line((x - 10, 94, x + 10, 94), (60, 40, 30), 3)
    draw.ellipse((173, 122, 187, 129), (185, 135, 110))
    draw.ellipse((166, 139, 194, 146), (170, 80, 80))
    image = image.filter(ImageFilter.GaussianBlur(1.5))

    scores, boxes = run("nb-face-detection-arm", _input=planes([image]))
    best = scores[0, :, 1].argmax()
    assert scores[0, best, 1] > 0.9
    np.testing.assert_allclose(boxes[0, best] * [320, 240, 320, 240], face, atol=8)
    assert run("nb-face-detection-arm", _input=planes([empty]))[0][0, :, 1].max() < 0.3


def test_the_tagger_gives_well_formed_words(run):
    """An even tag begins a word, and the next odd one continues it."""
    words = np.random.RandomState(0).randint(0, 5000, (40, 1))
    tags = run("nb-lac-arm-meta0", words=words, **{"words.lod": np.int64([0, 15, 40])})[0].ravel()
    for sentence in (tags[:15], tags[15:]):
        assert sentence[0] % 2 == 0 and len(set(sentence)) > 3
        continues = sentence[1:] % 2 == 1
        assert (sentence[1:] // 2 == sentence[:-1] // 2)[continues].all() and continues.any()
    alone = run("nb-lac-arm-meta0", words=words[15:], **{"words.lod": np.int64([0, 25])})[0]
    assert alone.ravel().tolist() == tags[15:].tolist()

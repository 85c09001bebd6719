"""`skiff ocr` and `skiff predict`: their inputs, what they print, and the files that they write."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

LINES = ["Invoice number 2048", "Total amount due"]


@pytest.fixture
def command(build):
    def run(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.run([build / "bin/skiff", *arguments], **options)

    return run


@pytest.fixture
def ocr(zoo):
    return ["ocr", "--det", zoo / "ppocr-v4-det", "--rec", zoo / "ppocr-v4-rec"]


@pytest.fixture
def sheet():
    image = Image.new("RGB", (384, 128), "white")
    for row, line in enumerate(LINES):
        ImageDraw.Draw(image).text((20, 20 + 50 * row), line, "black", ImageFont.load_default(28))
    return image


@pytest.fixture
def classifier(echo, tmp_path):
    """Names a picture's strongest colour. The name of blue would clear a terminal."""
    folder = tmp_path / "classifier"
    folder.mkdir()
    echo("float32", [-1, 3, 1, 1]).rename(folder / "inference.json")
    steps = [{"ResizeImage": {"size": 1}}, {"NormalizeImage": {"mean": 0, "std": 1}}]
    labels = ["red", 'a "green" 绿', "\x1b[2J\u202eblue"]
    config = {
        "PreProcess": {"transform_ops": [*steps, {"ToCHWImage": None}]},
        "PostProcess": {"Topk": {"topk": 1, "label_list": labels}},
    }
    (folder / "inference.yml").write_text(json.dumps(config))
    return folder


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (60, 40), colour).save(path, "PNG")
    return path


def records(output):
    return [json.loads(line) for line in output.splitlines()]


def test_ocr_prints_text(skiff, ocr, sheet, tmp_path):
    sheet.save(tmp_path / "sheet.png")
    text = skiff(*ocr, tmp_path / "sheet.png", "--draw", tmp_path / "out")
    assert text.replace(" ", "").splitlines() == [line.replace(" ", "") for line in LINES]
    assert Image.open(tmp_path / "out/sheet.ocr.png").size == (768, 128)
    assert skiff(*ocr, tmp_path / "sheet.png", "--min-score", "1") == ""


def test_ocr_prints_json_for_each_page(skiff, ocr, sheet, tmp_path):
    path = tmp_path / "fax.tif"
    sheet.save(path, save_all=True, append_images=[Image.new("1", (64, 64), 1)])
    first, second = records(skiff(*ocr, "--json", path))
    assert second == {"file": str(path), "page": 2, "lines": []}
    assert [list(line) for line in first["lines"]] == [["text", "score", "box"]] * 2
    assert np.abs(np.subtract(first["lines"][0]["box"][0], [20, 22])).max() < 10
    line = records(skiff(*ocr, "--json", "--words", path))[0]["lines"][1]
    assert "".join(word["text"] for word in line["words"]) == "Totalamountdue"
    assert {np.shape(word["box"]) for word in line["words"]} == {(4, 2)}
    assert f"==> {path}, page 2 <==" in skiff(*ocr, path)


def test_a_bad_file_is_reported_and_the_rest_go_on(command, classifier, tmp_path):
    good = paint(tmp_path / "in/10.png", "red")
    (tmp_path / "in/9.png").write_bytes(good.read_bytes()[:-20])
    result = command("predict", classifier, tmp_path / "in", tmp_path / "gone", text=True)
    assert (result.returncode, result.stdout) == (1, f"==> {good} <==\n1.0000  red\n")
    assert result.stderr.splitlines() == [
        f"skiff: {tmp_path}/in/9.png: the PNG file is cut short",
        f"skiff: {tmp_path}/gone: cannot read the file (No such file or directory)",
    ]


def test_limits_and_unusable_outputs_are_refused(command, refusal, classifier, tmp_path):
    predict = ["predict", classifier, paint(tmp_path / "a.png", "red")]
    assert "60x40 pixels, and the limit is 99" in refusal(*predict, "--max-pixels", "99")
    assert "dpi must be positive" in refusal(*predict, "--dpi", "0")
    assert "cannot make the folder" in refusal(*predict, "--draw", tmp_path / "a.png")
    assert "--masks is for segmenters" in refusal(*predict, "--masks", tmp_path)
    with open("/dev/full", "w") as full:
        assert b"cannot write to standard output" in command(*predict, stdout=full).stderr


def test_a_page_is_printed_while_a_pipe_is_awaited(build, classifier, tmp_path):
    first = paint(tmp_path / "a.png", "red")
    arguments = [build / "bin/skiff", "predict", "--json", classifier, first, "-"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["file"] == str(first)
        output, _ = process.communicate(paint(tmp_path / "b.png", "lime").read_bytes())
    label = {"id": 1, "label": 'a "green" 绿', "score": 1}
    assert json.loads(output) == {"file": "-", "page": 1, "labels": [label]}


def test_names_and_labels_stay_text(command, classifier, tmp_path):
    name = os.fsdecode(b"\xff\xed\xa0\x80\n\\\xc2\x9b.png")
    paint(tmp_path / "in" / name, "blue")
    (record,) = records(
        command("predict", "--json", classifier, tmp_path / "in").stdout.decode("ascii")
    )
    assert record["file"].endswith("\ufffd" * 4 + "\n\\\x9b.png")
    assert record["labels"][0]["label"] == "\x1b[2J\u202eblue"
    assert command("predict", classifier, "in", cwd=tmp_path).stdout.splitlines() == [
        rb"==> in/\xff\xed\xa0\x80\u000a\\u009b.png <==",
        rb"1.0000  \u001b[2J\u202eblue",
    ]
    assert b"\x1b" not in command("predict", classifier, "\x1b[2J").stderr


def test_drawings_replace_neither_inputs_nor_each_other(skiff, classifier, tmp_path):
    inputs = [paint(tmp_path / "in" / name, "red") for name in ["a.jpg", "a.png", "a.predict.png"]]
    long = paint(tmp_path / "in" / ("绿" * 83 + ".png"), "red")
    original = long.read_bytes()
    for _ in range(2):
        skiff("predict", classifier, tmp_path / "in", "--draw", tmp_path / "out")
        assert len(list((tmp_path / "out").iterdir())) == 4
    output = skiff("predict", "--json", classifier, tmp_path / "in", "--draw", tmp_path / "in")
    assert len({record["drawing"] for record in records(output)}) == 4
    assert [path.read_bytes() for path in inputs] == [original] * 3


def test_a_second_run_does_not_read_its_own_drawings(skiff, classifier, tmp_path):
    folder = tmp_path / "in"
    paint(folder / "a.png", "red")
    paint(folder / "out/b.png", "red")
    for _ in range(2):
        output = skiff("predict", "--json", classifier, folder, "--draw", folder / "out")
        drawings = [record["drawing"] for record in records(output)]
        assert drawings == [f"{folder}/out/{name}.predict.png" for name in "ab"]


def test_labels_are_drawn_without_any_font(command, classifier, tmp_path):
    path = paint(tmp_path / "a.png", "red")
    nowhere = {name: str(tmp_path) for name in ["HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS"]}
    command("predict", classifier, path, "--draw", tmp_path, env=os.environ | nowhere, check=True)
    drawn = np.array(Image.open(tmp_path / "a.predict.png"))
    assert (drawn.min(2) > 180).sum() > 20


def test_a_segmenter_gives_a_mask(skiff, refusal, echo, tmp_path):
    shutil.move(echo("float32", [-1, 3, -1, -1]), tmp_path / "model.json")
    config = {"Deploy": {"model": "model.json", "transforms": [{"type": "Normalize"}]}}
    (tmp_path / "deploy.yaml").write_text(json.dumps(config))
    classes = np.int64([[0, 0, 2, 2], [2, 2, 2, 1]])
    Image.fromarray(np.uint8(255 * np.eye(3)[classes])).save(tmp_path / "a.png")
    predict = ["predict", tmp_path / "model.json", tmp_path / "a.png"]
    summary = skiff(*predict, "--masks", tmp_path / "out").splitlines()
    assert summary == [" 62.50%  2", " 25.00%  0", " 12.50%  1", f"mask: {tmp_path}/out/a.mask.png"]
    np.testing.assert_array_equal(Image.open(tmp_path / "out/a.mask.png"), classes)
    (record,) = records(skiff(*predict, "--json"))
    assert record["mask"] == {"width": 4, "height": 2, "runs": [0, 2, 2, 5, 1, 1]}
    assert "do not apply to a segmenter" in refusal(*predict, "--threshold", 0.5)

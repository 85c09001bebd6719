"""`skiff ocr` on pages that are drawn here, with the zoo's trained PP-OCRv4."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

CELLS = [["Invoice total", "4821.50"], ["Delivery address", "No.77310"], ["Payment due", "2026"]]
TEXTS = [text for row in CELLS for text in row]


def draw(size, pieces, font_size=22):
    page = Image.new("RGB", size, "white")
    for place, text in pieces:
        ImageDraw.Draw(page).text(place, text, "black", ImageFont.load_default(font_size))
    return page


def form(size=(460, 200), font_size=22):
    pieces = [
        ((30 + 270 * column, 30 + 50 * row), text)
        for row, cells in enumerate(CELLS)
        for column, text in enumerate(cells)
    ]
    return draw(size, pieces, font_size)


def squeezed(texts):
    """PP-OCRv4 often drops the spaces of Latin text."""
    return [text.replace(" ", "") for text in texts]


def texts_of(lines):
    return squeezed(line["text"] for line in lines)


@pytest.fixture
def command(build, zoo):
    def make(det=zoo / "ppocr-v4-det", rec=zoo / "ppocr-v4-rec"):
        return [build / "bin/skiff", "ocr", "--det", det, "--rec", rec, "--json"]

    return make


@pytest.fixture
def read(command, output_of, tmp_path):
    """Returns the lines of each picture."""

    def run(pictures, *flags, **models):
        files = [tmp_path / f"{number}.png" for number in range(len(pictures))]
        for picture, file in zip(pictures, files, strict=True):
            picture.save(file)
        printed = output_of(*command(**models), *flags, *files)
        return [json.loads(line)["lines"] for line in printed.splitlines()]

    return run


@pytest.fixture
def refusal(command, page):
    def run(*flags, **models):
        result = subprocess.run([*command(**models), *flags, page], capture_output=True, text=True)
        assert result.returncode == 1
        return result.stderr

    return run


@pytest.fixture
def described(zoo, tmp_path):
    """Copies a model of the zoo, with an inference.yml and no list of characters."""

    def copy(name, settings):
        (tmp_path / name).mkdir(exist_ok=True)
        for file in (zoo / name).glob("inference.pd*"):
            shutil.copy(file, tmp_path / name)
        (tmp_path / name / "inference.yml").write_text(json.dumps(settings, ensure_ascii=False))
        return tmp_path / name

    return copy


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("precision", ["fp32", "half"])
def test_a_form_is_read_in_rows_at_any_tilt(read, needs, device, precision):
    if device == "cuda":
        needs("cuda")
    large = form().resize((920, 400), Image.Resampling.BICUBIC)
    tilted = [large.rotate(a, Image.Resampling.BICUBIC, True, fillcolor="tan") for a in (-9, 14)]
    for lines in read([form(), *tilted], "--device", device, "--precision", precision):
        assert texts_of(lines) == squeezed(TEXTS)


def test_boxes_hold_their_ink(read):
    page = draw((300, 90), [((40, 30), "Order  \N{NO-BREAK SPACE}4821")])
    rows, columns = np.nonzero(np.asarray(page)[..., 0] < 128)
    [lines] = read([page], "--words")
    corners = np.concatenate([line["box"] for line in lines])
    margins = [
        (columns.min(), rows.min()) - corners.min(0),
        corners.max(0) - (columns.max(), rows.max()),
    ]
    assert np.min(margins) >= 0
    assert np.max(margins) < 12
    assert "".join(word["text"] for line in lines for word in line["words"]) == "Order4821"


def test_a_page_does_not_depend_on_its_company_or_the_threads(read):
    others = [form((500 + 40 * i, 230), 14 + 2 * i) for i in range(4)]
    [alone] = read([form()], "--threads", 1)
    assert read([*others, form(), *others])[4] == alone


def test_text_on_its_side_is_read_in_both_directions(read):
    for lines in read([form().rotate(90, expand=True), form().rotate(270, expand=True)]):
        assert texts_of(lines) == squeezed(TEXTS)


def test_a_classifier_turns_lines_that_are_upside_down(read, zoo):
    upright, turned = read([form(), form().rotate(180)], "--cls", zoo / "ppocr-v2-0-cls")
    assert texts_of(upright) == texts_of(turned) == squeezed(TEXTS)
    assert np.abs(np.add(upright[0]["box"], turned[0]["box"]) - form().size).max() < 6


def test_blank_and_tiny_pictures_have_no_lines(read):
    sizes = [(1, 1), (3000, 2), (2, 3000), (300, 300)]
    assert read([Image.new("RGB", size, "white") for size in sizes]) == [[]] * len(sizes)


def test_small_print_survives_the_size_in_the_detectors_file(read, described):
    steps = [{"DecodeImage": {"img_mode": "BGR"}}, {"DetResizeForTest": {"resize_long": 320}}]
    det = described("ppocr-v4-det", {"PreProcess": {"transform_ops": steps}})
    wide = form((1600, 200), 18)
    assert texts_of(read([wide], det=det)[0]) == squeezed(TEXTS)
    assert texts_of(read([wide], "--max-side", 320, det=det)[0]) != squeezed(TEXTS)


def test_the_detectors_file_sets_its_thresholds(read, described):
    det = described("ppocr-v4-det", {"PostProcess": {"name": "DBPostProcess", "thresh": 1}})
    assert read([form()], det=det) == [[]]


def test_characters_come_from_the_file_or_from_a_list_as_windows_saves_it(
    read, described, zoo, tmp_path
):
    keys = (zoo / "ppocr-v4-rec/ppocr_keys_v1.txt").read_text().split("\n")
    keys = [key for key in keys if key]
    rec = described("ppocr-v4-rec", {"PostProcess": {"character_dict": [k.upper() for k in keys]}})
    assert texts_of(read([form()], rec=rec)[0]) == squeezed(text.upper() for text in TEXTS)
    (tmp_path / "list.txt").write_text("\n".join(keys) + "\n\n", "utf-8-sig", newline="\r\n")
    assert texts_of(read([form()], "--keys", tmp_path / "list.txt", rec=rec)[0]) == squeezed(TEXTS)


def test_the_files_of_distilled_models_are_followed(read, described, zoo):
    def settings(post, *steps, **others):
        steps = [{"DecodeImage": {"img_mode": "BGR", "channel_first": False}}, *steps]
        return {
            "PreProcess": {"transform_ops": [*steps, {"KeepKeys": {"keep_keys": ["image"]}}]},
            "PostProcess": {"name": post, "model_name": ["Student"], "key": "head_out", **others},
        }

    det = settings(
        "DistillationDBPostProcess", {"DetLabelEncode": None}, {"DetResizeForTest": None}
    )
    keys = (zoo / "ppocr-v4-rec/ppocr_keys_v1.txt").read_text().rstrip("\n").split("\n")
    resize = {"SVTRRecResizeImg": {"image_shape": [3, 48, 320]}}
    rec = settings("DistillationCTCLabelDecode", resize, character_dict=keys)
    models = {"det": described("ppocr-v4-det", det), "rec": described("ppocr-v4-rec", rec)}
    assert read([form()], **models) == read([form()])


def test_a_list_that_does_not_fit_is_refused(refusal, described, tmp_path):
    (tmp_path / "short.txt").write_text("a\nb\n")
    assert "has 2 characters" in refusal("--keys", tmp_path / "short.txt")
    (tmp_path / "gbk.txt").write_text("中\n文\n", "gbk")
    assert "UTF-8" in refusal("--keys", tmp_path / "gbk.txt")
    assert "no list of characters" in refusal(rec=described("ppocr-v4-rec", {"Global": {}}))


def test_wrong_models_and_unknown_steps_are_refused(refusal, described, zoo):
    assert "cannot be the detector" in refusal(det=zoo / "ppocr-v4-rec")
    assert "cannot be the recogniser" in refusal(rec=zoo / "ppocr-v4-det")
    assert "4 classes, not 2" in refusal("--cls", zoo / "pplcnet-doc-ori-pir")
    sharpen = {"PreProcess": {"transform_ops": [{"Sharpen": None}]}}
    assert "'Sharpen'" in refusal(det=described("ppocr-v4-det", sharpen))
    tiled = {"PreProcess": {"transform_ops": [{"DetResizeForTest": {"tiles": 4}}]}}
    assert "DetResizeForTest.tiles" in refusal(det=described("ppocr-v4-det", tiled))
    attention = {"PostProcess": {"name": "NRTRLabelDecode"}}
    assert "NRTRLabelDecode" in refusal(rec=described("ppocr-v4-rec", attention))


# A classifier of page orientation whose class is the darkest quarter of the picture.
DARKEST_QUARTER = """
import sys, paddle
def scores(x):
    return -x.mean(1).flatten(1)
spec = [paddle.static.InputSpec([None, 3, 2, 2])]
paddle.jit.save(paddle.jit.to_static(scores, spec, full_graph=True), sys.argv[1])
"""


def test_a_turned_page_is_read_upright_with_boxes_on_the_picture(command, output_of, zoo, tmp_path):
    (tmp_path / "export.py").write_text(DARKEST_QUARTER)
    output_of(zoo / ".paddle3/bin/python", tmp_path / "export.py", tmp_path / "model/inference")
    steps = [{"ResizeImage": {"size": 2}}, {"NormalizeImage": None}, {"ToCHWImage": None}]
    settings = {"PreProcess": {"transform_ops": steps}, "PostProcess": {"Topk": {"topk": 1}}}
    (tmp_path / "model/inference.yml").write_text(json.dumps(settings))
    for quarters in range(4):
        page = form((1400, 900)).rotate(-90 * quarters, expand=True)
        x, y = page.width * (1 + quarters % 2 * 2) / 4, page.height * (1 + quarters // 2 * 2) / 4
        ImageDraw.Draw(page).rectangle((x - 4, y - 4, x + 4, y + 4), "#ddd")
        page.save(tmp_path / f"{quarters}.png")
    printed = output_of(
        *command(), "--page-cls", tmp_path / "model", *sorted(tmp_path.glob("*.png"))
    )
    corners = [(0, 0), (900, 0), (1400, 900), (0, 1400)]
    for quarters, page in enumerate(map(json.loads, printed.splitlines())):
        assert page["rotation"] == 90 * quarters
        assert texts_of(page["lines"]) == squeezed(TEXTS)
        assert np.abs(np.subtract(page["lines"][0]["box"][0], corners[quarters])).max() < 40

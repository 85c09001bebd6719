"""OCR and the tasks, on raw bytes and in PaddleX's form."""

import base64
import io
import socket
from functools import partial

import numpy as np
import pytest
from PIL import Image

import skiff
from bench.common.programs import Program

COLOURS = "/v1/tasks/colours"
LINES = ["Invoice for steel", "Total weight 4711", "Payment within a month"]


def plain(colour, size=(20, 10)):
    return Image.new("RGB", size, colour)


def as_paddlex(file, **fields):
    return {"file": base64.b64encode(file).decode(), "fileType": 1, **fields}


def picture_in(text):
    return Image.open(io.BytesIO(base64.b64decode(text)))


def pruned_by(service, file, **fields):
    answer = service.ask("/ocr", as_paddlex(file, visualize=False, **fields))
    assert answer.status == 200, answer.json
    return answer.json["result"]["ocrResults"][0]["prunedResult"]


@pytest.fixture(scope="module")
def flags(ocr_models):
    return [*(f"--{role}={folder}" for role, folder in ocr_models.items()), "--threads=1"]


@pytest.fixture(scope="module")
def reader(start, flags):
    with start(*flags) as service:
        yield service


@pytest.fixture
def pruned(reader):
    return partial(pruned_by, reader)


def test_a_task_gives_the_librarys_result_for_each_page(service, models, encoded):
    pages = [plain(colour) for colour in ("red", "green", "blue", "green", "red")]
    task = skiff.Task(models["colours"])
    answer = service.ask(COLOURS, encoded(*pages, format="TIFF"))
    assert answer.json["pages"] == [
        {"page": number, "width": 20, "height": 10, **task(page).to_dict()}
        for number, page in enumerate(pages, 1)
    ]
    assert [page["labels"][0]["id"] for page in answer.json["pages"]] == [0, 1, 2, 1, 0]
    assert service.ask("/v1").json["tasks"] == {"colours": "classifier"}
    [page] = service.ask(f"{COLOURS}?image=true", encoded(pages[0])).json["pages"]
    assert picture_in(page["image"]).tobytes() == pages[0].tobytes()


def test_bad_files_and_large_ones_are_refused(service, encoded):
    small, large = plain("red"), plain("red", (400, 400))
    for status, file in [
        (400, b""),
        (400, b"/etc/passwd"),
        (400, encoded(small)[:50]),
        (413, encoded(large)),
        (413, encoded(small, small, large, format="TIFF")),
        (413, encoded(*[small] * 6, format="TIFF")),
    ]:
        assert service.ask(COLOURS, file).status == status, file[:20]
    for path in "/v1/tasks/lookup", "/v1/ocr", "/ocr":
        assert service.ask(path, encoded(small)).status == 404


def test_both_forms_give_the_librarys_text(reader, pruned, ocr_models, written, encoded):
    file = encoded(written(*LINES))
    expected = skiff.Ocr(**ocr_models, threads=1)(file)
    assert "".join(expected.text.split()) == "".join("".join(LINES).split())
    [page] = reader.ask("/v1/ocr", file).json["pages"]
    assert page["lines"] == expected.to_dict()["lines"]
    result = pruned(file)
    assert result["rec_texts"] == [line.text for line in expected.lines]
    assert result["rec_scores"] == [line.score for line in expected.lines]
    polygons = np.rint([line.box for line in expected.lines])
    assert result["rec_polys"] == polygons.tolist()
    assert result["rec_boxes"] == np.hstack([polygons.min(1), polygons.max(1)]).tolist()
    assert pruned(encoded(plain("white", (64, 64))))["rec_boxes"] == []


def test_paddlex_gets_pictures_and_the_files_description(reader, written, encoded):
    pages = [written(*LINES), written(*LINES[1:])]
    answer = reader.ask("/ocr", as_paddlex(encoded(*pages, format="TIFF"), logId="mine")).json
    assert (answer["logId"], answer["errorCode"], answer["errorMsg"]) == ("mine", 0, "Success")
    sizes = [{"width": page.width, "height": page.height} for page in pages]
    assert answer["result"]["dataInfo"] == {"numPages": 2, "pages": sizes, "type": "tiff"}
    for page, result in zip(pages, answer["result"]["ocrResults"], strict=True):
        assert picture_in(result["inputImage"]).tobytes() == page.tobytes()
        assert picture_in(result["ocrImage"]).tobytes() != page.tobytes()


def test_settings_hold_for_one_request(pruned, written, encoded):
    file = encoded(written(*LINES))
    usual = pruned(file)
    assert pruned(file, textRecScoreThresh=1.0)["rec_texts"] == []
    assert pruned(file, textDetBoxThresh=1.0)["rec_texts"] == []
    wide = pruned(file, textDetUnclipRatio=2.5)
    assert wide["rec_boxes"][0][1] < usual["rec_boxes"][0][1]
    assert wide["text_det_params"] == usual["text_det_params"] | {"unclip_ratio": 2.5}
    small = pruned(file, textDetLimitType="max", textDetLimitSideLen=32)
    assert small["rec_texts"] != usual["rec_texts"]
    words = pruned(file, returnWordBox=True)
    assert "".join(words["text_word"][1]).replace(" ", "") == "Totalweight4711"
    assert len(words["text_word_boxes"][1]) == len(words["text_word"][1])
    assert pruned(file) == usual


def test_a_turned_page_is_reported_upright(start, flags, zoo, pruned, written, encoded, tmp_path):
    p = Program()  # It finds that every page lies turned by 90 degrees.
    means = p.op("mean", p.input("x", [-1, 3, 224, 224]), axis=[2, 3])
    scores = p.op("add", p.op("matmul", means, p.weight(3, 4)), p.weight(4))
    p.weights["w00000001"][:] = [0, 99, 0, 0]
    sideways = p.save(tmp_path / "sideways", p.op("softmax", scores, axis=-1))
    page = written(*LINES)
    with start(*flags, f"--page-cls={sideways}", f"--cls={zoo / 'ppocr-v2-0-cls'}") as service:
        turned = pruned_by(service, encoded(page.rotate(-90, expand=True)))
        flipped = pruned_by(service, encoded(page.rotate(180)), useDocOrientationClassify=False)
    assert turned["doc_preprocessor_res"]["angle"] == 90
    np.testing.assert_allclose(turned["rec_polys"], pruned(encoded(page))["rec_polys"], atol=2)
    assert "doc_preprocessor_res" not in flipped
    assert flipped["textline_orientation_angles"] == [1, 1, 1]
    assert all(np.argmin(np.sum(polygon, axis=1)) == 0 for polygon in flipped["rec_polys"])


def test_no_address_is_fetched_and_no_path_is_opened(reader, written, tmp_path):
    written(*LINES).save(tmp_path / "page.png")
    with socket.create_server(("127.0.0.1", 0)) as bait:
        for name in f"http://127.0.0.1:{bait.getsockname()[1]}/a.png", f"{tmp_path}/page.png", "é":
            answer = reader.ask("/ocr", {"file": name, "fileType": 1, "logId": "mine"})
            assert (answer.status, answer.json["errorCode"]) == (422, 422)
            assert answer.json["logId"] == "mine" and "Base64" in answer.json["errorMsg"]
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_what_cannot_be_done_is_refused_and_not_ignored(reader, written, encoded):
    for fields in {"useDocUnwarping": True}, {"textDetThresh": 2}, {"textDetLimitType": "mean"}:
        answer = reader.ask("/ocr", as_paddlex(encoded(written("a")), **fields))
        assert answer.status == 422 and next(iter(fields)) in answer.json["errorMsg"]
    answer = reader.ask("/ocr", as_paddlex(encoded(written("a")), useTextlineOrientation=True))
    assert answer.status == 422 and "line orientation" in answer.json["errorMsg"]

"""skiff.Ocr and skiff.Task. What the models read is tested with the task library itself."""

import concurrent.futures
import itertools
import json
import multiprocessing
import pickle
import shutil
import signal
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image

import skiff

SEGMENTER = """Deploy:
  model: model.pdmodel
  params: model.pdiparams
  transforms: [{type: Resize, target_size: [128, 64]}, {type: Normalize}]
"""


@pytest.fixture(scope="module")
def ocr(note):
    return skiff.Ocr(note.det, note.rec, threads=2, max_pixels=10**7)


@pytest.fixture(scope="module")
def pixels(note):
    return np.asarray(Image.open(note.file).convert("RGB"))


@pytest.fixture(scope="module")
def title(pixels):
    """One line of the page, which is quick to read."""
    return pixels[24:74, 16:160]


@pytest.fixture(scope="module")
def long_page(pixels):
    """It takes seconds to read."""
    return np.tile(pixels, (8, 5, 1))


@pytest.fixture(params=["classifier", "detector", "segmenter"])
def model(request, zoo, tmp_path):
    if request.param != "segmenter":
        return (
            zoo / {"classifier": "pplcnet-doc-ori-pir", "detector": "picodet-layout"}[request.param]
        )
    for file in (zoo / "bisenetv2").glob("model.*"):
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "deploy.yaml").write_text(SEGMENTER)
    return tmp_path


def is_title(result):
    return result.text == "Invoice\n"


def test_every_kind_of_input_reads_the_same(ocr, note, pixels):
    result = ocr(note.file)
    assert note.is_in(result.text)
    assert ocr(pixels) == ocr(Image.open(note.file)) == ocr(note.file.read_bytes()) == result
    assert pickle.loads(pickle.dumps(result)) == result
    assert json.loads(json.dumps(result.to_dict())) == result.to_dict()


def assert_same_json(actual, printed):
    """The command rounds its numbers."""
    if isinstance(printed, dict):
        assert actual.keys() == printed.keys()
        for key in printed:
            assert_same_json(actual[key], printed[key])
    elif isinstance(printed, list):
        for pair in zip(actual, printed, strict=True):
            assert_same_json(*pair)
    else:
        assert actual == pytest.approx(
            printed, abs=0.06 if isinstance(actual, float) and actual > 1 else 1e-3
        )


def test_ocr_gives_what_the_command_gives(note, output_of, tmp_path):
    options = ["--det", note.det, "--rec", note.rec, "--words", "--json", "--draw", tmp_path]
    printed = output_of(sys.executable, "-m", "skiff", "ocr", *options, note.file)
    [page] = skiff.Ocr(note.det, note.rec, words=True).pages(note.file, images=True)
    printed = {"rotation": 0} | json.loads(printed)
    drawn = Image.open(printed.pop("drawing")).convert("RGB")
    assert_same_json(page.to_dict(), printed)
    assert np.array_equal(skiff.draw(page.image, page.result), drawn)


def test_a_task_gives_what_the_command_gives(model, note, output_of, tmp_path, request):
    kind = request.node.callspec.params["model"]
    limits = {} if kind == "segmenter" else {"threshold": 0, "top_k": 3}
    options = ["--json", "--draw", tmp_path / "drawn"]
    options += [f"--{name.replace('_', '-')}={value}" for name, value in limits.items()]
    printed = output_of(sys.executable, "-m", "skiff", "predict", model, *options, note.file)
    task = skiff.Task(model, **limits)
    [page] = task.pages(note.file)
    result = page.result
    assert task.kind == result.kind == kind
    assert result.labels or result.boxes
    printed = json.loads(printed)
    drawn = Image.open(printed.pop("drawing")).convert("RGB")
    printed.pop("mask_file", None)
    assert_same_json(page.to_dict(), printed)
    assert np.array_equal(skiff.draw(note.file, result), drawn)
    assert pickle.loads(pickle.dumps(task))(note.file) == pickle.loads(pickle.dumps(result))


def test_pages_come_in_order_and_bad_files_end_nothing(ocr, title, tmp_path):
    page, blank = Image.fromarray(title), Image.new("RGB", (40, 40), "white")
    page.save(tmp_path / "2.tif", save_all=True, append_images=[blank, page])
    page.save(tmp_path / "10.png")
    (tmp_path / "3.png").write_bytes((tmp_path / "10.png").read_bytes()[:200])
    (tmp_path / "notes.txt").write_text("This is passed over.")
    huge = np.broadcast_to(np.uint8(0), (4000, 4000))
    pages = list(ocr.pages([tmp_path, "missing.png", 7, huge, title, page]))
    assert [(p.file.rpartition("/")[2], p.input, p.number, p.pages) for p in pages] == [
        ("2.tif", 0, 1, 3),
        ("2.tif", 0, 2, 3),
        ("2.tif", 0, 3, 3),
        ("3.png", 0, 1, 1),
        ("10.png", 0, 1, 1),
        ("missing.png", 1, 0, 0),
        ("", 2, 0, 0),
        ("", 3, 0, 0),
        ("", 4, 1, 1),
        ("", 5, 1, 1),
    ]
    assert [i for i, p in enumerate(pages) if is_title(p.result)] == [0, 2, 4, 8, 9]
    errors = {i: type(p.error) for i, p in enumerate(pickle.loads(pickle.dumps(pages))) if p.error}
    assert errors == {3: skiff.Error, 5: skiff.Error, 6: skiff.Error, 7: skiff.LimitError}
    with pytest.raises(skiff.Error, match="has 3 pages"):
        ocr(tmp_path / "2.tif")


def test_pages_takes_an_endless_stream_of_one_buffer(ocr, title):
    taken = []

    def camera():
        frame = title.copy()
        for number in itertools.count():
            frame[:] = 255 if number % 2 else title
            taken.append(number)
            yield frame

    pages = itertools.islice(ocr.pages(camera()), 6)
    assert [is_title(page.result) for page in pages] == [True, False] * 3
    assert len(taken) <= 6 + 2 * ocr.concurrency


def test_pages_before_a_failure_of_the_inputs_are_delivered(ocr, title):
    def inputs():
        yield from [title] * 2
        raise KeyError

    pages = ocr.pages(inputs())
    assert is_title(next(pages).result) and is_title(next(pages).result)
    with pytest.raises(KeyError):
        next(pages)


def test_many_threads_share_a_pipeline(ocr, pixels):
    crops = [pixels[top : top + 64] for top in range(0, 192, 16)]
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert [r.text for r in pool.map(ocr, crops)] == [ocr(crop).text for crop in crops]


def wait_for_calls(ocr, is_any):
    deadline = time.monotonic() + 120
    while (ocr._native.calls > 0) != is_any:
        assert time.monotonic() < deadline
        time.sleep(0.002)


CALLS = {
    "one": lambda ocr, page, **options: ocr(page, **options),
    "many": lambda ocr, page, **options: list(ocr.pages(itertools.repeat(page), **options)),
}


@pytest.mark.parametrize("call", CALLS)
def test_another_thread_stops_a_call(ocr, long_page, title, call):
    parent = skiff.Stop()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        future = pool.submit(CALLS[call], ocr, long_page, stop=skiff.Stop(parent))
        wait_for_calls(ocr, True)
        parent.set()
        assert type(future.exception()) is skiff.Stopped
    wait_for_calls(ocr, False)
    assert is_title(ocr(title, stop=skiff.Stop()))


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_ends_a_call(ocr, long_page, title, call):
    def interrupt():
        wait_for_calls(ocr, True)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            CALLS[call](ocr, long_page)
    finally:
        signal.signal(signal.SIGINT, handler)
    wait_for_calls(ocr, False)
    assert is_title(ocr(title))


def test_a_slow_pdf_can_be_stopped_and_the_next_is_drawn(ocr, build):
    if not (build / "lib/libpdfium.so").exists():
        pytest.skip("this build has no PDFium")
    fills = b"0 0 m 1440 1 l 1 1440 l f " * 100_000
    slow = (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/MediaBox[0 0 1440 1440]/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Length %d>>stream\n%s\nendstream endobj\ntrailer<</Root 1 0 R>>\n%%%%EOF"
    ) % (len(fills), fills)
    for call in CALLS.values():
        stop = skiff.Stop()
        threading.Timer(0.3, stop.set).start()
        with pytest.raises(skiff.Stopped):
            call(ocr, slow, stop=stop)
    blank = slow.replace(b"/Contents", b"/Unneeded")
    assert skiff.Document(blank, dpi=9).decode().shape == (180, 180, 3)
    with pytest.raises(skiff.LimitError, match="limit of 0.3 s"):
        skiff.Document(slow, max_seconds=0.3).decode()
    assert skiff.Document(blank).pages == 1


def test_a_time_limit_fails_only_its_page(ocr, long_page):
    with pytest.raises(skiff.LimitError, match="time limit of 0.01 s"):
        ocr(long_page, time_limit=0.01)
    pages = ocr.pages([long_page] * 2, time_limit=0.01)
    assert [type(page.error) for page in pages] == [skiff.LimitError] * 2


def test_a_pickle_needs_no_files(note, title, tmp_path):
    folders = [
        shutil.copytree(
            model, tmp_path / model.name, ignore=shutil.ignore_patterns("cases", "stream")
        )
        for model in (note.det, note.rec)
    ]
    (folders[0] / "large.bin").write_bytes(b"This is none of the model's.")
    ocr = skiff.Ocr(folders[0] / "inference.pdmodel", folders[1], words=True)
    pickled = pickle.dumps(ocr)
    assert b"none of the model's" not in pickled
    for folder in folders:
        shutil.rmtree(folder)
    assert pickle.loads(pickle.dumps(pickle.loads(pickled)))(title) == ocr(title)
    with pytest.raises(pickle.PicklingError, match="changed or gone"):
        pickle.dumps(ocr)


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_forked_child_reads(ocr, title, long_page, is_busy):
    def in_child():
        assert is_title(ocr(title))
        assert [is_title(page.result) for page in ocr.pages([title] * 2)] == [True] * 2

    assert is_title(ocr(title))
    stop = skiff.Stop()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        if is_busy:
            pool.submit(ocr, long_page, stop=stop)
            wait_for_calls(ocr, True)
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        stop.set()
    child.join(120)
    assert child.exitcode == 0


def test_the_interpreter_exits_with_calls_in_flight(note, output_of):
    code = """import itertools, skiff, sys, threading
ocr = skiff.Ocr(*sys.argv[1:3])
def read():
    while True: ocr(sys.argv[3])
threading.Thread(target=read, daemon=True).start()
pages = ocr.pages(itertools.repeat(sys.argv[3]))
print(next(pages).result.text, end="")"""
    assert note.is_in(output_of(sys.executable, "-c", code, note.det, note.rec, note.file))


def test_mistakes_are_named(note):
    for make, cause in [
        (lambda: skiff.Ocr("missing", note.rec), "missing"),
        (lambda: skiff.Ocr("", note.rec), "path is empty"),
        (lambda: skiff.Ocr(note.det, note.rec, device="tpu"), "'tpu' is none of"),
        (lambda: skiff.Ocr(note.det, note.rec, time_limit=-1), "time limit is -1"),
        (lambda: skiff.Task(note.det), "inference.yml"),
    ]:
        with pytest.raises(skiff.Error, match=cause):
            make()

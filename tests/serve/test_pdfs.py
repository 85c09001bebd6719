"""PDFs are drawn in worker processes, so that a bad one fails alone."""

import base64
import contextlib
import io
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import skiff

COLOURS = "/v1/tasks/colours"


def drawing_a_form(times, fills, side=1440, pages=1):
    """PDFium cannot be stopped inside a form, and keeps a parsed copy for each use of it."""
    uses, form = b"/F Do " * times, b"0 0 m 1440 1 l 1 1440 l f " * fills
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[%s]/Count %d>>endobj\n"
        b"3 0 obj<</Type/Page/MediaBox[0 0 %d %d]/Contents 4 0 R"
        b"/Resources<</XObject<</F 5 0 R>>>>>>endobj\n"
        b"4 0 obj<</Length %d>>stream\n%s\nendstream endobj\n"
        b"5 0 obj<</Subtype/Form/Length %d>>stream\n%s\nendstream endobj\n"
        b"trailer<</Root 1 0 R>>\n%%%%EOF"
    ) % (b"3 0 R " * pages, pages, side, side, len(uses), uses, len(form), form)


GOOD = drawing_a_form(1, 1, side=20)
SLOW = drawing_a_form(1, 200_000, pages=5)
HUGE = drawing_a_form(200, 50_000)


@pytest.fixture(autouse=True)
def pdfium(build):
    if not (build / "lib/libpdfium.so").exists():
        pytest.skip("this build has no PDFium")


def status_of(pid):
    """Returns the fields of a running process from its state on, or nothing."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return fields if fields[0] != "Z" else []
    return []


def workers_of(service):
    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    return [pid for pid in pids if status_of(pid)[1:2] == [str(service.process.pid)]]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def begin_slow(service):
    """Returns a connection, and the worker that is drawing its PDF."""
    assert service.ask(COLOURS, GOOD).status == 200
    [worker] = workers_of(service)
    ticks = int(status_of(worker)[11])
    connection = service.begin(COLOURS, SLOW)
    wait_until(lambda: int(status_of(worker)[11]) > ticks + 30)
    return connection, worker


def test_pdfs_that_share_workers_give_the_librarys_pixels_and_results(service, models, encoded):
    noise = np.random.default_rng(0).integers(256, size=(8, 3, 90, 131, 3), dtype=np.uint8)
    files = [encoded(*map(Image.fromarray, pages), format="PDF") for pages in noise]
    task = skiff.Task(models["colours"])
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda file: service.ask(f"{COLOURS}?image=true", file), files))
    for file, answer in zip(files, answers, strict=True):
        for page, pixels in zip(answer.json["pages"], skiff.Document(file), strict=True):
            shown = Image.open(io.BytesIO(base64.b64decode(page["image"])))
            np.testing.assert_array_equal(shown, pixels)
            assert page["labels"] == task(pixels).to_dict()["labels"]
    assert 1 <= len(workers_of(service)) <= 4


def test_the_librarys_refusals_come_through(service):
    for status, cause, file in [
        (400, "cut short", GOOD[:60]),
        (413, "page 1: at 144 dpi", drawing_a_form(1, 1)),
        (413, "more pages", drawing_a_form(1, 1, side=20, pages=6)),
    ]:
        answer = service.ask(COLOURS, file)
        assert answer.status == status and cause in answer.json["error"]
        assert service.ask(COLOURS, GOOD).status == 200


def test_a_slow_pdf_holds_up_no_other_and_ends_when_its_client_leaves(start, models, encoded):
    with start(models["colours"], "--timeout=600", "--threads=1", "--pdf-workers=2") as service:
        assert service.ask(COLOURS, encoded(Image.new("RGB", (9, 9)))).status == 200
        assert workers_of(service) == []
        connection, worker = begin_slow(service)
        assert service.ask(COLOURS, GOOD).status == 200
        connection.close()
        wait_until(lambda: not Path(f"/proc/{worker}").exists())
        assert service.ask(COLOURS, GOOD).status == 200


def test_a_worker_is_killed_at_the_time_limit(start, models):
    with start(models["colours"], "--timeout=2") as service:
        assert service.ask(COLOURS, SLOW).status == 504
        wait_until(lambda: not workers_of(service))


def test_a_crash_or_the_memory_limit_fails_one_request(start, models):
    limits = "--timeout=600", "--pdf-workers=1", "--pdf-memory=300MB"
    with start(models["colours"], *limits) as service:
        connection, worker = begin_slow(service)
        os.kill(worker, signal.SIGKILL)
        answer = service.finish(connection)
        assert answer.status == 400 and "crashed" in answer.json["error"]
        answer = service.ask(COLOURS, HUGE)
        assert answer.status == 413 and "memory" in answer.json["error"]
        assert service.ask(COLOURS, GOOD).status == 200
        [idle] = workers_of(service)
        os.kill(idle, signal.SIGKILL)
        wait_until(lambda: not status_of(idle) and len(os.listdir(f"/proc/{idle}/task")) <= 1)
        assert service.ask(COLOURS, GOOD).status == 200
        service.process.terminate()
        # The workers share the server's log, so it ends only when they have.
        assert service.process.communicate(timeout=30) == ("", "")
        assert service.process.returncode == 0


def test_no_worker_outlives_a_killed_server(start, models):
    with start(models["colours"], "--timeout=600") as service:
        connection, _ = begin_slow(service)
        assert service.ask(COLOURS, GOOD).status == 200
        busy_and_idle = workers_of(service)
        assert len(busy_and_idle) == 2
        service.process.kill()
        wait_until(lambda: not any(map(status_of, busy_and_idle)))
        connection.close()

"""The extras `hub` and `pdf`: the real huggingface_hub on a local hub, and the real pypdfium2."""

import hashlib
import http.server
import json
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from PIL import Image

COMMIT = "1" * 40


@pytest.fixture
def hub(tmp_path):
    """`add` fills a repository, and `settings` point a client to the hub and to an empty cache."""
    pages = {}

    def add(repository, files, revision="main"):
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]
        summary = {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
        pages.update({f"/{repository}/resolve/{COMMIT}/{n}": data for n, data in files.items()})
        pages[f"/api/models/{repository}/revision/{revision}"] = json.dumps(summary).encode()
        pages[f"/api/models/{repository}/tree/{COMMIT}"] = json.dumps(listing).encode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = pages.get(urlsplit(self.path).path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": tmp_path / "cache",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        yield SimpleNamespace(add=add, settings=settings)
        server.shutdown()


def as_on_the_hub(folder):
    """A model's files, with the others that a repository has."""
    files = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    return files | {"README.md": b"# A model", "config.json": b'{"Global": {}}'}


@pytest.fixture
def paddles_hub(hub, note, zoo):
    """PP-OCRv4 stands in for the default models."""
    hub.add("PaddlePaddle/PP-OCRv6_small_det", as_on_the_hub(note.det))
    hub.add("PaddlePaddle/PP-OCRv6_small_rec", as_on_the_hub(note.rec))
    hub.add("PaddlePaddle/PP-LCNet_x0_25_textline_ori", as_on_the_hub(zoo / "ppocr-v2-0-cls"))
    return hub.settings


# This puts what a program says on standard error into its output, with a mark.
MARKING_ERRORS = ["bash", "-o", "pipefail", "-c", '{ "$@" 2>&1 >&3 | sed "s/^/! /"; } 3>&1', "-"]


def said_and_printed(client_python, *arguments, **settings):
    lines = client_python(*arguments, wrapper=MARKING_ERRORS, **settings).splitlines(keepends=True)
    said = "".join(line for line in lines if line.startswith("! "))
    return said, "".join(line for line in lines if not line.startswith("! "))


def test_a_model_is_fetched_and_then_cached(client_python, hub, lookup):
    files = {f"v1/{file.name}": file.read_bytes() for file in lookup.model.iterdir()}
    hub.add("owner/name", files, "stable")
    program = """import numpy, skiff
model = skiff.load("hf://owner/name@stable/v1")
print(model(numpy.zeros((1, 4), "float32"), [2])[0].tolist())"""
    for offline in "0", "1":
        text = client_python("-c", program, HF_HUB_OFFLINE=offline, **hub.settings)
        assert text == "[[20.0, 21.0, 22.0, 23.0]]\n"


def test_ocr_fetches_paddles_models_and_says_so(client_python, paddles_hub, note):
    program = """import pickle, skiff, sys
print(pickle.loads(pickle.dumps(skiff.Ocr()))(sys.argv[1]).text, end="")"""
    for offline, arguments in ("0", ["-c", program]), ("1", ["-m", "skiff", "ocr"]):
        said, text = said_and_printed(
            client_python, *arguments, note.file, HF_HUB_OFFLINE=offline, **paddles_hub
        )
        assert note.is_in(text)
        assert said.count("using hf://PaddlePaddle/") == 3


def test_the_command_fetches_only_what_is_missing(client_python, paddles_hub, note):
    arguments = ["-m", "skiff", "ocr", "--rec=hf://PaddlePaddle/PP-OCRv6_small_rec", note.file]
    said, text = said_and_printed(client_python, *arguments, **paddles_hub)
    assert note.is_in(text)
    assert said.count("using hf://") == 1 and "small_det" in said


def test_predict_takes_a_model_from_the_hub(client_python, hub, zoo, note):
    model = zoo / "pplcnet-doc-ori-pir"
    hub.add("owner/name", as_on_the_hub(model))
    fetched, local = (
        client_python("-m", "skiff", "predict", name, note.file, **hub.settings)
        for name in ("hf://owner/name", model)
    )
    assert fetched == local != ""


def test_a_hub_without_the_models_gets_a_clear_error(client_python, hub, note):
    with pytest.raises(AssertionError, match="skiff: no det model is named, and hf://Paddle"):
        client_python("-m", "skiff", "ocr", note.file, **hub.settings)


def test_pdfs_are_drawn_by_pypdfium2s_library(client_python, note, tmp_path):
    page = Image.open(note.file)
    page.save(tmp_path / "two.pdf", resolution=144, save_all=True, append_images=[page])
    program = """import json, skiff, sys
for page in skiff.Ocr(*sys.argv[1:]).pages("two.pdf"): print(json.dumps(page.to_dict()))"""
    command = ["-m", "skiff", "ocr", "--det", note.det, "--rec", note.rec, "--json", "two.pdf"]
    for arguments in ["-c", program, note.det, note.rec], command:
        pages = [json.loads(line) for line in client_python(*arguments).splitlines()]
        assert [page["page"] for page in pages] == [1, 2]
        assert note.is_in("".join(line["text"] + "\n" for line in pages[1]["lines"]))

"""hf:// addresses, through the real huggingface_hub and a hub on the loopback interface."""

import hashlib
import http.server
import json
import threading
from urllib.parse import urlsplit

import pytest

COMMIT = "1" * 40


@pytest.fixture
def hub(lookup):
    files = {f"v1/{file.name}": file.read_bytes() for file in lookup.model.iterdir()}
    digests = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
    listing = [{"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files]
    summary = {"id": "owner/name", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
    pages = {f"/owner/name/resolve/{COMMIT}/{name}": data for name, data in files.items()}
    pages["/api/models/owner/name/revision/stable"] = json.dumps(summary).encode()
    pages[f"/api/models/owner/name/tree/{COMMIT}"] = json.dumps(listing).encode()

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
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_model_is_fetched_and_then_cached(client_python, hub, tmp_path):
    program = """import numpy, skiff
model = skiff.load("hf://owner/name@stable/v1")
print(model(numpy.zeros((1, 4), "float32"), [2])[0].tolist())"""
    settings = {"HF_ENDPOINT": hub, "HF_HUB_CACHE": tmp_path, "HF_HUB_DISABLE_TELEMETRY": "1"}
    for offline in "0", "1":
        text = client_python("-c", program, HF_HUB_OFFLINE=offline, **settings)
        assert text == "[[20.0, 21.0, 22.0, 23.0]]\n"

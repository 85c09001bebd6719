import contextlib
import http.client
import io
import json
import re
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from bench.common.http_load import serving
from bench.common.programs import Program

COLOURS = """
Global: {model_name: colours}
PreProcess:
  transform_ops:
  - ResizeImage: {size: 8}
  - NormalizeImage: {mean: [0, 0, 0], std: [1, 1, 1], scale: 0.02, order: ''}
  - ToCHWImage: null
PostProcess:
  Topk: {topk: 2, label_list: [red, green, '<img src=x onerror=alert(1)>']}
"""


class Service:
    """A running server, and the ways to ask it."""

    def __init__(self, server):
        self.server, self.process, self.port = server, server.process, server.port

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def begin(self, path, body=None, headers=None):
        """Sends a request, and returns its connection. Anything but bytes goes as JSON."""
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        connection = self.connect()
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        return connection

    @staticmethod
    def finish(connection):
        with contextlib.closing(connection):
            response = connection.getresponse()
            body = response.read()
        is_json = response.headers["Content-Type"] == "application/json"
        parsed = json.loads(body) if is_json else None
        return SimpleNamespace(
            status=response.status, headers=response.headers, body=body, json=parsed
        )

    def ask(self, *arguments, **options):
        return self.finish(self.begin(*arguments, **options))

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (.*)$", self.ask("/metrics").body.decode(), re.M)
        return float(found[1]) if found else 0

    def wait_for(self, name, value):
        deadline = time.monotonic() + 30
        while self.metric(name) != value:
            assert time.monotonic() < deadline, f"{name} is {self.metric(name)}"
            time.sleep(0.01)


@pytest.fixture(scope="session")
def start():
    """Starts `skiff serve` for the length of a `with`."""

    @contextlib.contextmanager
    def run(*arguments, env=None):
        with serving(*arguments, env=env, log=subprocess.PIPE) as server:
            yield Service(server)

    return run


@pytest.fixture(scope="session")
def models(tmp_path_factory, root):
    """Folders, by the names that they are served under."""
    folder = tmp_path_factory.mktemp("models")
    made = {"lookup": root / "tests/models/lookup", "digits": root / "examples/digits/model"}

    def model(build):
        p = Program()
        made[build.__name__] = p.save(folder / build.__name__, *build(p))

    @model
    def countdown(p):
        """Subtracts 1 until it reaches 0, which a negative number never does."""
        x, zero = p.input("x", [1]), p.op("full", shape=[1], value=0.0)

        def step(x):
            x = p.op("scale", x, bias=-1.0)
            return [p.op("not_equal", x, zero), x]

        return p.loop(p.op("not_equal", x, zero), [x], step)

    @model
    def accumulator(p):
        total = p.weight(1)
        p.weights["w00000000"][:] = 10
        return [p.op("assign_out_", p.op("add", total, p.input("x", [1])), total)]

    @model
    def outer(p):
        x = p.input("x", [-1, 1])
        return [p.op("matmul", x, x, transpose_y=1)]

    def slowly(p, x):
        """Gives each row so much work that requests have to wait for each other."""
        x = p.op("tile", p.op("unsqueeze", x, axis=[1]), repeat_times=[1, 256, 1])
        x = p.op("matmul", x, p.weight(4, 256))
        for _ in range(8):
            x = p.op("tanh", p.op("add", x, p.op("matmul", x, p.weight(256, 256))))
        return p.op("mean", x, axis=[1])

    @model
    def rowwise(p):
        ids = p.input("ids", [-1], "int64")
        return [slowly(p, p.op("gather", p.weight(1000, 4), ids, axis=0)), p.op("scale", ids)]

    @model
    def centred(p):
        y = slowly(p, p.op("gather", p.weight(1000, 4), p.input("ids", [-1], "int64"), axis=0))
        return [p.op("subtract", y, p.op("mean", y, axis=[0], keepdim=1))]

    @model
    def colours(p):
        means = p.op("mean", p.input("x", [-1, 3, 8, 8]), axis=[2, 3])
        return [p.op("softmax", means, axis=-1)]

    (made["colours"] / "inference.yml").write_text(COLOURS)
    return made


@pytest.fixture(scope="session")
def service(start, models):
    named = [f"{name}={folder}" for name, folder in models.items()]
    limits = ["--max-body=1MB", "--max-pixels=100000", "--max-pages=5", "--memory-limit=50MB"]
    with start(*named, *limits, "--threads=1") as running:
        yield running


@pytest.fixture(scope="session")
def ocr_models(zoo):
    return {"det": zoo / "ppocr-v4-det", "rec": zoo / "ppocr-v4-rec"}


@pytest.fixture(scope="session")
def encoded():
    """Returns the bytes of a file with these pictures as its pages."""

    def encode(first, *rest, format="PNG"):
        file = io.BytesIO()
        others = [page.copy() for page in rest]  # Saving leaves its settings in a picture.
        first.copy().save(file, format, save_all=bool(others), append_images=others)
        return file.getvalue()

    return encode


@pytest.fixture(scope="session")
def written():
    """Returns a picture of some lines of text."""

    def write(*lines):
        picture = Image.new("RGB", (420, 30 + 44 * len(lines)), "white")
        for index, line in enumerate(lines):
            font = ImageFont.load_default(26)
            ImageDraw.Draw(picture).text((20, 20 + 44 * index), line, "black", font)
        return picture

    return write


@pytest.fixture(scope="session")
def inputs_of():
    """Returns a request of the Open Inference Protocol, with these arrays as JSON."""
    names = {"f": "FP", "i": "INT", "u": "UINT"}

    def describe(name, array):
        array = np.asarray(array)
        kind = array.dtype.kind
        datatype = "BOOL" if kind == "b" else f"{names[kind]}{8 * array.itemsize}"
        return {
            "name": name,
            "shape": array.shape,
            "datatype": datatype,
            "data": array.reshape(-1).tolist(),
        }

    return lambda **arrays: {"inputs": [describe(*item) for item in arrays.items()]}

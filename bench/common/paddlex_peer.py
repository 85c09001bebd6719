"""Runs `paddlex --serve` on the zoo's real Paddle, with its PP-OCRv4 and no orientation models."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.common.folders import ROOT, ZOO

NAME = "paddlex --serve, fp32"
# Paddle's packages come last, so that they replace none of PaddleX's.
LAUNCHER = """
import sys
sys.path.append(sys.argv.pop(1))
from paddlex.__main__ import console_entry
console_entry()
"""


def write_pipeline(scratch: Path) -> Path:
    """The settings are those of PaddleX's own OCR.yaml."""
    sys.path.append(str(ROOT / "tests/clients"))
    from read_page import paddlex_folders

    detector, recogniser = paddlex_folders(ZOO, scratch)
    detection = {"module_name": "text_detection", "model_name": "PP-OCRv4_mobile_det"}
    recognition = {"module_name": "text_recognition", "model_name": "PP-OCRv4_mobile_rec"}
    sides = {"limit_side_len": 64, "limit_type": "min", "max_side_limit": 4000}
    boxes = {"thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5}
    pipeline = {
        "pipeline_name": "OCR",
        "text_type": "general",
        "use_doc_preprocessor": False,
        "use_textline_orientation": False,
        "SubModules": {
            "TextDetection": {**detection, "model_dir": detector, **sides, **boxes},
            "TextRecognition": {**recognition, "model_dir": recogniser, "batch_size": 6},
        },
    }
    (scratch / "OCR.yaml").write_text(json.dumps(pipeline))
    return scratch / "OCR.yaml"


@contextlib.contextmanager
def serving(scratch: Path, threads: int) -> Iterator[int]:
    """Yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    paddle = next(ZOO.glob(".paddle3/lib/python*/site-packages"))
    command = [sys.executable, "-c", LAUNCHER, str(paddle), "--serve", "--device", "cpu"]
    command += [f"--pipeline={write_pipeline(scratch)}", "--host=127.0.0.1", f"--port={port}"]
    env = os.environ | {
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True",
        "PADDLE_PDX_CACHE_HOME": str(scratch),
        "PADDLE_PDX_CPU_NUM_THREADS": str(threads),
    }
    log = scratch / "paddlex.log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=env) as child,
    ):
        try:
            while "Uvicorn running" not in log.read_text():
                if child.poll() is not None:
                    sys.exit(f"PaddleX has not started:\n{log.read_text()}")
                time.sleep(0.1)
            yield port
        finally:
            child.kill()

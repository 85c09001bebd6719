"""Reads files with another OCR pipeline, for `bench pages`, and prints as bench/native/ocr_pages.

Its arguments are the peer, the threads and the files. Both peers use the zoo's PP-OCRv4, without
orientation models.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.common.folders import ROOT, ZOO

Reader = Callable[[str], list[str]]


def rapidocr(threads: int, scratch: Path) -> Reader:
    sys.path += map(str, ZOO.glob(".paddle3/lib/python*/site-packages"))
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino
    from rapidocr import EngineType, ModelType, OCRVersion, RapidOCR

    # RapidOCR has no setting for the precision, and OpenVINO's default is bf16 on recent CPUs.
    plain = openvino.Core.compile_model

    def compile_in_fp32(core: Any, model: Any, *_: object, **__: object) -> Any:
        hints = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        return plain(core, model, "CPU", hints)

    openvino.Core.compile_model = compile_in_fp32
    settings: dict[str, object] = {
        "Global.log_level": "error",
        "Global.use_cls": False,
        "Rec.rec_keys_path": str(ZOO / "ppocr-v4-rec/ppocr_keys_v1.txt"),
    }
    for stage, model in ("Det", "v4-det"), ("Cls", "v2-0-cls"), ("Rec", "v4-rec"):
        settings |= {
            f"{stage}.model_path": str(ZOO / f"ppocr-{model}/inference.pdmodel"),
            f"{stage}.engine_type": EngineType.OPENVINO,
            f"{stage}.model_type": ModelType.MOBILE,
            f"{stage}.ocr_version": OCRVersion.PPOCRV4,
        }
    client = RapidOCR(params=settings)
    return lambda file: list(client(file).txts or ())


def paddleocr(threads: int, scratch: Path) -> Reader:
    """PaddleOCR's pipeline, with Skiff in fp32 as its engine."""
    import skiff.as_paddle  # noqa: F401

    sys.path.append(str(ROOT / "tests/clients"))
    import read_page

    reader: Reader = read_page.paddleocr(ZOO, scratch, threads, box_threshold=None)
    return reader


def main(peer: str, threads: str, *files: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        read = {"rapidocr": rapidocr, "paddleocr": paddleocr}[peer](int(threads), Path(scratch))
        start = time.perf_counter()
        pages = [read(file) for file in files]
        ms = (time.perf_counter() - start) * 1e3 / len(files)
    print(ms, 0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    print(*("".join(f"{line}\n" for line in page) + "\f" for page in pages), sep="", end="")


if __name__ == "__main__":
    main(*sys.argv[1:])

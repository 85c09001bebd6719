"""A client built on PaddleX's own types for requests and answers gets what the library gives."""

import base64
import io
from pathlib import Path

import requests
from paddlex.inference.serving.infra.models import AIStudioNoResultResponse, AIStudioResultResponse
from paddlex.inference.serving.schemas.ocr import INFER_ENDPOINT, InferRequest, InferResult
from PIL import Image

import skiff
from bench.common.http_load import serving

page = Image.open("page.png")
page.save("pages.pdf", save_all=True, append_images=[page], resolution=144)
library = skiff.Ocr("det", "rec")

with serving("--det=det", "--rec=rec") as server:
    address = f"http://127.0.0.1:{server.port}"

    def ask(**fields):
        return requests.post(address + INFER_ENDPOINT, json=InferRequest(**fields).model_dump())

    assert AIStudioNoResultResponse(**requests.get(f"{address}/health").json()).errorCode == 0
    for name, file_type, kind in ("page.png", 1, "image"), ("pages.pdf", 0, "pdf"):
        answer = ask(file=base64.b64encode(Path(name).read_bytes()).decode(), fileType=file_type)
        result = AIStudioResultResponse[InferResult].model_validate(answer.json()).result
        assert result.dataInfo.type == kind
        for theirs, ours in zip(result.ocrResults, library.pages(name), strict=True):
            assert len(ours.result.lines) == 3
            assert theirs.prunedResult["rec_texts"] == [line.text for line in ours.result.lines]
            assert theirs.prunedResult["rec_scores"] == [line.score for line in ours.result.lines]
            Image.open(io.BytesIO(base64.b64decode(theirs.ocrImage))).load()
    assert AIStudioNoResultResponse(**ask(file="page.png", fileType=1).json()).errorCode == 422
print("passed")

"""`POST /ocr`, with the request and the answer of PaddleX's serving."""

import binascii
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import pybase64
from fastapi import FastAPI, Request, Response

from .._tasks import Image, OcrTuning, Pipeline
from .admission import Admission, Job
from .bodies import decode_json
from .catalog import Catalog
from .documents import Order, Pixels, each_page
from .openapi import json_of, operation
from .paddlex_result import MAX_SIDE, PageResult, limit_of, page_result
from .pdf_pool import may_be_pdf
from .refusal import PADDLEX_PATH, PaddlexStatus, Refusal, json_response, new_log_id

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class OcrRequest(msgspec.Struct, rename="camel"):
    file: Annotated[str, msgspec.Meta(description="The bytes of an image or a PDF, in Base64.")]
    file_type: Literal[0, 1] | None = None  # The contents tell the type, whatever this says.
    use_doc_orientation_classify: bool | None = None
    use_doc_unwarping: bool | None = None
    use_textline_orientation: bool | None = None
    text_det_limit_side_len: Annotated[int, msgspec.Meta(ge=1)] | None = None
    text_det_limit_type: Literal["min", "max", "resize_long"] | None = None
    text_det_thresh: Probability | None = None
    text_det_box_thresh: Probability | None = None
    text_det_unclip_ratio: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None
    text_rec_score_thresh: Probability | None = None
    return_word_box: bool | None = None
    visualize: bool | None = None
    log_id: str | None = None


class OcrResults(msgspec.Struct, rename="camel"):
    ocr_results: list[PageResult]
    data_info: dict[str, Any]


class OcrResponse(PaddlexStatus):
    result: OcrResults


_decoder = msgspec.json.Decoder(OcrRequest)


def add_paddlex_route(app: FastAPI, catalog: Catalog, admission: Admission) -> None:
    @app.post(
        PADDLEX_PATH,
        **operation(json_of(OcrResponse), json_of(OcrRequest), PaddlexStatus, invalid=422),
    )
    async def read_text_as_paddlex(request: Request) -> Response:
        reader = catalog.ocr_reader()

        async def handle(job: Job) -> Response:
            is_pdf = False

            def parse(body: bytes) -> Order:
                nonlocal is_pdf
                asked = decode_json(_decoder, body)
                job.log_id = asked.log_id
                file = _file_of(asked.file)
                is_pdf = may_be_pdf(file)
                visualize = catalog.visualize if asked.visualize is None else asked.visualize
                return Order(file, partial(read, _tuned(reader.pipeline._native, asked), visualize))

            def read(ocr: Pipeline, visualize: bool, _number: int, pixels: Pixels) -> Any:
                text = ocr.run(Image.from_array(pixels, False, False), job.stop, 0)
                result = page_result(pixels, text, ocr.tuning, visualize)
                size = {"width": pixels.shape[1], "height": pixels.shape[0]}
                return msgspec.Raw(msgspec.json.encode(result)), size

            pages, sizes = map(list, zip(*await each_page(job, reader, parse), strict=True))
            info = sizes[0] | {"type": "image"}
            if is_pdf or len(pages) > 1:
                info = {"numPages": len(pages), "pages": sizes, "type": "pdf" if is_pdf else "tiff"}
            log_id = job.log_id or new_log_id()
            return json_response(OcrResponse(log_id, 0, "Success", OcrResults(pages, info)))

        return await admission.handle(request, reader.workers, handle)


def _file_of(text: str) -> bytes:
    try:
        try:
            return pybase64.b64decode(text, validate=True)
        except binascii.Error:  # Some encoders break their lines.
            return pybase64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        message = "'file' must be a file's bytes in Base64: the server opens no address or path"
        raise Refusal(400, message) from None


def _tuned(ocr: Pipeline, asked: OcrRequest) -> Pipeline:
    if asked.use_doc_unwarping:
        raise Refusal(400, "useDocUnwarping is not supported")
    changes = OcrTuning()
    changes.pixel_threshold = asked.text_det_thresh
    changes.box_threshold = asked.text_det_box_thresh
    changes.unclip_ratio = asked.text_det_unclip_ratio
    changes.min_score = asked.text_rec_score_thresh
    changes.words = asked.return_word_box
    changes.line_orientation = asked.use_textline_orientation
    changes.page_orientation = asked.use_doc_orientation_classify
    if asked.text_det_limit_side_len or asked.text_det_limit_type:
        kind, side = limit_of(ocr.tuning)
        kind = asked.text_det_limit_type or kind
        side = min(asked.text_det_limit_side_len or side, MAX_SIDE)
        changes.min_side = {"min": side, "max": 1, "resize_long": MAX_SIDE}[kind]
        changes.max_side = MAX_SIDE if kind == "min" else side
    return ocr.tuned(changes)

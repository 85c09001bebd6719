"""A page's text, in the form that PaddleX gives it."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from .. import OcrResult, draw
from .._results import Quad
from .._tasks import OcrTuning
from .documents import Pixels, picture_text

MAX_SIDE = 4000  # No request makes the detector's image larger, here or in PaddleX.


class PageResult(msgspec.Struct, rename="camel", omit_defaults=True):
    pruned_result: dict[str, Any]
    ocr_image: str | None = None
    doc_preprocessing_image: str | None = None
    input_image: str | None = None


def limit_of(tuning: OcrTuning) -> tuple[str, int]:
    """Returns PaddleX's `limit_type` and `limit_side_len`."""
    if tuning.max_side >= MAX_SIDE:
        return "min", tuning.min_side
    return "resize_long" if tuning.min_side >= MAX_SIDE else "max", tuning.max_side


def page_result(
    pixels: Pixels, result: OcrResult, tuning: OcrTuning, visualize: bool
) -> PageResult:
    page = PageResult(_pruned(pixels, result, tuning))
    if visualize:
        turns = result.rotation // 90
        page.input_image = picture_text(pixels)
        page.ocr_image = picture_text(np.rot90(draw(pixels, result), turns))
        if tuning.page_orientation:
            upright = picture_text(np.rot90(pixels, turns)) if turns else page.input_image
            page.doc_preprocessing_image = upright
    return page


def _pruned(pixels: Pixels, result: OcrResult, tuning: OcrTuning) -> dict[str, Any]:
    def upright(quads: list[Quad]) -> NDArray[np.int32]:
        """PaddleX turns a page upright first, and gives whole pixels of that picture."""
        flat = [value for quad in quads for point in quad for value in point]
        points = np.array(flat, np.float32).reshape(-1, 4, 2)
        height, width = pixels.shape[:2]
        for _ in range(result.rotation // 90):
            points = np.stack([points[..., 1], width - points[..., 0]], axis=-1)
            height, width = width, height
        return np.rint(points).astype(np.int32)

    lines = result.lines
    quads = upright([line.box for line in lines])
    top_edges = quads[:, 1] - quads[:, 0]
    angles = np.full(len(lines), -1)
    if tuning.line_orientation:
        angles = (top_edges.sum(axis=1) < 0).astype(int)  # The text runs leftward, or upward.
    # PaddleX starts a box at its top left corner on the page, whichever way the text runs.
    first = np.rint(np.arctan2(top_edges[:, 1], top_edges[:, 0]) / (np.pi / 2)).astype(int)
    polygons = quads[np.arange(len(lines))[:, None], (np.arange(4) - first[:, None]) % 4].tolist()
    limit_type, limit = limit_of(tuning)
    pruned = {
        "model_settings": {
            "use_doc_preprocessor": tuning.page_orientation,
            "use_textline_orientation": tuning.line_orientation,
        },
        "dt_polys": polygons,
        "text_det_params": {
            "limit_side_len": limit,
            "limit_type": limit_type,
            "thresh": round(tuning.pixel_threshold, 6),
            "max_side_limit": MAX_SIDE,
            "box_thresh": round(tuning.box_threshold, 6),
            "unclip_ratio": round(tuning.unclip_ratio, 6),
        },
        "text_type": "general",
        "textline_orientation_angles": angles.tolist(),
        "text_rec_score_thresh": round(tuning.min_score, 6),
        "return_word_box": tuning.words,
        "rec_texts": [line.text for line in lines],
        "rec_scores": [line.score for line in lines],
        "rec_polys": polygons,
        "rec_boxes": _bounds(quads),
    }
    if tuning.page_orientation:
        settings = {"use_doc_orientation_classify": True, "use_doc_unwarping": False}
        pruned["doc_preprocessor_res"] = {"model_settings": settings, "angle": result.rotation}
    if tuning.words:
        pruned["text_word"] = [[word.text for word in line.words] for line in lines]
        pruned["text_word_boxes"] = [
            _bounds(upright([word.box for word in line.words])) for line in lines
        ]
    return pruned


def _bounds(quads: NDArray[np.int32]) -> Any:
    return np.concatenate([quads.min(axis=1), quads.max(axis=1)], axis=1).tolist()

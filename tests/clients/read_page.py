"""Print, as JSON, the lines that an OCR client reads. It knows nothing of Skiff.

Usage: python read_page.py rapidocr|paddleocr ZOO PAGE
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import yaml


def rapidocr(zoo, scratch, threads):
    from rapidocr_paddle import RapidOCR

    client = RapidOCR(**({"cpu_math_library_num_threads": threads} if threads else {}))
    return lambda page: [line[1] for line in client(page)[0]]


def paddlex_folder(source, scratch, name, transforms, postprocess):
    """The zoo has a model's files, and PaddleX also wants their description."""
    folder = scratch / name
    folder.mkdir()
    for file in "inference.pdmodel", "inference.pdiparams":
        (folder / file).symlink_to((source / file).resolve())
    description = {
        "Global": {"model_name": name},
        "PreProcess": {"transform_ops": transforms},
        "PostProcess": postprocess,
    }
    (folder / "inference.yml").write_text(yaml.safe_dump(description))
    return str(folder)


def paddlex_folders(zoo, scratch):
    normalise = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    normalise |= {"scale": "1./255.", "order": "hwc"}
    detector = paddlex_folder(
        zoo / "ppocr-v4-det",
        scratch,
        "PP-OCRv4_mobile_det",
        [
            {"DetResizeForTest": {"resize_long": 960}},
            {"NormalizeImage": normalise},
            {"ToCHWImage": None},
        ],
        {"name": "DBPostProcess"},
    )
    keys = (zoo / "ppocr-v4-rec/ppocr_keys_v1.txt").read_text("utf-8").splitlines()
    recogniser = paddlex_folder(
        zoo / "ppocr-v4-rec",
        scratch,
        "PP-OCRv4_mobile_rec",
        [{"RecResizeImg": {"image_shape": [3, 48, 320]}}],
        {"name": "CTCLabelDecode", "character_dict": keys},
    )
    return detector, recogniser


def paddleocr(zoo, scratch, threads, box_threshold=0.4):
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"
    os.environ["PADDLE_PDX_CACHE_HOME"] = str(scratch)
    from paddleocr import PaddleOCR

    detector, recogniser = paddlex_folders(zoo, scratch)
    client = PaddleOCR(
        text_detection_model_name="PP-OCRv4_mobile_det",
        text_detection_model_dir=detector,
        text_det_box_thresh=box_threshold,
        text_recognition_model_name="PP-OCRv4_mobile_rec",
        text_recognition_model_dir=recogniser,
        use_doc_orientation_classify=False,
        use_doc_unwarping=False,
        use_textline_orientation=False,
        **({"cpu_threads": threads} if threads else {}),
    )
    return lambda page: client.predict(page)[0]["rec_texts"]


CLIENTS = {"rapidocr": rapidocr, "paddleocr": paddleocr}

if __name__ == "__main__":
    name, zoo, page = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(CLIENTS[name](Path(zoo), Path(scratch), None)(page)))

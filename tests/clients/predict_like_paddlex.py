"""Runs a model of the zoo under PaddleX and as a skiff.Task, and prints both answers as JSON.

Usage: python predict_like_paddlex.py CASE ZOO PICTURE...
"""

import json
import os
import sys
from pathlib import Path

import cv2
import yaml

import skiff

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def classifier(resize, *crop, step="Topk", **settings):
    steps = [{"ResizeImage": resize}, *crop, {"NormalizeImage": IMAGENET}, {"ToCHWImage": None}]
    settings["label_list"] = [f"class {i}" for i in range(1000)]
    return {"PreProcess": {"transform_ops": steps}, "PostProcess": {step: settings}}


def detector(threshold, *steps):
    labels = [f"class {i}" for i in range(80)]
    steps = [*steps, {"type": "Permute"}]
    return {"Preprocess": steps, "label_list": labels, "draw_threshold": threshold}


def segmenter(*resize):
    return {"Deploy": {"transforms": [*resize, {"type": "Normalize"}]}}


CROP = {"CropImage": {"size": 224}}
PILLOW = {"backend": "pil", "interpolation": "bicubic"}
SQUARE = {"type": "Resize", "target_size": [640, 640], "keep_ratio": False, "interp": 2}
SCALE = {"type": "NormalizeImage", "mean": [0.0] * 3, "std": [1.0] * 3, "norm_type": "none"}
FACES = {"mean": [123, 117, 104], "std": [127.5] * 3, "is_scale": False}

# For each case: the model in the zoo, a name by which PaddleX knows its kind, and its file.
CASES = {
    "resnet": ("resnet50", "ResNet50", classifier({"resize_short": 256}, CROP, topk=5)),
    "pillow": ("levit-128s", "ResNet50", classifier({"resize_short": 256} | PILLOW, CROP, topk=5)),
    "multi-label": (
        "resnet50-logits",
        "ResNet50_ML",
        classifier({"size": 224}, step="MultiLabelThreshOutput", threshold=0.5),
    ),
    "ppyoloe": (
        "ppyoloe-s",
        "PP-YOLOE_plus-S",
        detector(0.0, SQUARE, {"type": "NormalizeImage"} | IMAGENET),
    ),
    "rtdetr": ("rtdetr-r18-pir", "RT-DETR-R18", detector(0.0, SQUARE, SCALE)),
    "faces": ("blazeface", "BlazeFace", detector(0.1, {"type": "NormalizeImage"} | FACES)),
    "bisenet": ("bisenetv2", "PP-LiteSeg-T", segmenter()),
    "resized": (
        "bisenetv2",
        "PP-LiteSeg-T",
        segmenter({"type": "Resize", "target_size": [512, 256]}),
    ),
}


def write_folder(source, name, config, folder):
    folder.mkdir()
    for file in source.iterdir():
        if file.suffix in (".pdmodel", ".pdiparams", ".json"):
            (folder / f"inference{file.suffix}").symlink_to(file.resolve())
    (folder / "inference.yml").write_text(yaml.safe_dump({"Global": {"model_name": name}} | config))


def load_paddlex(name, folder, **options):
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"
    import paddlex

    # The zoo's segmenter gives int64, which newer OpenCVs refuse. PaddleX's own models give int32.
    resize = cv2.resize
    cv2.resize = lambda x, *a, **k: resize(x.astype("i4") if x.dtype == "i8" else x, *a, **k)
    return paddlex.create_model(name, str(folder), device="cpu", **options)


def answers(theirs, ours):
    """Labels are [name, score], and boxes have their sides too. Masks are compared here."""
    if ours.kind == "segmenter":
        return {"same": float((theirs["pred"][0] == ours.mask).mean()), "classes": len(ours.labels)}
    if ours.kind == "classifier":
        return {
            "theirs": list(zip(theirs["label_names"], map(float, theirs["scores"]), strict=True)),
            "ours": [[label.name, label.score] for label in ours.labels],
        }
    return {
        "theirs": [[b["label"], b["score"], *map(float, b["coordinate"])] for b in theirs["boxes"]],
        "ours": [
            [b.label.name, b.label.score, b.left, b.top, b.right, b.bottom] for b in ours.boxes
        ],
    }


if __name__ == "__main__":
    case, zoo, *pictures = sys.argv[1:]
    source, name, config = CASES[case]
    write_folder(Path(zoo, source), name, config, Path(case))
    client, task = load_paddlex(name, case), skiff.Task(case)
    print(json.dumps([answers(next(client.predict(file)), task(file)) for file in pictures]))

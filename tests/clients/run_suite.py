"""Print, as JSON, what one of Paddle's suites makes of a request. It knows nothing of Skiff.

Usage: python run_suite.py SUITE ZOO IMAGES     It writes into the current folder.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

SENTENCES = ["第十四届全运会在西安举办", "三亚是一个美丽的城市"]
CHARACTERS = sorted(set("".join(SENTENCES) + "时间地点"))


def task_folder(model, suffix):
    """Lays a model out as Taskflow leaves it once it has exported an (empty) checkpoint."""
    folder = Path("task")
    (folder / "static").mkdir(parents=True)
    for name in f"inference{suffix}", "inference.pdiparams":
        (folder / "static" / name).symlink_to(model / name)
    (folder / "model_state.pdparams").touch()
    (folder / ".cache_info").write_text(hashlib.md5(b"").hexdigest() + suffix)
    return folder


def write_lines(file, lines):
    file.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def prefer_pdmodel():
    """Otherwise Paddle 3, and a client on it, look only for a JSON program."""
    os.environ.update(FLAGS_enable_pir_api="0")


def paddleocr(zoo, images):
    from paddleocr import PaddleOCR

    client = PaddleOCR(
        det_model_dir=str(zoo / "ppocr-v4-det"),
        rec_model_dir=str(zoo / "ppocr-v4-rec"),
        cls_model_dir=str(zoo / "ppocr-v2-0-cls"),
        use_angle_cls=True,
        det_db_box_thresh=0.4,
        show_log=False,
    )
    [lines] = client.ocr(str(images / "page.png"))
    return {
        "labels": [[box, text] for box, (text, _) in lines],
        "scores": [score for _, (_, score) in lines],
    }


def paddleclas(zoo, images):
    prefer_pdmodel()
    from paddleclas import PaddleClas

    client = PaddleClas(inference_model_dir=str(zoo / "resnet50"), use_gpu=False)
    [[best]] = client.predict(str(images / "chelsea.png"))
    return {"labels": best["class_ids"], "scores": best["scores"]}


def taskflow(task, folder, **options):
    from paddlenlp import Taskflow
    from paddlenlp.taskflow import utils

    utils.DOWNLOAD_CHECK = True  # Otherwise it reports each use to its makers.
    return Taskflow(task, task_path=str(folder), **options)(SENTENCES)


def lac(zoo, images):
    prefer_pdmodel()
    # The zoo has no vocabularies, so these are made up.
    folder = task_folder(zoo / "lac-paddlenlp", ".pdmodel")
    write_lines(folder / "word.dic", ["OOV", *CHARACTERS])
    write_lines(folder / "tag.dic", [f"t{i // 2}-{'BI'[i % 2]}" for i in range(59)])
    write_lines(folder / "q2b.dic", [])
    results = taskflow("lexical_analysis", folder, batch_size=2)
    return {"labels": [[result["segs"], result["tags"]] for result in results], "scores": []}


def uie(zoo, images):
    from paddlenlp.taskflow import information_extraction

    # Taskflow lets the first span decide whether the task is to classify, and takes it from a set
    # whose order depends on the last bit of the scores.
    get_span = information_extraction.get_span
    information_extraction.get_span = lambda *args, **named: sorted(get_span(*args, **named))[::-1]
    folder = task_folder(zoo / "uie-base-pir", ".json")
    write_lines(folder / "vocab.txt", ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *CHARACTERS])
    (folder / "config.json").write_text('{"architectures": ["UIE"], "model_type": "ernie"}')
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "ErnieTokenizer"}')
    (folder / "special_tokens_map.json").write_text("{}")
    options = {"schema": ["时间", "地点"], "max_seq_len": 32}
    results = taskflow("information_extraction", folder, position_prob=0.2, **options)
    spans = sorted(
        ([row, kind, span.get("start", -1), span.get("end", -1)], float(span["probability"]))
        for row, result in enumerate(results)
        for kind, found in result.items()
        for span in found
    )
    return {"labels": [place for place, _ in spans], "scores": [score for _, score in spans]}


if __name__ == "__main__":
    suite, zoo, images = sys.argv[1:]
    result = globals()[suite](Path(zoo), Path(images))
    engine = sys.modules["paddle.inference"].get_version()
    print(json.dumps(result | {"on_skiff": "skiff" in engine.lower()}))

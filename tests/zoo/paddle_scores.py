"""Saves the scores from which Paddle picks a segmentation model's labels, for each case.

Usage: python paddle_scores.py MODEL FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import paddle


def main(model, folder):
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    [file] = model.glob("*.pdmodel")
    program, [name], _ = paddle.static.load_inference_model(str(file.with_suffix("")), executor)
    [choice] = (op for op in program.global_block().ops if op.type == "arg_max")
    [fetch] = (op for op in program.global_block().ops if op.type == "fetch")
    fetch.desc.set_input("X", choice.input("X"))
    for case in model.glob("cases/*"):
        feed = {name: np.load(case / f"in/{name}.npy")}
        [scores] = executor.run(program, feed, choice.input("X"))
        np.save(folder / f"{case.name}.npy", np.moveaxis(scores, choice.attr("axis"), -1))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Prints resident megabytes before and after, in a process that has done nothing else.

Usage: python memory_use.py requests ZOO COUNT
       python memory_use.py predictors|clones MODEL SHAPE
"""

import os
import sys
from pathlib import Path

import numpy as np

from skiff import inference


def report():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    print(pages * os.sysconf("SC_PAGESIZE") / 2**20)


def create(folder):
    config = inference.Config(str(folder))
    config.set_cpu_math_library_num_threads(2)
    return inference.create_predictor(config)


def predict(predictor, x):
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def requests(zoo, count):
    """From after the largest shapes to after the last of the random ones."""
    random = np.random.default_rng(0)
    pixels = random.random(3 * 640 * 640, np.float32)
    detector, recognizer = create(f"{zoo}/ppocr-v4-det"), create(f"{zoo}/ppocr-v4-rec")

    def read(page, lines):
        for predictor, shape in (detector, page), (recognizer, lines):
            predict(predictor, pixels[: np.prod(shape)].reshape(shape))

    read((1, 3, 640, 640), (4, 3, 48, 480))
    report()
    for _ in range(int(count) // 2):
        page = (1, 3, *32 * random.integers(1, 21, 2))
        read(page, (random.integers(1, 5), 3, 48, random.integers(16, 481)))
    report()


def predictors(model, shape):
    x = np.ones(list(map(int, shape.split("x"))), np.float32)
    report()
    for _ in range(200):
        predict(create(model), x)
    report()


def clones(model, shape):
    x = np.ones(list(map(int, shape.split("x"))), np.float32)
    everyone = [create(model)]
    predict(everyone[0], x)
    report()
    for _ in range(16):
        everyone.append(everyone[0].clone())
        predict(everyone[-1], x)
    report()


if __name__ == "__main__":
    {f.__name__: f for f in (requests, predictors, clones)}[sys.argv[1]](*sys.argv[2:])

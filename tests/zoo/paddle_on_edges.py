"""Saves Paddle's answers for a batch of 0 and for sides of 1 pixel, where it has any.

Usage: python paddle_on_edges.py FOLDER MODEL...
"""

import multiprocessing
import sys
from pathlib import Path

import numpy as np
from paddle import inference

SIDE = 64
EDGES = {
    "no_batch": np.s_[:0, :, :SIDE, :SIDE],
    "one_row": np.s_[:1, :, :1, :SIDE],
    "one_column": np.s_[:1, :, :SIDE, :1],
    "one_pixel": np.s_[:1, :, :1, :1],
}


def answer(predictor, case):
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(np.load(case / f"in/{name}.npy"))
    predictor.run()
    results = [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]
    (case / "out").mkdir()
    for position, result in enumerate(results):
        np.save(case / f"out/{position}.npy", result)


def main(folder, *models):
    for model in map(Path, models):
        [weights] = model.glob("*.pdiparams")
        [program] = (p for p in map(weights.with_suffix, [".pdmodel", ".json"]) if p.exists())
        config = inference.Config(str(program), str(weights))
        config.disable_glog_info()
        config.switch_ir_optim(False)
        config.disable_mkldnn()
        predictor = inference.create_predictor(config)
        for name, cut in EDGES.items():
            case = Path(folder, model.name, name)
            (case / "in").mkdir(parents=True)
            for file in model.glob("cases/0/in/*.npy"):
                x = np.load(file)
                np.save(
                    case / "in" / file.name, np.ascontiguousarray(x[cut if x.ndim == 4 else cut[0]])
                )
            # Paddle may die of it.
            child = multiprocessing.get_context("fork").Process(
                target=answer, args=(predictor, case)
            )
            child.start()
            child.join()


if __name__ == "__main__":
    main(*sys.argv[1:])

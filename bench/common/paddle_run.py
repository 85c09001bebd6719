"""Runs a model in the real Paddle's predictor: paddle_run.py PROGRAM INPUT.npy OUTPUT.npy"""

import sys
from pathlib import Path

import numpy as np


def main(program: Path, request: Path, result: Path) -> None:
    from paddle.inference import Config, create_predictor

    config = Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_glog_info()
    predictor = create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(np.load(request))
    predictor.run()
    np.save(result, predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

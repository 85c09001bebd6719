"""Quantises a Paddle model for OpenVINO with NNCF's defaults, for `bench int8`.

Its arguments are the program, a folder of samples as */in/<input name>.npy, and the .xml to write.
"""

import sys
from pathlib import Path

from bench.common.folders import read_inputs


def main(program: str, samples: str, target: str) -> None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # No usage reports.
    sys.modules["torch"] = None  # type: ignore[assignment]  # NNCF would import it for nothing.
    import nncf
    import openvino

    model = openvino.Core().read_model(program)
    folders = sorted(Path(samples).glob("*/in"))
    quantised = nncf.quantize(model, nncf.Dataset(folders, read_inputs), subset_size=len(folders))
    openvino.save_model(quantised, target, compress_to_fp16=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Skiff's benchmarks. Each subcommand answers one question, and has a --help of its own."""

import argparse
import importlib
import sys
from pathlib import Path

from bench.common import results
from bench.common.folders import ROOT

QUESTIONS = {
    "cpu": "Is Skiff faster than Paddle, ONNX Runtime and OpenVINO on the CPU?",
    "int8": "Is Skiff's int8 faster than OpenVINO's, and than its own fp32?",
    "builds": "Is this build of Skiff faster than another?",
    "pair": "Is one model faster than another, such as its quantised form?",
    "int8-accuracy": "What does `skiff quantize` cost in accuracy?",
    "lite": "Is Skiff faster than Paddle-Lite on the same .nb file?",
    "gpu": "Is Skiff faster than PyTorch with cuDNN?",
    "gpu-int8": "Is a quantised model faster than its float twin on CUDA?",
    "latency": "How long does a request take on a device?",
    "new-shapes": "What does a shape that it has never seen cost a CUDA session?",
    "streams": "How does a GPU's throughput grow with the number of streams?",
    "tokens": "How long does a decoder take for a token, on CUDA and on the CPU?",
    "fit-tiling": "What do the tiles of the CUDA GEMM cost?",
    "scaling": "How does speed grow with the number of cores?",
    "contention": "What do too many threads, and denormal inputs, cost?",
    "growth": "How do time and memory grow with the size of a model or an input?",
    "interfaces": "What does each API add to a request?",
    "ocr": "How much engine time do RapidOCR and PaddleOCR save on Skiff?",
    "pages": "How fast and how well does Skiff read pages, beside other OCR pipelines?",
    "gemm": "How fast is each GEMM format on this CPU?",
    "serve": "Is OCR over HTTP as fast as in a process, and does it bear overload?",
    "neon": "How close are the ARM GEMM loops to a simulated core's peak?",
    "export-vision": "Export more models to race, from paddle.vision.",
    "export-resnet": "Export ResNet-50 with trained weights, for int8.",
    "report": "Write the summaries and charts of the docs from bench/results.",
}


def main() -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    subparsers = parser.add_subparsers(dest="name", required=True, metavar="SUBCOMMAND")
    for name, question in QUESTIONS.items():
        # A module imports Skiff and the peers only when it runs, so that any one may be missing.
        command = importlib.import_module(f"bench.commands.{name.replace('-', '_')}")
        options = subparsers.add_parser(
            name, help=question, description=command.__doc__, formatter_class=layout
        )
        command.add_arguments(options)
        options.set_defaults(run=command.run)
        if name not in ("export-vision", "export-resnet", "report"):
            options.add_argument(
                "--build", type=Path, default=ROOT / "build", help="the build folder to measure"
            )
            options.add_argument("--save", metavar="NAME", help="write bench/results/NAME.md")
    args = parser.parse_args()
    if "build" not in args:
        args.run(args)
        return
    args.build = args.build.resolve()
    sys.path.insert(0, str(args.build / "python"))
    circumstances = results.circumstances(args.build, sys.argv[1:])
    measured = args.run(args)
    measured.facts = circumstances | measured.facts
    print(measured.markdown(), end="")
    if args.save:
        (results.FOLDER / f"{args.save}.md").write_text(measured.markdown())


if __name__ == "__main__":
    main()

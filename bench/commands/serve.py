"""Times OCR through `skiff serve`, beside `skiff ocr`, a library call and `paddlex --serve`.

The clients run on the same cores as the server. With --overload, it instead sends three times what
the server can take, a tenth of it malformed, and then SIGTERM.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from bench.common import overload, paddlex_peer, results, timing
from bench.common.folders import model_folder
from bench.common.http_load import Client, Server, paddlex_post, post, requests_a_second, serving
from bench.common.results import Results, Row

COMMAND = "skiff ocr"
FORMS: dict[str, Callable[[bytes], bytes]] = {
    "/v1/ocr": partial(post, "/v1/ocr"),
    "/ocr": paddlex_post,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, help="images of text")
    parser.add_argument("--det", type=model_folder, default="ppocr-v4-det")
    parser.add_argument("--rec", type=model_folder, default="ppocr-v4-rec")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--threads", type=int, default=len(timing.CORES))
    parser.add_argument("--clients", nargs="+", type=int, default=[16])
    parser.add_argument("--pages", type=int, default=32, help="in each turn")
    parser.add_argument("--alone", type=int, default=40, help="pages for the single client")
    parser.add_argument("--paddlex", action="store_true", help="race it too, with the zoo's models")
    parser.add_argument("--overload", type=float, metavar="SECONDS")
    timing.add_rounds(parser, 3)


def engine_flags(args: argparse.Namespace) -> list[str]:
    names = ("det", "rec", "device", "precision", "threads")
    return [f"--{name}={getattr(args, name)}" for name in names]


def command_rate(args: argparse.Namespace) -> float:
    """Loading and the first page are not timed: a run with only those is subtracted."""

    def seconds(pages: int) -> float:
        command = [args.build / "bin/skiff", "ocr", "--json", *engine_flags(args)]
        files = islice(cycle(args.files), pages)
        return timing.milliseconds(timing.output_of, *command, *files) / 1e3

    return args.pages / (seconds(1 + args.pages) - seconds(1))


def throughput(args: argparse.Namespace, server: Server, files: Sequence[bytes]) -> list[Row]:
    sides: dict[tuple[str, int], Callable[[], float]] = {}

    def add(name: str, port: int, form: str) -> None:
        requests = [FORMS[form](file) for file in files]
        # This warms it up. A device must meet batches of many sizes.
        warming = min(4, args.pages) if args.device == "cpu" else args.pages // 2
        requests_a_second(port, requests, max(args.clients), warming)
        for clients in args.clients:
            sides[name, clients] = partial(requests_a_second, port, requests, clients, args.pages)

    with contextlib.ExitStack() as stack:
        sides[COMMAND, 0] = partial(command_rate, args)
        for form in FORMS:
            add(f"skiff serve, {form}", server.port, form)
        if args.paddlex:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            port = stack.enter_context(paddlex_peer.serving(scratch, args.threads))
            add(paddlex_peer.NAME, port, "/ocr")
        turns = timing.interleave(sides, args.rounds)

    rows = []
    for (name, clients), rates in turns.items():
        row: Row = {"Side": name, "Clients": clients or None}
        row["Pages a second"] = statistics.median(rates)
        others = {"Over skiff ocr": turns[COMMAND, 0]}
        if args.paddlex:
            others["Over PaddleX"] = turns[paddlex_peer.NAME, clients or args.clients[0]]
        for column, other in others.items():
            row[column] = statistics.median(timing.paired_ratios(rates, other))
        rows.append(row)
    return rows


async def waits(args: argparse.Namespace, server: Server, files: Sequence[bytes]) -> list[Row]:
    """One client and the library take turns at each page, from a file's bytes to the answer."""
    import skiff

    ocr = skiff.Ocr(
        args.det, args.rec, device=args.device, precision=args.precision, threads=args.threads
    )
    ms: dict[str, list[float]] = {name: [] for name in ["library", *FORMS]}
    async with Client(server.port) as client:
        for file in files:
            ocr(file)
        for file in islice(cycle(files), args.alone):
            ms["library"].append(timing.milliseconds(ocr, file))
            for form, make in FORMS.items():
                request, start = make(file), time.perf_counter()
                await client.expect_success(request)
                ms[form].append((time.perf_counter() - start) * 1e3)
    return [
        {
            "Call": name,
            "Milliseconds": statistics.median(times),
            "More than the library": statistics.median(
                ours - theirs for ours, theirs in zip(times, ms["library"], strict=True)
            ),
        }
        for name, times in ms.items()
    ]


def texts_in(body: bytes) -> Any:
    answer = json.loads(body)
    if "pages" in answer:
        return [line["text"] for line in answer["pages"][0]["lines"]]
    return answer["logId"], answer["result"]["ocrResults"][0]["prunedResult"]["rec_texts"]


def under_overload(
    args: argparse.Namespace, server: Server, files: Sequence[bytes]
) -> dict[str, list[Row]]:
    requests = [post("/v1/ocr", file) for file in files]
    requests += [paddlex_post(file, logId=str(number)) for number, file in enumerate(files)]

    async def answers_alone() -> list[Any]:
        async with Client(server.port) as client:
            return [texts_in(await client.expect_success(request)) for request in requests]

    def reads(expected: Any, body: bytes) -> bool:
        return bool(texts_in(body) == expected)

    answers = asyncio.run(answers_alone())
    good = [overload.Case(r, partial(reads, a)) for r, a in zip(requests, answers, strict=True)]
    malformed = [make(file) for make in FORMS.values() for file in (files[0][:99], b"text", b"")]
    malformed += [post("/ocr", b'{"file": ' + b" " * 500_000), post("/ocr", b'{"file": "?"}')]
    bad = [overload.Case(request, None) for request in malformed]
    capacity = requests_a_second(server.port, requests, args.clients[0], args.pages)
    report = asyncio.run(overload.overload(server, good, bad, 3 * capacity, args.overload))
    counts = dict(report.outcomes.most_common()) | {f: report.outcomes[f] for f in overload.FAULTS}
    summary: Row = {"Capacity, pages a second": capacity, "Sent a second": 3 * capacity}
    summary |= {"In flight at SIGTERM": report.in_flight_at_signal, "Exit": report.exit_status}
    seconds = [f"{args.overload * (i + 1) / 10:g} s" for i in range(10)]
    return {
        "Load": [summary],
        "Outcomes": [{"Outcome": name, "Requests": count} for name, count in counts.items()],
        "Resident memory, MB": [dict(zip(seconds, report.megabytes, strict=False))],
    }


def run(args: argparse.Namespace) -> Results:
    if args.paddlex and args.device != "cpu":
        sys.exit("PaddleX is raced only on the CPU")
    files = [file.read_bytes() for file in args.files]
    facts: dict[str, str | int] = {"Precision": args.precision, "Threads": args.threads}
    if args.device == "cuda":
        facts["GPU"] = results.gpu_name()
    with serving(*engine_flags(args), env=timing.python_environment(args.build)) as server:
        if args.overload:
            facts["Method"] = "Each answer is compared with the one that its page gets alone."
            return Results("A server under overload", facts, under_overload(args, server, files))
        tables = {}
        if args.pages:
            tables["Many clients"] = throughput(args, server, files)
        if args.alone:
            tables["One client"] = asyncio.run(waits(args, server, files))
    facts["Rounds"] = args.rounds
    facts["Method"] = "Medians, of ratios and differences within a round. No side sends pictures."
    return Results("OCR over HTTP", facts, tables)

"""Run clang-tidy once on each of the given sources that build/ compiles, from the project's root.

A source is skipped if it has passed before with the same flags, configuration and included files.
Headers are checked through the sources that include them.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
BUILD = ROOT / "build"
CLANG = "clang-19"
CLANG_TIDY = "clang-tidy-19"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=True).stdout


def compiler_flags() -> dict[Path, list[str]]:
    """Kernels are compiled for several instruction sets: only the last command of each is kept."""
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"])] = [*words[1 : words.index("-o")], "-w"]
    return flags


@functools.cache
def digest(path: str) -> str:
    return hashlib.sha256((BUILD / path).read_bytes()).hexdigest()


def fingerprint(source: Path, flags: list[str]) -> str:
    rule = output_of(CLANG, *flags, "-M", source)
    included = shlex.split(rule.replace("\\\n", " "))[1:]
    parts = [output_of(CLANG_TIDY, "--version"), output_of(CLANG_TIDY, "--dump-config", source)]
    parts += flags + included + [digest(path) for path in included]
    return hashlib.sha256("\n".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def passes(source: Path, flags: list[str], cache: Path) -> bool:
    try:
        stamp = cache / fingerprint(source, flags)
        if not stamp.exists():
            print(f"clang-tidy {source.relative_to(ROOT)}", flush=True)
            output_of(CLANG_TIDY, "--quiet", source, "--", *flags)
            stamp.touch()
    except subprocess.CalledProcessError as failure:
        print(failure.stdout or failure.stderr, flush=True)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where passes are recorded")
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    flags = compiler_flags()
    sources = [ROOT / f for f in args.files if f.suffix in (".c", ".cc") and ROOT / f in flags]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: passes(source, flags[source], args.cache), sources))
    print(f"clang-tidy: {results.count(False)} of {len(results)} sources have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Finds what would tie the product's C++ files to one system. Usage: portability.py FILE..."""

import re
import sys
from pathlib import Path

PRODUCT = ("cli/", "compat/", "include/", "python/", "src/", "tasks/")
PLATFORM_LAYER = "src/base/os/"

# The standard's C++ headers have no extension. These are the others that any system can have.
PORTABLE_HEADERS = re.compile(
    r"""\w+ | std(arg|bool|def|int|io)\.h
    | (CL|CLI|Eigen|cub|flatbuffers|fmt|hwy|nanobind|openvino|protozero|sanitizer|unsupported|webp
       |yaml-cpp)/.*
    | (cooperative_groups|cuda\w*|immintrin|arm_neon|jerror|jpeglib|libdeflate|simdjson|stb_\w+
       |tiffio)\.h""",
    re.VERBOSE,
)


def fault_in(line: str, file: str) -> str | None:
    header = re.match(r"\s*#\s*include <(.*)>", line)
    if header and not PORTABLE_HEADERS.fullmatch(header[1]):
        return f"<{header[1]}> is a system header: use {PLATFORM_LAYER}, or list it in this check"
    # The command line's manifest makes UTF-8 its code page. A library has its caller's.
    if re.search(r"(\.|->)(generic_)?string\(\)", line) and not file.startswith("cli/"):
        return "path::string() loses characters on Windows: use os::ToText"
    return None


def main() -> None:
    faults = [
        f"{file}:{number}: {fault}"
        for file in sys.argv[1:]
        if file.startswith(PRODUCT) and not file.startswith(PLATFORM_LAYER)
        for number, line in enumerate(Path(file).read_text().splitlines(), 1)
        if (fault := fault_in(line, file))
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()

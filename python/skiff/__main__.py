"""The `skiff` command."""

import os
import sys
from pathlib import Path

from ._command import native_arguments, native_environment
from ._native import Error


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        from .serve import command

        return command.main(sys.argv[2:])
    try:
        arguments = native_arguments(sys.argv[1:])
    except Error as error:
        sys.exit(f"skiff: {error}")
    os.execve(
        Path(__file__).with_name("bin") / "skiff", ["skiff", *arguments], native_environment()
    )


if __name__ == "__main__":
    main()

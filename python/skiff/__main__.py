"""The `skiff` command."""

import sys

from ._command import native_arguments, native_environment
from ._host import PROGRAMS, become
from ._native import Error


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        from .serve import command

        return command.main(sys.argv[2:])
    try:
        arguments = native_arguments(sys.argv[1:])
    except Error as error:
        sys.exit(f"skiff: {error}")
    become(PROGRAMS / "skiff", arguments, native_environment())


if __name__ == "__main__":
    main()

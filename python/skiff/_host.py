"""What differs on Windows: finding the libraries, and handing over to another program."""

import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

PROGRAMS = Path(__file__).with_name("bin")

# A DLL cannot say where its dependencies are, and these lie beside the command line's program.
if sys.platform == "win32" and PROGRAMS.is_dir():
    os.add_dll_directory(str(PROGRAMS))


def become(program: str | Path, arguments: list[str], environment: Mapping[str, str]) -> NoReturn:
    """Runs the program in place of this one."""
    if sys.platform == "win32":
        import subprocess

        # There, exec returns to the shell at once and loses the status. Ctrl-C reaches both.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([program, *arguments], env=environment))
    os.execve(program, (program, *arguments), environment)

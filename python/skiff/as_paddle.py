"""Makes `paddle.inference` and `paddlelite.lite` run on Skiff.

The rest of `paddle` is the real one if that is installed, and a stand-in if not. Import this module
before anything imports paddle, or start an unchanged program with one of

    python -m skiff.as_paddle [PYTHON_OPTION...] SCRIPT [ARGUMENT...]
    python -m skiff.as_paddle [PYTHON_OPTION...] -m MODULE [ARGUMENT...]
    python -m skiff.as_paddle COMMAND [ARGUMENT...]

To opt in every program of this Python environment, and to undo that:

    python -m skiff.as_paddle --install
    python -m skiff.as_paddle --uninstall
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from ._host import become
from .stand_in import finder


def _is_the_systems() -> bool:
    """Tells, as pip does, whether the system's package manager owns this Python."""
    marker = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    return sys.prefix == sys.base_prefix and marker.is_file()


def _switch_environment(on: bool) -> None:
    if on and _is_the_systems():
        sys.exit(
            f"{sys.prefix} is the system's Python: use --install in a virtual environment, or "
            "start each program with python -m skiff.as_paddle"
        )
    # The file only extends the path, so programs that never import paddle do not load Skiff.
    file = Path(sysconfig.get_path("purelib"), "skiff-as-paddle.pth")
    try:
        if on:
            file.write_text(f"import sys; sys.path.insert(0, {finder.FOLDER!a})\n")
        else:
            file.unlink(missing_ok=True)
    except OSError as error:
        sys.exit(f"cannot change {file}: {error.strerror}")
    print(f"paddle.inference is {'now' if on else 'no longer'} Skiff's in {sys.prefix}")


def _is_for_python(argument: str) -> bool:
    """A folder counts only if Python can run it: a checkout is often named like its command."""
    path = Path(argument)
    return argument.startswith("-") or path.is_file() or (path / "__main__.py").is_file()


def _run_program(arguments: list[str]) -> None:
    """Starts a new process, so that the program and its children run just as they would alone."""
    paths = [finder.FOLDER, os.getenv("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if _is_for_python(arguments[0]):
        become(sys.executable, arguments, os.environ)
    # This environment's commands come first, even if it has not been activated.
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    command = shutil.which(arguments[0], path=folders)
    if command is None:
        sys.exit(f"'{arguments[0]}' is neither a script nor a command on PATH")
    become(command, arguments[1:], os.environ)


def _main(arguments: list[str]) -> None:
    if arguments in ([], ["-h"], ["--help"]):
        sys.exit(__doc__)
    if arguments in (["--install"], ["--uninstall"]):
        _switch_environment(arguments == ["--install"])
    else:
        _run_program(arguments)


if __name__ == "__main__":
    _main(sys.argv[1:])
else:
    finder.install()

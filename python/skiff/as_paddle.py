"""Makes `import paddle` give Skiff's stand-in, which has `paddle.inference` and no more.

Import this module before anything imports paddle, or start an unchanged program with

    python -m skiff.as_paddle [PYTHON_OPTION...] SCRIPT [ARGUMENT...]
    python -m skiff.as_paddle [PYTHON_OPTION...] -m MODULE [ARGUMENT...]
"""

import os
import sys
from pathlib import Path

# A real package on the path, unlike an entry in sys.modules, is also seen by importlib's
# find_spec and by the workers that multiprocessing spawns.
_FOLDER = str(Path(__file__).with_name("stand_in"))


def _put_stand_in_first() -> None:
    imported = sys.modules.get("paddle")
    if imported and not str(getattr(imported, "__file__", "")).startswith(_FOLDER):
        raise ImportError("Paddle is already imported: import skiff.as_paddle before it")
    sys.path.insert(0, _FOLDER)


def _run_program(arguments: list[str]) -> None:
    """Starts Python anew, so that the program and its children run just as they would alone."""
    if arguments in ([], ["-h"], ["--help"]):
        sys.exit(__doc__)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_FOLDER, os.getenv("PYTHONPATH")]))
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    _run_program(sys.argv[1:])
else:
    _put_stand_in_first()

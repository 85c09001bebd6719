"""The import hook, which decides whose each module of `paddle` and `paddlelite` is."""

import importlib.util  # PaddleOCR 2.7 counts on Paddle to have imported this.
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

# With this folder on its path, a process opts in by itself. That reaches the programs and the
# multiprocessing workers that a client starts.
FOLDER = str(Path(__file__).with_name("path"))

_PACKAGES = ("paddle", "paddlelite")
# These are Skiff's even beside a real Paddle. paddle.tensorrt writes models for paddle.inference.
_ALWAYS_SKIFFS = ("paddle.inference.", "paddle.tensorrt.", "paddlelite.")


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in _PACKAGES:
            return None
        if name == "paddle":
            if real := self._find_real_paddle():
                return real
        elif not f"{name}.".startswith(_ALWAYS_SKIFFS) and not self._stands_in():
            return None
        from . import modules

        if not modules.exists(name):
            return None
        return ModuleSpec(name, self, origin=__file__, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from . import modules

        module.__file__ = __file__
        modules.fill(module)

    def _stands_in(self) -> bool:
        return getattr(sys.modules.get("paddle"), "__loader__", None) is self

    def _find_real_paddle(self) -> ModuleSpec | None:
        """Passes over the modules in FOLDER, and over a mere folder that is called paddle."""
        # FOLDER may be on the path in another spelling, or as another environment's.
        path = [entry for entry in sys.path if Path(entry).parts[-3:] != Path(FOLDER).parts[-3:]]
        for other in sys.meta_path:
            # The finders of old copies of six have no find_spec.
            if other is self or not hasattr(other, "find_spec"):
                continue
            spec = other.find_spec("paddle", path if other is PathFinder else None)
            if spec and spec.origin and spec.submodule_search_locations is not None:
                return spec
        return None


_FINDER = _Finder()


def install() -> None:
    if _FINDER in sys.meta_path:
        return
    for name in _PACKAGES:
        if name in sys.modules:
            raise ImportError(f"{name} is already imported: import skiff.as_paddle before it")
    sys.meta_path.insert(0, _FINDER)
    if FOLDER not in sys.path:
        sys.path.insert(0, FOLDER)


def take_over(name: str) -> ModuleType:
    """Replaces the module of FOLDER that is being imported."""
    del sys.modules[name]
    install()
    return importlib.import_module(name)

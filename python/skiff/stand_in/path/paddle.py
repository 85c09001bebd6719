"""Opts in a process that has this folder on its path, at its first `import paddle`."""

from functools import partial

from skiff.stand_in import finder

# A thread that was waiting for this import is left with this module, which therefore forwards.
__getattr__ = partial(getattr, finder.take_over(__name__))

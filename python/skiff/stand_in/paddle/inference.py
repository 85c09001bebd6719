"""Stands in for `paddle.inference`."""

from skiff.inference import *  # noqa: F403

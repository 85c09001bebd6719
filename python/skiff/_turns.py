"""A lock that a fork cannot leave locked."""

from __future__ import annotations

import os
import threading


class Turns:
    """`with turns.lock():` lets one thread in at a time. Ctrl-C ends the wait."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def lock(self) -> threading.RLock:
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

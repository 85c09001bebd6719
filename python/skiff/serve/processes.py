"""Starts and watches a child that talks to the server over a socket, on POSIX and on Windows."""

import socket
import subprocess
import sys
from collections.abc import Callable

if sys.platform == "win32":
    import psutil

    def start_python(
        arguments: list[str], link: socket.socket, environment: dict[str, str]
    ) -> subprocess.Popen[bytes]:
        # A virtual environment's python.exe would start the real one, as yet another process.
        child = subprocess.Popen(
            [getattr(sys, "_base_executable", sys.executable), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=environment,
            creationflags=subprocess.CREATE_NO_WINDOW,  # The console's Ctrl-C does not reach it.
        )
        assert child.stdin
        with child.stdin:
            child.stdin.write(link.share(child.pid))
        return child

    def link_to_server() -> socket.socket:
        return socket.fromshare(sys.stdin.buffer.read())

    def watch_server(link: socket.socket) -> Callable[[int], bool]:
        server = psutil.Process(psutil.Process().ppid())

        def is_gone_within(milliseconds: int) -> bool:
            return bool(psutil.wait_procs([server], milliseconds / 1000)[0])

        return is_gone_within

    def resident_bytes(pid: int) -> int:
        try:
            return int(psutil.Process(pid).memory_info().rss)
        except psutil.NoSuchProcess:
            return 0

else:
    import mmap
    import select
    from pathlib import Path

    def start_python(
        arguments: list[str], link: socket.socket, environment: dict[str, str]
    ) -> subprocess.Popen[bytes]:
        # This uses vfork and exec, whereas uvloop's subprocesses would fork the server.
        return subprocess.Popen(
            [sys.executable, *arguments],
            stdin=link.fileno(),
            stdout=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )

    def link_to_server() -> socket.socket:
        return socket.socket(fileno=0)

    def watch_server(link: socket.socket) -> Callable[[int], bool]:
        """The result waits for some milliseconds, and tells whether the server is gone."""
        hangup = select.poll()
        hangup.register(link, select.POLLHUP)
        return lambda milliseconds: bool(hangup.poll(milliseconds))

    def resident_bytes(pid: int) -> int:
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE

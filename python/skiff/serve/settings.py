"""What the server allows, as the command's options set it."""

from dataclasses import dataclass

MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Limits:
    max_body: int = 64 * MEGABYTE
    max_pixels: int = 40_000_000  # For each page. A4 at 600 dpi has 35 million.
    max_pages: int = 100
    max_queue: int = 128  # Accepted and unanswered requests, for each model.
    timeout: float = 60
    memory_limit: int = 2048 * MEGABYTE
    pdf_workers: int = 4
    pdf_memory: int = 1024 * MEGABYTE  # For each of those processes.

    @property
    def max_held(self) -> int:
        """The bytes of all the bodies that are in memory at one time."""
        return 8 * self.max_body


@dataclass(frozen=True)
class Access:
    is_loopback: bool = True
    token: str | None = None
    hosts: frozenset[str] = frozenset()  # The server's names, other than localhost.

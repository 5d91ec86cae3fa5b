"""When an append publishes what it has finished, so that a kill loses little."""

import contextlib
import time
from collections.abc import Iterator

COMMIT_SECONDS = 5
MOST_SHARE_IN_COMMITS = 0.1  # Commits may take this share of a run's time.


class CommitTimer:
    """Says when an append should publish what it has finished. Slow commits come less often."""

    def __init__(self) -> None:
        self._due = time.monotonic() + COMMIT_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._due = now + max(COMMIT_SECONDS, (now - began) / MOST_SHARE_IN_COMMITS)

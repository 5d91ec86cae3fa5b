"""Time several reads in turns on one Ray.

A machine's speed drifts within minutes, so two times make a ratio only if taken close together.

python -m benchmarks.turns ROUNDS READER FOLDER [READER FOLDER ...]
"""

import sys
import time
from pathlib import Path

from benchmarks.isolate import hand_back
from benchmarks.readers import READERS, warm_ray


def measure(reads: list[tuple[str, Path]], rounds: int) -> list[list[float]]:
    """Each read's seconds, round by round."""
    warm_ray(*(READERS[reader] for reader in dict(reads)))
    for folder in {folder for _, folder in reads}:  # Fills the page cache and the scan cache.
        sum(READERS["raysafe cached"](folder))
    seconds: list[list[float]] = [[] for _ in reads]
    turns = list(zip(reads, seconds, strict=True))
    for _ in range(rounds):
        for (reader, folder), times in turns:
            start = time.perf_counter()
            sum(READERS[reader](folder))
            times.append(time.perf_counter() - start)
        turns.reverse()  # So that a steady drift favours no place in the order.
    return seconds


if __name__ == "__main__":
    asked = list(zip(sys.argv[2::2], map(Path, sys.argv[3::2]), strict=True))
    hand_back({"seconds": measure(asked, int(sys.argv[1]))})

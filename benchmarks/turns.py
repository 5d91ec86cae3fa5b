"""Time several reads of each input in turns, on one Ray.

A machine's speed drifts within minutes, so two times make a ratio only if taken close together.

python -m benchmarks.turns ROUNDS '{"RACE": [["READER", "FOLDER"], ...], ...}'
"""

import json
import sys
import time
from pathlib import Path

from benchmarks.isolate import hand_back
from benchmarks.readers import ON_RAY, READERS, warm_ray


def race(reads: list[tuple[str, str]], rounds: int) -> list[list[float]]:
    """Each read's seconds, round by round."""
    for folder in {folder for _, folder in reads}:  # Fills the page cache and the scan cache.
        sum(READERS["raysafe cached"](Path(folder)))
    seconds: list[list[float]] = [[] for _ in reads]
    turns = list(zip(reads, seconds, strict=True))
    for _ in range(rounds):
        for (reader, folder), times in turns:
            start = time.perf_counter()
            sum(READERS[reader](Path(folder)))
            times.append(time.perf_counter() - start)
        turns.reverse()  # So that a steady drift favours no place in the order.
    return seconds


if __name__ == "__main__":
    warm_ray(*ON_RAY.values())
    races = json.loads(sys.argv[2])
    hand_back({name: race(reads, int(sys.argv[1])) for name, reads in races.items()})

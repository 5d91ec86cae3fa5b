"""Time first reads of an input and of the one it is compared with, in turns on one Ray.

A machine's speed drifts within minutes, so two times make a ratio only if taken close together.
The first round fills the page cache and is not counted.

python -m benchmarks.turns FOLDER BASE_FOLDER REPEATS
"""

import statistics
import sys
import time
from pathlib import Path

from benchmarks.isolate import hand_back
from benchmarks.readers import READERS, warm_ray


def measure(folder: Path, base: Path, repeats: int) -> dict[str, float]:
    read = READERS["raysafe"]
    warm_ray(read)

    def seconds(source: Path) -> float:
        start = time.perf_counter()
        sum(read(source))
        return time.perf_counter() - start

    rounds = [(seconds(folder), seconds(base)) for _ in range(repeats + 1)][1:]
    ours, bases = map(statistics.median, zip(*rounds, strict=True))
    return {"seconds": ours, "base": bases}


if __name__ == "__main__":
    hand_back(measure(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])))

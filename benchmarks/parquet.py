"""Seconds to the last block of uniform Parquet files, by raysafe and by Ray's own reader.

python -m benchmarks.parquet GIGABYTES ROUNDS
"""

import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray

import raysafe
from benchmarks.isolate import hand_back

_FILE_ROWS, _ROW_WORDS = 32_000, 330  # About 64 MB in a file, and 2 kB in a row.


def write_files(folder: Path, gigabytes: float) -> int:
    """Returns how many rows they have."""
    random = np.random.default_rng(0)
    words = pa.array([f"w{number}" for number in range(20_000)])
    count = max(round(gigabytes * 16), 1)
    for number in range(count):
        drawn = words.take(random.integers(len(words), size=_FILE_ROWS * _ROW_WORDS))
        texts = pa.ListArray.from_arrays(np.arange(_FILE_ROWS + 1) * _ROW_WORDS, drawn)
        columns = {
            "id": np.arange(_FILE_ROWS) + number * _FILE_ROWS,
            "text": pa.compute.binary_join(texts, " "),
            "lang": words.take(random.integers(9, size=_FILE_ROWS)),
            "score": random.random(_FILE_ROWS),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet", compression="zstd")
    return count * _FILE_ROWS


def measure(folder: Path, gigabytes: float, rounds: int) -> dict[str, float]:
    """The medians. The readers take turns, after one round that warms the workers."""
    rows = write_files(folder, gigabytes)
    readers = {"raysafe": raysafe.read_parquet, "ray": ray.data.read_parquet}
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    for _ in range(rounds + 1):
        for name, read in readers.items():
            start = time.perf_counter()
            bundles = read(str(folder)).iter_internal_ref_bundles()
            assert sum(bundle.num_rows() for bundle in bundles) == rows
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in seconds.items()}


if __name__ == "__main__":
    ray.init("local", include_dashboard=False, logging_level=logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False
    with tempfile.TemporaryDirectory() as top:
        hand_back(measure(Path(top), float(sys.argv[1]), int(sys.argv[2])))

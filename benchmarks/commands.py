"""Time whole commands that turn JSON into zstd Parquet, each as a process of its own.

python -m benchmarks.commands ROUNDS FOLDER...
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.isolate import hand_back

_SAMPLE_SECONDS = 0.05
_SIZE = 2**20

# Each peer infers its schema from all rows, as raysafe does.
_DUCKDB = """
import sys, duckdb
rows = f"FROM read_json('{sys.argv[1]}', sample_size = -1)"
duckdb.execute(f"COPY ({rows}) TO '{sys.argv[2]}' (FORMAT parquet, COMPRESSION zstd)")
"""
_POLARS = """
import sys, polars
rows = polars.scan_ndjson(sys.argv[1], infer_schema_length=None)
rows.sink_parquet(sys.argv[2], compression="zstd")
"""
COMMANDS = {
    "raysafe": [sys.executable, "-m", "raysafe", "convert"],
    "DuckDB": [sys.executable, "-c", _DUCKDB],
    "Polars": [sys.executable, "-c", _POLARS],
}


class Cost(NamedTuple):
    """Of one run of a command. Memory is the peak of the resident sizes, in MiB."""

    seconds: float
    all_processes: float
    largest_process: float


def cost_of(command: list[str], source: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=source.parents[1]) as scratch:
        environment = os.environ | {"RAYSAFE_CACHE_DIR": f"{scratch}/cache"}
        environment.pop("RAY_ADDRESS", None)
        os.sync()  # Or this run would share the disk with the write-back of the last.
        start, total, largest = time.perf_counter(), 0, 0
        child = psutil.Popen(
            [*command, source, f"{scratch}/out"], env=environment, stdout=subprocess.DEVNULL
        )
        while (code := _wait(child)) is None:
            sizes = _resident_sizes(child)
            total, largest = max(total, sum(sizes)), max([largest, *sizes])
        if code:
            raise SystemExit(f"{command} failed on {source}")
        return Cost(time.perf_counter() - start, total / _SIZE, largest / _SIZE)


def _wait(child: psutil.Popen) -> int | None:
    with contextlib.suppress(psutil.TimeoutExpired):
        return int(child.wait(_SAMPLE_SECONDS))
    return None


def _resident_sizes(child: psutil.Popen) -> list[int]:
    with contextlib.suppress(psutil.Error):
        return [each.memory_info().rss for each in (child, *child.children(recursive=True))]
    return []


def race(source: Path, rounds: int) -> dict[str, Cost]:
    """The medians. The commands take turns, in an order that is reversed after each round."""
    costs: dict[str, list[Cost]] = {name: [] for name in COMMANDS}
    order = list(COMMANDS)
    for _ in range(rounds):
        for name in order:
            costs[name].append(cost_of(COMMANDS[name], source))
        order.reverse()
    return {
        name: Cost(*map(statistics.median, zip(*each, strict=True))) for name, each in costs.items()
    }


if __name__ == "__main__":
    sources = {folder: next(Path(folder).glob("data.*")) for folder in sys.argv[2:]}
    hand_back({folder: race(source, int(sys.argv[1])) for folder, source in sources.items()})

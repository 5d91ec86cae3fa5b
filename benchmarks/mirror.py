"""The CPU time of a mirrored filter and of the plain write, in all processes of a local Ray.

python -m benchmarks.mirror FOLDER
"""

import contextlib
import logging
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import psutil
import ray

import raysafe
from benchmarks.isolate import hand_back


def _cpu_seconds(job: Callable[[], None]) -> float:
    """A process that ends meanwhile counts among the children of its parent."""

    def now() -> dict[int, float]:
        times = {}
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                times[process.pid] = sum(process.cpu_times()[:4])
        return times

    before = now()
    job()
    return sum(now().values()) - sum(before.values())


def _is_kept(row: dict[str, Any]) -> bool:
    return bool(row["id"] % 4)


def measure(folder: str, scratch: str) -> dict[str, float]:
    def plain() -> None:
        ds = raysafe.filter(raysafe.read_json(folder), _is_kept)
        raysafe.write_json(ds, f"{scratch}/plain", compression="zstd")

    def mirrored() -> None:
        for ds in raysafe.read_remaining(folder, f"{scratch}/mirror"):
            kept = raysafe.filter(ds, _is_kept)
            raysafe.write_json(
                kept, f"{scratch}/mirror", mirror=True, mode="append", compression="zstd"
            )

    raysafe.read_json(folder).take(1)  # Both jobs then find warm workers and a cached scan.
    seconds = {"plain": _cpu_seconds(plain), "mirrored": _cpu_seconds(mirrored)}
    read = psutil.Process().io_counters().read_chars
    rounds = len(list(raysafe.read_remaining(folder, f"{scratch}/mirror")))
    read = psutil.Process().io_counters().read_chars - read
    return seconds | {"rounds of a rerun": rounds, "bytes of a rerun": read}


if __name__ == "__main__":
    ray.init("local", num_cpus=2, include_dashboard=False, logging_level=logging.ERROR)
    with tempfile.TemporaryDirectory() as top:
        hand_back(measure(sys.argv[1], top))

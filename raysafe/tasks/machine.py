"""How many workers this process may run, by its CPUs and its memory, also in a container."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

WORKER_BYTES = 512 << 20  # Twice what a worker needs for rows of usual size.
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def default_workers() -> int:
    by_memory = min(_memory_limits(), default=math.inf) / WORKER_BYTES
    return max(int(min(*_cpu_limits(), by_memory)), 1)


def _cpu_limits() -> Iterator[int]:
    if hasattr(os, "sched_getaffinity"):
        yield len(os.sched_getaffinity(0))
    else:
        yield os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max")
        quota = quota or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            yield math.ceil(quota[0] / quota[1])


def _memory_limits() -> Iterator[int]:
    if hasattr(os, "sysconf"):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for folder in _cgroups("memory"):
        yield from _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes")


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of our control group and of those above it, whose limits count too.

    A line is "0::/pod/app" in version 2 of cgroups, and "4:cpu,cpuacct:/pod/app" in version 1.
    """
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (_CGROUPS / controllers / each for each in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in these files. There are none if a file is missing, or says "max"."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []

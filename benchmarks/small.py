"""What small sources and partitions add to the CPU time and the memory of `convert`.

python -m benchmarks.small ROUNDS
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.corpus import events_row, make_pool
from benchmarks.isolate import hand_back

Rows = list[dict[str, Any]]


def write_sources(folder: Path, sources: list[Rows]) -> Path:
    folder.mkdir()
    for number, rows in enumerate(sources):
        (folder / f"{number:04}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def cost_of(source: Path, flags: list[str], rounds: int) -> list[float]:
    """The least CPU seconds, and the peak MiB, of the one process that does it all."""
    costs = []
    for _ in range(rounds):
        out = source.with_name("out")
        command = [sys.executable, "-m", "raysafe", "convert", str(source), str(out), *flags]
        child = subprocess.Popen([*command, "--no-cache"], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"{command} failed")
        costs.append([usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])
        shutil.rmtree(out)
    return min(costs)


def measure(top: Path, rounds: int) -> dict[str, list[list[float]]]:
    """Each case, and the plain run that it is held against."""
    rng = random.Random(0)
    pool = make_pool(rng)
    keyed: Rows = [{"id": number, f"key{number}": number} for number in range(800)]
    apart = write_sources(top / "apart", [[row] for row in keyed])
    together = write_sources(top / "together", [keyed])
    events = [
        [events_row(rng, pool, at, 0) | {"k": at % 100} for at in range(200)] for _ in range(200)
    ]
    days = write_sources(top / "days", events)
    cases = {}
    for flags in ([], ["--append"]):
        name = "".join(f", with `{flag}`" for flag in flags)
        cases[f"800 files of one row with a key of its own, over one file{name}"] = [
            cost_of(source, flags, rounds) for source in (apart, together)
        ]
        cases[f"200 small files into 100 partitions, over none{name}"] = [
            cost_of(days, [*flags, *more], rounds) for more in (["--partition-by", "k"], [])
        ]
    return cases


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        hand_back(measure(Path(folder), int(sys.argv[1])))

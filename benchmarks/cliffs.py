"""Small inputs that could cost far more than their size, each at one size and at ten times that.

python -m benchmarks.cliffs
"""

import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.isolate import hand_back

_MB = 10**6


class Cliff(NamedTuple):
    """An input, and the exit code that `convert` must give for it."""

    name: str
    write: Callable[[Path, int], None]
    exit_code: int = 0


def _blank_lines(path: Path, times: int) -> None:
    path.write_bytes(b'{"a": 1}\r\n' + b"\r\n" * (4 * _MB * times) + b'{"a": 2}\r\n')


def _sparse_rows(path: Path, times: int) -> None:
    rng = random.Random(0)
    with path.open("w") as out:
        while out.tell() < 5 * _MB * times:
            row = {f"key{key}": rng.randrange(1000) for key in rng.sample(range(3000), 3)}
            out.write(json.dumps(row) + "\n")


def _endless_line(path: Path, times: int) -> None:
    """A gzip file may have many members, so one of 64 MiB is packed once and repeated."""
    middle = gzip.compress(b"x" * (64 << 20))
    path.write_bytes(gzip.compress(b'{"a": "') + middle * (160 * times) + gzip.compress(b'"}\n'))


CLIFFS = {
    "8 MB of blank CRLF lines between two rows": Cliff("a.jsonl", _blank_lines),
    "5 MB of rows that each have 3 of 3,000 columns": Cliff("a.jsonl", _sparse_rows),
    "A line of 10 GiB in a gzip file, which is refused": Cliff("a.jsonl.gz", _endless_line, 1),
}


def cost_of(cliff: Cliff, times: int) -> list[float]:
    """The CPU seconds and the peak MiB of `convert` in one process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, cliff.name)
        cliff.write(path, times)
        command = [sys.executable, "-m", "raysafe", "convert", str(path), f"{folder}/out"]
        flags = ["--no-cache", "--workers", "1"]
        child = subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) != cliff.exit_code:
            raise SystemExit(f"{command} ended with {status}")
        return [usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024]


if __name__ == "__main__":
    hand_back({label: [cost_of(cliff, 1), cost_of(cliff, 10)] for label, cliff in CLIFFS.items()})

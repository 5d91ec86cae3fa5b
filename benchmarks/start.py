"""How long `convert` takes for one row, over the time of importing pyarrow's Parquet writer.

python -m benchmarks.start ROUNDS
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.isolate import hand_back

_PAIRS_IN_A_ROUND = 7


def seconds_of(arguments: list[str], top: Path) -> float:
    """With compiled bytecode, as an installed package has it."""
    environment = os.environ | {"RAYSAFE_CACHE_DIR": f"{top}/cache"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def measure(top: Path, rounds: int) -> dict[str, float]:
    """The medians. The two commands take turns."""
    (source := top / "row.jsonl").write_text('{"id": 1}\n')
    imports, converts = [], []
    for number in range(rounds * _PAIRS_IN_A_ROUND):
        imports.append(seconds_of(["-c", "import pyarrow.parquet"], top))
        converts.append(
            seconds_of(["-m", "raysafe", "convert", str(source), f"{top}/{number}"], top)
        )
    return {"import": statistics.median(imports), "convert": statistics.median(converts)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        hand_back(measure(Path(folder), int(sys.argv[1])))

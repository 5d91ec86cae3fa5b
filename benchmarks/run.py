"""Run every benchmark, and write the figures as JSON, Markdown and a chart."""

import argparse
import json
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.inputs import prepare
from benchmarks.isolate import isolated
from benchmarks.readers import READERS
from benchmarks.report import CLEAN, OURS, RACED, SHAPES, TENTHS, draw, markdown, rival

_MOST_SECONDS_A_TURN = 100
_ROUNDS_FACTOR = {"text": 3}  # Its ratios lie close to their targets, and Ray's time varies most.


def run(data: Path, scale: float, repeats: int) -> dict[str, Any]:
    results: dict[str, Any] = {}

    def record(name: str, column: str, module: str, *arguments: object, **limit: int) -> None:
        result = isolated(f"benchmarks.{module}", *arguments, **limit)
        results.setdefault(name, {})[column] = result
        print(name, column, result, flush=True)

    def in_turns(name: str, *reads: tuple[str, Path]) -> None:
        rounds = repeats * _ROUNDS_FACTOR.get(name, 1)
        limit = _MOST_SECONDS_A_TURN * len(reads) * (rounds + 1)
        record(name, "in turns", "turns", rounds, *chain(*reads), most_seconds=limit)

    for name in RACED:
        folder = prepare(name, data, scale)
        for reader in READERS if name in SHAPES else (*OURS, "ray"):
            record(name, reader, "readers", reader, folder, repeats)
        in_turns(name, *((reader, folder) for reader in (rival(results[name]), *OURS)))
    for name in sorted({*TENTHS, *TENTHS.values()} - {*RACED}):  # For their peak memory.
        record(name, "raysafe", "readers", "raysafe", prepare(name, data, scale), repeats)
    for name, base in (CLEAN | TENTHS).items():
        in_turns(name, *(("raysafe", prepare(each, data, scale)) for each in (name, base)))
    record("take", "raysafe", "take", prepare("text-huge", data, scale))
    for mode in ("declared", "scanned"):
        record("planning", mode, "planning", mode)
    for row_bytes in (64, 4096):
        record("blocks", str(row_bytes), "blocks", row_bytes)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("bench-data"), help="inputs and results")
    parser.add_argument("--scale", type=float, default=1, help="a factor on all input sizes")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    results = run(data, arguments.scale, arguments.repeats)
    (data / "results.json").write_text(json.dumps(results, indent=1))
    (data / "results.md").write_text(markdown(results))
    draw(results, data / "results.png")
    print(f"\n{markdown(results)}\nWrote results.json, results.md and results.png to {data}")


if __name__ == "__main__":
    main()

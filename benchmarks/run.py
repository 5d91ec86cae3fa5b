"""Run the benchmarks, and write the figures as JSON and Markdown."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from benchmarks import memory_curve
from benchmarks.inputs import prepare
from benchmarks.isolate import isolated
from benchmarks.report import OTHERS, OURS, markdown

CONVERTED = {
    "text-128": "128 MB of text",
    "text-1000": "1 GB of text",
    "events-512": "512 MB of events",
    "gzip-512": "512 MB of text in one gzip",
}
INDEXED = {
    "text-1000": "1 GB of text",
    "events-1000": "1 GB of events",
    "gzip-512": "512 MB of text in one gzip",
}
_READS = ("text", "events", "array", "gzip")
_LONG_READS = ("chat", "mixed", "books", "tokens", "small-files", "text-small")
_RAY_NEEDS_LINES = ("mixed", "books")  # Its default reader fails on these.
_PIPELINES = (
    ("filter", "text"),
    ("filter", "chat"),
    ("map", "text"),
    ("map", "chat"),
    ("drop_duplicates", "text-128"),
)
_WEIGHED = ("text", "events", "array", "gzip")


def run(data: Path, scale: float, rounds: int, is_long: bool) -> dict[str, Any]:
    def folder(name: str) -> str:
        return str(prepare(name, data, scale))

    def measured(module: str, *arguments: object) -> dict[str, Any]:
        start = time.monotonic()
        result = isolated(f"benchmarks.{module}", *arguments, most_seconds=1800)
        if "failed" in result:
            raise SystemExit(f"benchmarks.{module} failed: {result['failed']}")
        print(f"benchmarks.{module}: {time.monotonic() - start:.0f} s", flush=True)
        return result

    def reads(names: tuple[str, ...]) -> dict[str, Any]:
        rival = {name: "ray lines" if name in _RAY_NEEDS_LINES else "ray" for name in names}
        races = {n: [(r, folder(n)) for r in (rival[n], *OURS, *OTHERS)] for n in names}
        return measured("turns", rounds, json.dumps(races))

    start = time.monotonic()
    pipelines = {
        f"{step}, {name}": [(f"{whose} {step}", folder(name)) for whose in ("ray", "raysafe")]
        for step, name in _PIPELINES
    }
    commands = measured("commands", rounds, *map(folder, CONVERTED))
    indexed = measured("indexed", rounds, *map(folder, INDEXED))
    results = {
        "commands": {label: commands[folder(name)] for name, label in CONVERTED.items()},
        "start": measured("start", rounds),
        "parquet": measured("parquet", scale, rounds),
        "training": measured("training", scale),
        "small": measured("small", rounds),
        "cliffs": measured("cliffs"),
        "indexed": {label: indexed[folder(name)] for name, label in INDEXED.items()},
        "many files": indexed["many files"],
        "mirror": measured("mirror", folder("shards-1000")),
        "reads": reads(_READS),
        "pipelines": measured("turns", rounds, json.dumps(pipelines)),
        "cpu": measured("cpu", 16, rounds),
        "memory curve": memory_curve.measure(data, scale),
    }
    print(f"The short form took {time.monotonic() - start:.0f} s", flush=True)
    if not is_long:
        return results
    results["reads"] |= reads(_LONG_READS)
    growth = {"growth": [("raysafe", folder(name)) for name in ("text-tenfold", "text")]}
    weighed = dict.fromkeys(_WEIGHED, ("raysafe", "ray", *OTHERS)) | {"text-tenfold": ("raysafe",)}
    return results | {
        "growth": measured("turns", rounds, json.dumps(growth)),
        "memory": {
            n: {r: measured("readers", r, folder(n), 1) for r in weighed[n]} for n in weighed
        },
        "take": measured("take", folder("text-tenfold")),
        "planning": {mode: measured("planning", mode) for mode in ("declared", "scanned")},
        "blocks": {str(size): measured("blocks", size) for size in (64, 4096)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true", help="more inputs, memory and planning")
    parser.add_argument("--data", type=Path, default=Path("bench-data"), help="inputs and results")
    parser.add_argument("--scale", type=float, default=1, help="a factor on all input sizes")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    results = run(data, arguments.scale, arguments.repeats, arguments.long)
    (data / "results.json").write_text(json.dumps(results, indent=1))
    (data / "results.md").write_text(markdown(results))
    memory_curve.draw(results["memory curve"], data / memory_curve.CHART)
    print(f"\n{markdown(results)}")
    print(f"Wrote results.json, results.md and {memory_curve.CHART} to {data}")


if __name__ == "__main__":
    main()

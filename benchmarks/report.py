"""The results as Markdown tables."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

OURS = ("raysafe", "raysafe cached", "datasource", "datasource cached")
OTHERS = ("duckdb", "polars")
_OUR_LABELS = ("First read", "Scan cached", "By `read_datasource`", "The same, cached")


def _table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _ratio(above: Sequence[float], below: Sequence[float]) -> str:
    """The median of the rounds, and their range."""
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def _seconds(rounds: Sequence[float]) -> str:
    return f"{statistics.median(rounds):.1f}"


def command_tables(results: dict[str, Any]) -> Iterator[str]:
    rows = []
    for label, costs in results["commands"].items():
        (seconds, _, largest), *peers = costs.values()
        cells = [f"{cost[0]:.1f}, {cost[1]:,.0f}" for cost in costs.values()]
        lead = min(cost[0] for cost in peers) / seconds
        rows.append([label, *cells, f"{lead:.2f}", f"{largest:.0f}"])
    head = ["Input", "raysafe", "DuckDB", "Polars", "Quicker peer over raysafe", "One worker, MiB"]
    yield _table("The whole command: seconds, and peak MiB of all processes", head, rows)
    training = [[name, f"{ratio:.2f}"] for name, ratio in results["training"].items()]
    yield _table("Training", ["Measure", "Ratio"], training)
    ours, rays = results["parquet"]["raysafe"], results["parquet"]["ray"]
    cells = [f"{number:.2f}" for number in (rays, ours, rays / ours)]
    yield _table("Seconds to read Parquet", ["Ray", "raysafe", "Ratio"], [cells])
    bare, whole = results["start"]["import"], results["start"]["convert"]
    head = ["`convert` of one row", "`import pyarrow.parquet`", "Ratio"]
    yield _table("Seconds to start", head, [[f"{n:.2f}" for n in (whole, bare, whole / bare)]])
    ratios = (
        [name, f"{case[0] / plain[0]:.2f}", f"{case[1] / plain[1]:.2f}"]
        for name, (case, plain) in results["small"].items()
    )
    yield _table("Small sources and partitions", ["`convert` of", "CPU time", "Memory"], ratios)


def _cliffs(results: dict[str, Any]) -> str:
    rows = (
        [label, *(f"{seconds:.1f}, {mebibytes:,.0f}" for seconds, mebibytes in costs)]
        for label, costs in results["cliffs"].items()
    )
    head = ["`convert` of", "At that size", "At ten times that"]
    return _table("Odd small inputs: CPU seconds, and peak MiB", head, rows)


def _indexed(results: dict[str, Any]) -> Iterator[str]:
    found = results["indexed"].values()
    rows = [
        ["The index, as a share of the text", *(f"{each['index']:.3%}" for each in found)],
        ["Over HTTP: bytes before the first row", *(str(each["http"][0]) for each in found)],
        ["Over HTTP: bytes read, over the file's", *(f"{each['http'][1]:.2f}" for each in found)],
        ["One random row: most KiB read", *(f"{each['row'][0]:,.0f}" for each in found)],
        ["One random row: CPU milliseconds", *(f"{each['row'][1]:.1f}" for each in found)],
        ["The stream's time, over `open_json`'s", *(f"{each['stream']:.2f}" for each in found)],
        ["The stream's peak MiB", *(f"{each['mebibytes']:.0f}" for each in found)],
    ]
    yield _table("A corpus with an index", ["", *results["indexed"]], rows)
    mirror = results["mirror"]
    rows = [
        ["10,000 files: time to `len(corpus)`, over the listing's", f"{results['many files']:.2f}"],
        [
            "A mirrored filter's CPU time, over the plain write's",
            f"{mirror['mirrored'] / mirror['plain']:.2f}",
        ],
        ["Bytes that a rerun with nothing left reads", f"{mirror['bytes of a rerun']:,}"],
    ]
    yield _table("Many files", ["Measure", "Result"], rows)


def _on_ray(results: dict[str, Any]) -> Iterator[str]:
    reads = results["reads"].items()
    ratios = ([name, *(_ratio(times[0], ours) for ours in times[1:5])] for name, times in reads)
    yield _table("Ray's time divided by raysafe's", ["Input", *_OUR_LABELS], ratios)
    head = ["Input", "Ray", *_OUR_LABELS, "DuckDB", "Polars"]
    yield _table("Seconds to the last block", head, ([n, *map(_seconds, t)] for n, t in reads))
    rows = (
        [name, *map(_seconds, times), _ratio(*times)]
        for name, times in results["pipelines"].items()
    )
    yield _table("Pipelines", ["Step and input", "Ray, seconds", "raysafe, seconds", "Ratio"], rows)


def _in_one_process(cpu: dict[str, Any]) -> Iterator[str]:
    plain = sum(cpu["odd"]["nothing"])
    rows = (
        [n, f"{t[0]:.2f}", f"{t[1]:.2f}", f"{sum(t) / plain:.2f}"] for n, t in cpu["odd"].items()
    )
    head = ["Every line also has", "Scan", "Read", "Both, over plain"]
    yield _table("CPU seconds for 16 MB of odd events", head, rows)
    shapes = list(cpu["framed"])
    over_lines = {
        s: {n: sum(t) / sum(cpu["framed"][s]["lines"]) for n, t in cpu["framed"][s].items()}
        for s in shapes
    }
    framed = [
        [f"Scan and read as {name}, over lines", *(f"{over_lines[s][name]:.2f}" for s in shapes)]
        for name in list(over_lines[shapes[0]])[1:]
    ]
    framed += [
        [label, *(f"{cpu[key][shape]:.2f}" for shape in shapes)]
        for key, label in (
            ("gzip", "Read of one gzip in eight tasks, over one"),
            ("parser", "Read, over pyarrow's bare parser"),
        )
    ]
    yield _table("Ratios of CPU time on 16 MB", ["", *shapes], framed)


def _at_scale(results: dict[str, Any]) -> Iterator[str]:
    readers = ("raysafe", "ray", *OTHERS)
    memory = results["memory"].items()
    rows = (
        [n, *(f"{m[r]['mebibytes']:,.0f}" if r in m else "" for r in readers)] for n, m in memory
    )
    yield _table(
        "Peak private memory of one process, MiB",
        ["Input", "raysafe", "Ray", "DuckDB", "Polars"],
        rows,
    )
    take = results["take"]
    sizes = [
        ["Time of text-tenfold over that of text", _ratio(*results["growth"]["growth"])],
        ["`take(5)` on text-tenfold, scan cached: seconds", f"{take['seconds']:.2f}"],
        ["`take(5)`: MB read", f"{take['megabytes']:.0f}"],
    ]
    yield _table("Ten times the data", ["Measure", "Result"], sizes)
    planning = (
        [label, *(f"{found[key]:,.0f}" for found in results["planning"].values())]
        for key, label in (
            ("seconds", "Seconds to list and plan"),
            ("scan", "Seconds of the driver's work during the scan"),
            ("mebibytes", "The driver's peak memory, MiB"),
            ("bytes", "Bytes of a pickled task"),
        )
    )
    yield _table(
        "Planning 1,000,000 files and 100 TB", ["", "With `schema=`", "With a scan"], planning
    )
    helpers = (
        [n, f"{r['split']:.2%}", f"{r['copy']:.2f}", f"{r['memory']:.2f}"]
        for n, r in results["blocks"].items()
    )
    head = ["Bytes a row", "`split_block` time", "`copy_block` time", "Memory over output"]
    yield _table("Block helpers on 2 GiB, against a plain copy", head, helpers)


def markdown(results: dict[str, Any]) -> str:
    long = _at_scale(results) if "memory" in results else ()
    return "\n".join(
        [
            *command_tables(results),
            _cliffs(results),
            *_indexed(results),
            *_on_ray(results),
            *_in_one_process(results["cpu"]),
            *long,
        ]
    )

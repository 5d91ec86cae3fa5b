"""The results as Markdown tables and as a chart."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Results = dict[str, dict[str, dict[str, Any]]]

SHAPES = ("text", "events", "text-gzip", "books", "mixed", "chat", "tokens")
RACED = (*SHAPES, "small-files", "text-small")
CLEAN = {
    "drift": "text",
    "text-nan": "text",
    "text-bad": "text",
    "events-nan": "events",
    "events-bad": "events",
}
TENTHS = {"text-tenfold": "text-tenth", "text-huge": "text"}
OURS = ("raysafe", "raysafe cached", "datasource", "datasource cached")
LABELS = {
    "raysafe": "raysafe, first read",
    "raysafe cached": "raysafe, scan cached",
    "datasource": "raysafe by read_datasource, first read",
    "datasource cached": "raysafe by read_datasource, scan cached",
    "ray": "Ray read_json",
    "ray lines": "Ray read_json, lines=True",
    "duckdb": "DuckDB, sampled",
    "duckdb full": "DuckDB, full inference",
    "polars": "Polars, sampled",
    "polars full": "Polars, full inference",
    "pyarrow": "pyarrow's bare parser",
}
_COLORS = {"raysafe": "#0b6e99", "datasource": "#0b6e99", "ray": "#d9730d"}


def _table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _why(result: dict[str, Any]) -> str:
    return "too slow" if result["failed"].startswith("over ") else "fails"


def _cell(result: dict[str, Any] | None, key: str, form: str) -> str:
    return "" if result is None else format(result[key], form) if key in result else _why(result)


def rival(found: dict[str, dict[str, Any]]) -> str:
    """Ray's default reader, if it can read the input."""
    return "ray lines" if "failed" in found["ray"] and "ray lines" in found else "ray"


def _ratio(turns: dict[str, Any], place: int) -> str:
    """The first read's time over that at `place`: the median of the rounds, and their range."""
    if "failed" in turns:
        return _why(turns)
    rounds = zip(turns["seconds"][0], turns["seconds"][place], strict=True)
    ratios = [above / below for above, below in rounds]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def _by_reader(results: Results, title: str, key: str, form: str) -> str:
    rows = (
        [label, *(_cell(results[name].get(reader), key, form) for name in RACED)]
        for reader, label in LABELS.items()
    )
    return _table(title, ["", *RACED], rows)


def _speedups(results: Results) -> Iterable[list[str]]:
    for name in RACED:
        ratios = (_ratio(results[name]["in turns"], 1 + index) for index in range(len(OURS)))
        yield [name, *ratios, LABELS[rival(results[name])]]


def _others(results: Results) -> Iterable[list[str]]:
    for name, base in (CLEAN | TENTHS).items():
        yield [f"Time of {name} over that of {base}", _ratio(results[name]["in turns"], 1)]
        if name in TENTHS:
            peaks = (_cell(results[each]["raysafe"], "mebibytes", ".0f") for each in (name, base))
            yield ["Their peak memory, MiB", " and ".join(peaks)]
    take = results["take"]["raysafe"]
    yield ["`take(5)` on text-huge, scan cached: seconds", _cell(take, "seconds", ".2f")]
    yield ["`take(5)`: MB read", _cell(take, "megabytes", ".0f")]


def _planning(results: Results) -> Iterable[list[str]]:
    for key, label in (
        ("seconds", "Seconds to list and plan"),
        ("scan", "Seconds of the driver's work during the scan"),
        ("mebibytes", "The driver's peak memory, MiB"),
        ("bytes", "Bytes of a pickled task"),
    ):
        found = (results["planning"][mode] for mode in ("declared", "scanned"))
        yield [label, *(_cell(result, key, ",.0f") for result in found)]


def markdown(results: Results) -> str:
    helpers = (
        [size, _cell(r, "split", ".2%"), _cell(r, "copy", ".2f"), _cell(r, "memory", ".2f")]
        for size, r in results["blocks"].items()
    )
    helper_head = ["Bytes a row", "`split_block` time", "`copy_block` time", "Memory over output"]
    head = [
        "Input",
        "First read",
        "Scan cached",
        "By `read_datasource`",
        "The same, cached",
        "Against",
    ]
    plan_head = ["", "With `schema=`", "With a scan"]
    tables = [
        _table("Ray's time divided by raysafe's", head, _speedups(results)),
        _by_reader(results, "Seconds to the last block", "seconds", ".1f"),
        _by_reader(results, "Peak private memory of one process, MiB", "mebibytes", ",.0f"),
        _by_reader(results, "Seconds to the first row", "first_row", ".1f"),
        _table("Odd lines and size", ["Measure", "Result"], _others(results)),
        _table("Planning 1,000,000 files and 100 TB", plan_head, _planning(results)),
        _table("Block helpers on 2 GiB, against a plain copy", helper_head, helpers),
    ]
    return "\n".join(tables)


def draw(results: Results, path: Path) -> None:
    readers = list(LABELS)
    colors = [_COLORS.get(reader.split()[0], "#9b9a97") for reader in readers]
    figure = Figure(figsize=(14, 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(SHAPES), sharey=True), SHAPES, strict=True):
        found = [results[name][reader] for reader in readers]
        seconds = [result.get("seconds", 0) for result in found]
        bars = axes.barh([LABELS[reader] for reader in readers], seconds, color=colors)
        axes.bar_label(bars, [_cell(result, "seconds", ".1f") for result in found], padding=2)
        axes.set(
            title=name, xticks=[], xlim=(0, 1.35 * max(seconds)), ylim=(len(readers) - 0.5, -0.5)
        )
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Seconds to the last block on 2 CPUs (shorter is better)")
    figure.savefig(path, dpi=100)

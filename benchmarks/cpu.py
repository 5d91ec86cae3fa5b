"""CPU time in one process, without Ray: odd rows, other framings, gzip cuts and the bare parser.

python -m benchmarks.cpu MEGABYTES ROUNDS
"""

import gzip
import io
import json
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json as pj

from benchmarks.corpus import write_corpus
from benchmarks.isolate import hand_back
from raysafe import SafeJSONDatasource
from raysafe.blocks.fields import map_fields

Lines = list[bytes]
Change = Callable[[Lines], bytes]


def _adding(entry: Callable[[int], bytes]) -> Change:
    return lambda lines: b"".join(b"%s, %s}\n" % (x[:-2], entry(at)) for at, x in enumerate(lines))


def _array(lines: Lines) -> bytes:
    return b"[%s]" % b", ".join(line[:-1] for line in lines)


def _pages(lines: Lines) -> bytes:
    pages = (lines[at : at + 100] for at in range(0, len(lines), 100))
    return b"".join(b'{"next": 1, "data": %s}\n' % _array(page) for page in pages)


ODD: dict[str, Change] = {
    "nothing": b"".join,
    "a `NaN`": _adding(lambda _: b'"loss": NaN'),
    "a key with a backslash": _adding(lambda _: rb'"a\\b": 1'),
    "a key with a quote": _adding(lambda _: rb'"a\"b": 1'),
    "a key with a non-ASCII escape": _adding(lambda _: rb'"\u00e9": 1'),
    "a `uint64` hash": _adding(lambda at: b'"hash": %d' % (2**64 - 1 - at)),
    "a field of mixed types": _adding(lambda at: b'"v": %s' % (b"1", b'"a"', b"[1]")[at % 3]),
    "CRLF": lambda lines: b"".join(lines).replace(b"\n", b"\r\n"),
    "a blank line after it": lambda lines: b"".join(lines).replace(b"\n", b"\n\n"),
    "1% bad lines, skipped": lambda lines: b"".join(
        line[:-9] + b"\n" if at % 100 == 99 else line for at, line in enumerate(lines)
    ),
}
FRAMED: dict[str, Change] = {
    "lines": b"".join,
    "one array": _array,
    "an indented array": lambda lines: json.dumps(list(map(json.loads, lines)), indent=2).encode(),
    "indented objects": lambda lines: "\n".join(
        json.dumps(json.loads(x), indent=2) for x in lines
    ).encode(),
    "`record_path`, one document": lambda lines: b'{"meta": {}, "data": %s}' % _array(lines),
    "`record_path`, a page on each line": _pages,
}


def _seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def _read(source: SafeJSONDatasource, tasks: int = 1) -> int:
    return sum(block.num_rows for task in source.get_read_tasks(tasks) for block in task())


def _open(path: Path, name: str = "") -> SafeJSONDatasource:
    record_path = "data" if "record_path" in name else None
    return SafeJSONDatasource(path, scan_cache=False, on_bad_lines="skip", record_path=record_path)


def _in_turns(
    folder: Path, lines: Lines, changes: dict[str, Change], rounds: int
) -> dict[str, list[float]]:
    """For each input, the least seconds of its scan and of its read."""
    paths = {name: folder / f"{at}.json" for at, name in enumerate(changes)}
    times = {name: [float("inf")] * 2 for name in changes}
    for name, change in changes.items():
        paths[name].write_bytes(change(lines))
    for name in [*changes] * rounds:
        scan, source = _seconds(lambda name=name: _open(paths[name], name))  # type: ignore[misc]
        read, rows = _seconds(lambda source=source: _read(source))  # type: ignore[misc]
        assert rows >= 0.98 * len(lines), name
        times[name] = [min(times[name][0], scan), min(times[name][1], read)]
    return times


def _ratio(above: Callable[[], Any], below: Callable[[], Any], rounds: int) -> float:
    times = [(_seconds(above)[0], _seconds(below)[0]) for _ in range(rounds)]
    return min(first for first, _ in times) / min(second for _, second in times)


def _over_the_bare_parser(path: Path, lines: Lines, rounds: int) -> float:
    """pyarrow gets its windows ready in memory, and the schema."""
    source, stream = _open(path), io.BytesIO(b"".join(lines))
    windows = list(iter(lambda: stream.read(2 << 20) + stream.readline(), b""))
    schema = map_fields(
        source.schema,
        lambda _, f: (
            f.with_type(pa.list_(f.type.value_field)) if pa.types.is_large_list(f.type) else f
        ),
    )
    options = pj.ReadOptions(use_threads=False, block_size=8 << 20), pj.ParseOptions(schema)

    def parse() -> int:
        return sum(len(pj.read_json(pa.BufferReader(window), *options)) for window in windows)

    return _ratio(lambda: _read(source), parse, rounds)


def _eight_tasks_over_one(path: Path, lines: Lines, rounds: int) -> float:
    path.write_bytes(gzip.compress(b"".join(lines), 6))
    source = _open(path)
    assert len(source.get_read_tasks(8)) == 8
    return _ratio(lambda: _read(source, 8), lambda: _read(source), rounds)


def measure(megabytes: float, rounds: int) -> dict[str, Any]:
    logging.disable(logging.WARNING)
    results: dict[str, Any] = {"framed": {}, "parser": {}, "gzip": {}}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for shape in ("events", "text"):
            write_corpus(shape, int(megabytes * 10**6), str(path := folder / "plain.jsonl"))
            lines = io.BytesIO(path.read_bytes()).readlines()
            if shape == "events":
                results["odd"] = _in_turns(folder, lines, ODD, rounds)
            results["framed"][shape] = _in_turns(folder, lines, FRAMED, rounds)
            results["parser"][shape] = _over_the_bare_parser(path, lines, rounds)
            results["gzip"][shape] = _eight_tasks_over_one(folder / "a.json.gz", lines, rounds)
    return results


if __name__ == "__main__":
    hand_back(measure(float(sys.argv[1]), int(sys.argv[2])))

"""The reader gives the reference's records, wherever its heads, windows, ranges and tasks end."""

import contextlib
import gzip
import json
import lzma
import os
import random
from unittest import mock

import pyarrow as pa
import pytest

from raysafe import DataError, SafeJSONDatasource
from tests.framing import reference
from tests.support.reading import put, rows_of

CASES = 3 * int(os.environ.get("RAYSAFE_TEST_EXAMPLES", "100"))
SIZES = [
    "framing.text.HEAD_BYTES",
    "framing.text.GLANCE_BYTES",
    "framing.structure.SEARCH_BYTES",
    "scan.range_scan.WINDOW_BYTES",
    "tasks.mapping._MIN_TASK_BYTES",
    "read.task.WINDOW_BYTES",
    "read.plan._MIN_RANGE_BYTES",
]
SCHEMA = pa.schema([("id", pa.int64()), ("t", pa.string()), ("l", pa.json_())])
CODECS = {"": bytes, ".gz": gzip.compress, ".xz": lzma.compress}


def sound_text(rng, path):
    rows = [
        {
            "id": n,
            "t": rng.choice(["", "é", '}]\n"', "x" * 90]),
            "l": rng.choice([None, [], [{"id": -1}]]),
        }
        for n in range(rng.choice([1, 2, 3, 5, 20]))
    ]
    values, at = [], 0
    has_arrays, is_lines = rng.random() < 0.5, rng.random() < 0.4
    while at < len(rows):
        some = rows[at : at + rng.choice([0, 1, 4, 30])]
        if path:
            values.append({"m": rng.choice([1, [2]]), path: some, "next": None})
        elif has_arrays and not is_lines and rng.random() < 0.7:
            values.append(some)
        else:
            values += some
        at += len(some)
    indent = None if is_lines else rng.choice([None, None, 0, 2])
    joint = rng.choice(["\n", "\r\n", "\n\n"]) if is_lines or indent is not None else ""
    text = joint.join(json.dumps(value, indent=indent, ensure_ascii=False) for value in values)
    if indent is None and not is_lines and rng.random() < 0.3:
        text = text.replace('}, {"id"', '}\n,{"id"')
    return rng.choice(["", "", "\n"]) + text + rng.choice(["", "\n"]), is_lines


def spoiled(rng, text, is_lines):
    if rng.random() < 0.4:
        return text
    if not is_lines:
        return rng.choice([text[: rng.randrange(2, len(text))], text.replace("null", "nul", 1)])
    lines = text.split("\n")
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(lines))
        bad = ["oops", '{"id":9,', '{"t":"cut', '{"l":[\n{"id":-2}\n]}', "]", '{"id":']
        lines[at : at + 1] = rng.choice([[rng.choice(bad), lines[at]], ["\0" * 9 + lines[at]]])
    return "\n".join(lines)


def outcome(file, tasks, options):
    try:
        rows = rows_of(SafeJSONDatasource(file, **options), tasks)
    except DataError:
        return "refused"
    return [row.get("id") for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, CASES, 50))
def test_the_reader_agrees_with_the_reference(tmp_path, first):
    for seed in range(first, first + 50):
        rng = random.Random(seed)
        path = rng.choice([None, None, "data"])
        text, is_lines = sound_text(rng, path)
        text = spoiled(rng, text, is_lines)
        options = {
            "record_path": path,
            "lines": is_lines and rng.random() < 0.2,
            "on_bad_lines": rng.choice(["error", "skip", "skip"]),
            "on_bad_files": rng.choice(["error", "skip", "salvage", "salvage"]),
        }
        found = reference.records(text, path, options["lines"])
        if found.has_other_values and not found.rows:
            continue
        expected = [row.get("id") for row in found.rows]
        stops_at_bad_lines = options["on_bad_lines"] == "error" or not expected
        if found.is_damaged and options["on_bad_files"] != "salvage":
            expected = [] if options["on_bad_files"] == "skip" else "refused"
        elif found.has_bad_lines and stops_at_bad_lines:
            expected = "refused"

        suffix = rng.choice(list(CODECS))
        name = (
            rng.choice(["a.json", "a.jsonl"]) if options["on_bad_files"] == "salvage" else "a.json"
        )
        file = put(tmp_path, CODECS[suffix](text.encode()), f"{seed}/{name}{suffix}")
        for size in (None, rng.randint(8, 40), rng.randint(40, 400)):
            with contextlib.ExitStack() as stack:
                for setting in SIZES if size else ():
                    stack.enter_context(mock.patch(f"raysafe.{setting}", size))
                ways = [{"scan_cache": False}, {}, {}]
                if expected != "refused" and any(each is not None for each in expected):
                    ways += [{"schema": SCHEMA}, {"columns": ["id"]}]
                for more in ways:
                    got = outcome(file, rng.choice([1, 2, 3, 50]), options | more)
                    assert got == expected, (seed, size, options | more, text)

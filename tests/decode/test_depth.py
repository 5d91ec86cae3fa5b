import json
import random

import numpy as np
import pytest

from raysafe.decode import depth
from raysafe.framing import structure
from tests.support.reading import jsonl, put, read

LIMIT = 4


def deepest(line):
    """The same question, answered one byte at a time."""
    level = most = 0
    in_string = escaped = False
    for char in line.decode():
        if char == '"' and not escaped:
            in_string = not in_string
        elif not in_string:
            level += (char in "[{") - (char in "]}")
            most = max(most, level)
        escaped = char == "\\" and not escaped
    return most


def random_lines(seed):
    rng = random.Random(seed)
    marks = [*'[[[{{]}"\\\\;=é', '\\"', '"[{"']
    return ["".join(rng.choices(marks, k=rng.randrange(40))).encode() + b"\n" for _ in range(300)]


def nested(levels, filler):
    """A row of that many levels, with `filler` in a string on each."""
    text = json.dumps(filler).encode()
    return (
        b'{"id": 1, "x": '
        + (b"[" + text + b",") * (levels - 1)
        + b"0"
        + b"]" * (levels - 1)
        + b"}\n"
    )


@pytest.mark.parametrize("step", [1, 2, 3, 7, 1000])
def test_depth_is_the_same_wherever_a_line_is_cut(monkeypatch, step):
    monkeypatch.setattr(depth, "MAX_NESTING", LIMIT)
    monkeypatch.setattr(structure, "SEARCH_BYTES", step)
    lines = random_lines(step)
    expected = [index for index, line in enumerate(lines) if deepest(line) > LIMIT]
    assert 30 < len(expected) < 270
    assert [index for index, line in enumerate(lines) if depth.is_too_deep(line)] == expected
    starts = np.cumsum([0, *map(len, lines[:-1])])
    assert depth.too_deep_lines(b"".join(lines), lines, starts) == expected


@pytest.mark.parametrize("filler", ["", "[{" * 2500, "]}" * 2500, '"]\\' * 1000, "\\" * 2500])
@pytest.mark.parametrize("options", [{"columns": ["id"]}, {"schema_overrides": {"x": "json"}}])
def test_the_limit_holds_inside_values_that_are_passed_over(tmp_path, filler, options):
    first, last = jsonl([{"id": 0, "x": 0}] * 50), jsonl([{"id": 2}])
    path = put(tmp_path, first + nested(512, filler) + nested(513, filler) + last)
    rows = read(path, on_bad_lines="skip", **options)
    assert [row["id"] for row in rows] == [0] * 50 + [1, 2]

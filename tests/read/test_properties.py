"""Any rows, any order and any cuts give what `json.loads` gives."""

import json
from dataclasses import replace

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from raysafe import SafeJSONDatasource
from raysafe.blocks.fields import walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.read.plan import LINE, START, STOP, unscanned_plan
from raysafe.read.task import Task
from tests.support.reading import assert_rows, blocks_of, jsonl, kept_lines, put, rows_of
from tests.support.rows import row_lists


def types_of(schema):
    return {
        path: (is_json_text(field), field.type.id if field.type.num_fields else field.type)
        for path, field in walk_fields(schema)
    }


@given(row_lists, st.booleans(), st.integers(1, 9), st.randoms(use_true_random=False))
def test_values_and_types_in_any_order(tmp_path_factory, rows, ensure_ascii, tasks, random):
    folder = tmp_path_factory.mktemp("rows")
    source = SafeJSONDatasource(
        put(folder, jsonl(rows, ensure_ascii=ensure_ascii)), on_mixed_types="json"
    )
    assert_rows(rows_of(source, tasks), rows)

    shuffled, cut = random.sample(rows, len(rows)), random.randint(0, len(rows))
    paths = [put(folder, shuffled[:cut], "b.jsonl"), put(folder, shuffled[cut:], "c.jsonl")]
    other = SafeJSONDatasource(paths, lines=True, on_mixed_types="json")
    assert_rows(rows_of(other, tasks), shuffled)
    assert types_of(other.schema) == types_of(source.schema)


@given(row_lists, st.data())
def test_every_line_is_read_once_for_any_cut(tmp_path_factory, rows, data):
    text = jsonl(rows).replace(b"\n", data.draw(st.sampled_from([b"\n", b"\r\n", b"\n \n"])))
    text = text.rstrip() if data.draw(st.booleans()) else text
    source = SafeJSONDatasource(put(tmp_path_factory.mktemp("rows"), text))
    spec = source._reader.tasks.read_spec(source.schema, 1 << 20)
    cuts = sorted({0, len(text), *data.draw(st.lists(st.integers(0, len(text))))})
    file = source._reader.plan.files[0]
    plan = unscanned_plan([file], spec.options)
    ranges = plan.ranges.repeat(len(cuts) - 1, axis=0)
    ranges[:, START], ranges[:, STOP], ranges[1:, LINE] = cuts[:-1], cuts[1:], 0
    found = pa.concat_tables(Task(spec, replace(plan, ranges=ranges), {})())
    assert_rows(found.to_pylist(), pa.concat_tables(blocks_of(source)).to_pylist())
    assert len(found) == len(rows)


@given(row_lists, st.integers(1, 4), st.integers(100, 2000))
def test_a_task_run_twice_yields_the_same_bounded_blocks(tmp_path_factory, rows, tasks, limit):
    source = SafeJSONDatasource(
        put(tmp_path_factory.mktemp("rows"), rows), max_block_bytes=limit, on_mixed_types="json"
    )
    for task in source.get_read_tasks(tasks):
        first, second = list(task()), list(task())
        assert repr([b.to_pylist() for b in first]) == repr([b.to_pylist() for b in second])
        assert sum(map(len, first)) == task.metadata.num_rows > 0
        assert sum(b.nbytes for b in first) <= limit or task.metadata.num_rows == 1


JUNK = [
    b"",
    b"{",
    b"}",
    b'"',
    b"\\",
    b",",
    b":",
    b"\xff",
    b"\0",
    b"\t",
    b"-",
    b".",
    b"e",
    b"0",
    b"N",
]


@given(row_lists, st.data(), st.sampled_from(["scan", "declared", "columns"]))
def test_a_damaged_line_is_judged_as_json_loads_does(tmp_path_factory, rows, data, mode):
    folder = tmp_path_factory.mktemp("rows")
    lines = jsonl({"id": 1, "v": row} for row in [rows[0], *rows]).splitlines()
    at = data.draw(st.integers(14, len(lines[-1]) - 1))
    lines[-1] = lines[-1][:at] + data.draw(st.sampled_from(JUNK)) + lines[-1][at + 1 :]
    lines.append(lines[0])
    try:
        expected, bad = [json.loads(line.decode()) for line in lines], []
        json.dumps(expected, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return  # The damage left a lone surrogate.
    except ValueError:
        expected, bad = [json.loads(line) for line in lines[:-2] + lines[-1:]], [len(lines) - 1]
    options = {}
    if mode == "declared":
        clean = SafeJSONDatasource(put(folder, expected, "clean.jsonl"))
        options = {"schema": clean.schema}
    elif mode == "columns":
        options, expected = {"columns": ["id"]}, [{"id": 1}] * len(expected)
    path = put(folder, b"\n".join(lines))
    source = SafeJSONDatasource(path, on_bad_lines="skip", bad_lines_path=folder / "bad", **options)
    assert_rows(rows_of(source), expected)
    assert [record["line"] for record in kept_lines(folder / "bad")] == bad

"""Absent keys, empty sides and blocks of different types, on a running Ray."""

import json

import pyarrow as pa
import pytest
import ray.data

import raysafe
from tests.support.reading import put

pytestmark = pytest.mark.usefixtures("local_ray")

CALLS = [
    {"id": 0, "note": None, "calls": [{"args": {"city": "Oslo"}}]},
    {"id": 1, "note": "x", "calls": [{"args": {"n": 2}}], "extra": True},
]


def written(ds, folder, **arguments):
    raysafe.write_json(ds, folder, **arguments)
    lines = [line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]
    return sorted(map(json.loads, lines), key=lambda row: row["id"])


def test_absent_keys_stay_absent_and_nulls_stay_null(tmp_path):
    ds = ray.data.read_datasource(raysafe.SafeJSONDatasource(put(tmp_path, CALLS)))
    assert written(ds.sort("id"), tmp_path / "read") == CALLS
    stepped = raysafe.map(ds, lambda row: row | {"new": None}, omit_nulls=True)
    assert written(stepped, tmp_path / "a") == [{"extra": None, "new": None} | r for r in CALLS]
    assert written(ds, tmp_path / "b", omit_nulls=False)[0]["extra"] is None


@pytest.mark.parametrize("part", ["a table", "a materialized read", "all materialized"])
def test_a_union_keeps_the_nulls_of_rows_that_no_scan_has_told_of(tmp_path, part):
    ds = raysafe.read_json(put(tmp_path, [{"id": 0, "x": 1}, {"id": 1}], "a.jsonl"))
    rows = [{"id": 2, "x": None}, {"id": 3, "x": 2}]
    if part == "a table":
        other = ray.data.from_arrow(pa.Table.from_pylist(rows))
    else:
        other = raysafe.read_json(put(tmp_path, rows, "b.jsonl")).materialize()
    united = ds.union(other).materialize() if part == "all materialized" else ds.union(other)
    assert written(united, tmp_path / "out")[2:] == rows


def test_a_union_of_reads_leaves_absent_keys_out(tmp_path):
    reads = [raysafe.read_json(put(tmp_path, [row], f"{row['id']}.jsonl")) for row in CALLS]
    assert written(raysafe.union(*reads), tmp_path / "out") == CALLS


def test_a_field_that_was_both_null_and_absent_is_named_once(tmp_path, caplog):
    ds = raysafe.read_json(put(tmp_path, [*CALLS, {"id": 2}]))
    assert written(ds, tmp_path / "out")[2] == {"id": 2, "note": None}
    (warning,) = [each.message for each in caplog.records if "include_record" in each.message]
    assert "note" in warning


def test_a_function_sees_nested_objects_as_they_were(tmp_path):
    ds = raysafe.read_json(put(tmp_path, CALLS), override_num_blocks=2)
    seen = raysafe.map(ds, lambda row: row | {"seen": json.dumps(row["calls"])}, omit_nulls=True)
    blocks = list(seen.iter_batches(batch_size=None, batch_format="pyarrow"))
    assert {block.field("calls").type for block in blocks} == {ds.schema().types[2]}
    texts = sorted(text for block in blocks for text in block["seen"].to_pylist())
    assert texts == [json.dumps(row["calls"]) for row in CALLS]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "kept", "rows"), [("inner", 1, 1), ("inner", 0, 0), ("full_outer", 0, 8)]
)
def test_a_join_with_few_rows_or_none_on_one_side(tmp_path, how, kept, rows):
    path = put(tmp_path, [{"id": n, "v": {"a": n}} for n in range(8)])
    ds = raysafe.read_json(path, override_num_blocks=2)
    few = raysafe.filter(ds, lambda row: row["id"] < kept)
    found = raysafe.join(ds, few, how, 3, right_suffix="_r").take_all()
    expected = [{"id": n, "v": {"a": n}, "v_r": {"a": n} if kept else None} for n in range(rows)]
    assert sorted(found, key=lambda row: row["id"]) == expected


@pytest.mark.slow
def test_a_shuffle_merges_blocks_by_the_type_rules():
    def grouped(one, other):
        ds = ray.data.from_arrow([pa.table({"k": [1], "x": each}) for each in (one, other)])
        return raysafe.map_groups(ds, "k", lambda group: group, num_partitions=2).take_all()

    found = grouped([7], pa.array([2**64 - 1], pa.uint64()))
    assert sorted(row["x"] for row in found) == [7, 2**64 - 1]
    with pytest.raises(raysafe.SchemaError, match="'x'"):
        grouped([2**53 + 1], [0.5])


def test_protect_leaves_the_context_of_its_input_alone():
    ds = ray.data.range(4)
    before = ds.context.target_max_block_size
    assert raysafe.protect(ds, max_block_bytes=1 << 20).context.target_max_block_size < before
    assert ds.context.target_max_block_size == before

"""`on_mixed_types` in `union` and the writers."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import raysafe
from raysafe import SchemaError
from tests.support.commands import snapshot
from tests.support.reading import dataset_table, put

pytestmark = pytest.mark.usefixtures("local_ray")
ROWS = [{"id": id, "v": v, "m": [{"k": v}]} for id, v in enumerate([9, 10, "n/a"])]
RESCUED = [
    *(row | {"_rescued": None} for row in ROWS[:2]),
    {"id": 2, "v": None, "m": [{"k": None}], "_rescued": {"v": "n/a", "m": {"0": {"k": "n/a"}}}},
]


def stored(folder):
    return raysafe.decode_json(pq.read_table(folder).sort_by("id"))


def same(ds):
    return raysafe.map_batches(ds, lambda table: table, "pyarrow")


@pytest.mark.parametrize("step", [lambda ds: ds, lambda ds: ds.materialize(), same])
def test_union(tmp_path, step):
    parts = enumerate((ROWS[:2], ROWS[2:]))
    datasets = [step(raysafe.read_json(put(tmp_path, rows, f"{at}.jsonl"))) for at, rows in parts]
    with pytest.raises(
        SchemaError, match="1 string, first in dataset 2; 2 numbers, first in dataset 1"
    ):
        raysafe.union(*datasets)
    for policy, rows in (("rescue", RESCUED), ("json", ROWS)):
        united = raysafe.union(*datasets, on_mixed_types=policy)
        assert raysafe.decode_json(dataset_table(united)) == rows


def test_a_string_column_of_nulls_is_no_mix():
    nulls = pa.table({"id": [0], "v": pa.array([None], pa.large_string())})
    lazy = [same(ray.data.from_arrow(t)) for t in (nulls, pa.table({"id": [1], "v": [5]}))]
    assert dataset_table(raysafe.union(*lazy))["v"].to_pylist() == [None, 5]


def test_write_parquet(tmp_path):
    ds = ray.data.from_arrow([pa.Table.from_pylist([row]) for row in ROWS])
    with pytest.raises(SchemaError, match="'v': 1 string, in the dataset; 2 numbers"):
        raysafe.write_parquet(ds, tmp_path / "error")
    assert not (tmp_path / "error").exists()
    for policy, rows in (("rescue", RESCUED), ("json", ROWS)):
        raysafe.write_parquet(ds, tmp_path / policy, on_mixed_types=policy)
        assert stored(tmp_path / policy) == rows


def test_a_mix_within_one_block(tmp_path):
    ds = ray.data.range(3, override_num_blocks=1).map(lambda r: r | {"v": [9, "n/a", 10][r["id"]]})
    for call in (
        lambda: raysafe.write_parquet(ds, tmp_path),
        lambda: raysafe.union(ds.materialize()),
    ):
        with pytest.raises(SchemaError, match="more than one kind"):
            call()
    raysafe.write_parquet(ds, tmp_path, on_mixed_types="rescue")
    assert [row["v"] for row in stored(tmp_path)] == [9, None, 10]
    raysafe.write_json(ds, tmp_path / "lines")
    assert '"v":"n/a"' in next((tmp_path / "lines").iterdir()).read_text()


def test_an_append_keeps_the_stored_kind(tmp_path):
    raysafe.write_parquet(ray.data.from_items([{"id": 0, "v": "bob"}]), tmp_path)
    before, numbers = snapshot(tmp_path), ray.data.from_items([{"id": n, "v": n} for n in (1, 2)])
    with pytest.raises(SchemaError, match="'v' holds strings: 2 misfits, in the dataset"):
        raysafe.write_parquet(numbers, tmp_path, mode="append")
    assert snapshot(tmp_path) == before
    raysafe.write_parquet(numbers, tmp_path, mode="append", on_mixed_types="rescue")
    assert [(row["v"], row["_rescued"]) for row in stored(tmp_path)] == [
        ("bob", None),
        (None, {"v": 1}),
        (None, {"v": 2}),
    ]


def test_a_step_before_a_union_is_not_held_to_the_other_sides_json_text(tmp_path):
    texts = raysafe.read_json(
        put(tmp_path, [{"id": 0, "x": "a"}, {"id": 1, "x": [1]}], "texts.jsonl")
    )
    plain = raysafe.read_json(put(tmp_path, [{"id": 2, "x": "[2]"}], "plain.jsonl"))
    united = raysafe.union(texts, raysafe.map(plain, lambda row: row))
    rows = raysafe.decode_json(dataset_table(united))
    assert [row["x"] for row in rows] == ["a", [1], "[2]"]


def _from_files(tmp_path, tables, **policy):
    (tmp_path / "files").mkdir(exist_ok=True)
    for number, table in enumerate(tables):
        pq.write_table(table, tmp_path / f"files/{number}.parquet")
    return dataset_table(raysafe.read_parquet(tmp_path / "files", **policy))


def _written(tmp_path, tables, **policy):
    raysafe.write_parquet(ray.data.from_arrow(tables), tmp_path / "out", **policy)
    return pq.read_table(tmp_path / "out")


def _as_json(tmp_path, tables):
    return put(tmp_path, [row for table in tables for row in table.to_pylist()])


def _converted(tmp_path, tables, **policy):
    raysafe.convert_json(_as_json(tmp_path, tables), tmp_path / "out", **policy)
    return pq.read_table(tmp_path / "out")


DOORS = {
    "read": lambda top, tables, **policy: dataset_table(
        raysafe.read_json(_as_json(top, tables), **policy)
    ),
    "convert": _converted,
    "concat_blocks": lambda _, tables, **policy: raysafe.concat_blocks(tables, **policy),
    "union": lambda _, tables, **policy: dataset_table(
        raysafe.union(*map(ray.data.from_arrow, tables), **policy)
    ),
    "read_parquet": _from_files,
    "write_parquet": _written,
}


@pytest.mark.parametrize("door", DOORS)
def test_strays_get_one_answer_at_every_door(tmp_path, door):
    tables = [pa.table({"id": range(99), "v": ["s"] * 99}), pa.table({"id": [99], "v": [[1]]})]
    with pytest.raises(SchemaError, match=r"'v': 99 strings, .*; 1 array"):
        DOORS[door](tmp_path, tables)
    result = DOORS[door](tmp_path, tables, on_mixed_types="rescue").sort_by("id")
    assert result["v"].to_pylist() == ["s"] * 99 + [None]
    assert raysafe.decode_json(result)[-1]["_rescued"] == {"v": [1]}


@pytest.mark.parametrize("door", DOORS)
def test_json_text_is_reported_at_every_door(tmp_path, door, caplog):
    tables = [pa.table({"id": [0], "v": ["s"]}), pa.table({"id": [1], "v": [[1]]})]
    rows = raysafe.decode_json(DOORS[door](tmp_path, tables).sort_by("id"))
    assert [row["v"] for row in rows] == ["s", [1]]
    assert caplog.text.count("JSON text, with strings in quotes") == 1


@pytest.mark.parametrize("door", ["concat_blocks", "union", "read_parquet"])
def test_a_part_without_rows_decides_nothing(tmp_path, door):
    tables = [pa.table({"v": pa.array([], pa.decimal128(5, 2))}), pa.table({"id": [0], "v": [0.5]})]
    assert DOORS[door](tmp_path, tables)["v"].to_pylist() == [0.5]


@pytest.mark.parametrize("door", ["concat_blocks", "union", "read_parquet", "write_parquet"])
def test_strays_are_counted_in_a_part_that_has_them_as_json_text(tmp_path, door):
    texts = pa.array(['["l"]', '"42"'], pa.json_())
    tables = [pa.table({"id": range(99), "v": ["s"] * 99}), pa.table({"id": [99, 100], "v": texts})]
    with pytest.raises(SchemaError, match=r"'v': 100 strings, .*; 1 array"):
        DOORS[door](tmp_path, tables)
    result = DOORS[door](tmp_path, tables, on_mixed_types="rescue").sort_by("id")
    assert result["v"].to_pylist()[-3:] == ["s", None, "42"]

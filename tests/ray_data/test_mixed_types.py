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
        SchemaError, match="strings, first in dataset 2; numbers, first in dataset 1"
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

"""Each step in the manual's table: JSON text keeps its mark, or the next helper names the cure."""

import re
from pathlib import Path

import pyarrow as pa
import pytest
import ray.data
from ray.data.expressions import col, lit

import raysafe
from raysafe import SafeJSONDatasource, SchemaError
from raysafe.blocks.json_text import json_text_paths
from tests.support.reading import dataset_blocks, dataset_table, put, read

pytestmark = pytest.mark.usefixtures("local_ray")
ROWS = [
    {"id": 1, "x": "plain", "m": {"v": "s"}, "big": 2**53 + 1},
    {"id": 2, "x": {"a": 1}, "m": {"v": [1]}, "big": None},
]
MANUAL = (Path(__file__).parents[2] / "docs/steps.md").read_text()
STEPS = dict(re.findall(r"^\| `(.*?)` \| (nothing|columns|all fields) \|", MANUAL, re.M))


def bare(path):
    return ray.data.read_datasource(SafeJSONDatasource(path))


def count_plain(ds, name="x"):
    return raysafe.filter(ds, lambda row: row[name] == "plain").count()


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
def test_a_step_loses_no_more_than_the_table_says_and_never_in_silence(tmp_path, step):
    ds = bare(put(tmp_path, ROWS))
    ds.context.execution_options.preserve_order = True
    other = ray.data.from_items([{"id": 1, "score": 5}, {"id": 2, "score": 6}])
    ds = eval(step, {"ds": ds, "other": other, "col": col}).materialize()
    name = "y" if "rename" in step else "x"
    kept = {
        path for block in dataset_blocks(ds) if len(block) for path in json_text_paths(block.schema)
    }
    assert (
        kept
        >= {"nothing": {("x",), ("m", "v")}, "columns": {("m", "v")}, "all fields": set()}[
            STEPS[step]
        ]
    )
    if (name,) not in kept:
        with pytest.raises(SchemaError, match=rf'raysafe.protect\(ds, json_fields=\("{name}",'):
            count_plain(ds, name)
        ds = raysafe.protect(ds, json_fields=[name, "m.v"])
    assert count_plain(ds, name) == 1


def test_the_table_has_every_step():
    assert len(STEPS) == MANUAL.count("\n| `")


USES = {
    "map": lambda ds, _: raysafe.map(ds, lambda row: row).count(),
    "map_batches": lambda ds, _: raysafe.map_batches(ds, lambda batch: batch).count(),
    "map_groups": lambda ds, _: raysafe.map_groups(ds, "id", lambda b: b, num_partitions=1).count(),
    "drop_duplicates": lambda ds, _: raysafe.drop_duplicates(ds, num_partitions=1).count(),
    "iter_batches": lambda ds, _: list(raysafe.iter_batches(ds)),
    "join": lambda ds, _: raysafe.join(ray.data.range(3), ds, "inner", 1).count(),
    "union": lambda ds, _: raysafe.union(ds, ds).count(),
    "write_json": raysafe.write_json,
    "write_parquet": raysafe.write_parquet,
}


@pytest.mark.parametrize("make", [raysafe.read_json, bare])
@pytest.mark.parametrize("use", USES)
def test_no_helper_or_writer_takes_json_text_for_strings(tmp_path, use, make):
    ds = make(put(tmp_path, ROWS)).with_column("n", col("id") + 1)
    with pytest.raises(Exception, match="dropped the mark"):  # A shuffle hides the error's class.
        USES[use](ds, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_right_side_of_rays_join_is_watched_too(tmp_path):
    with pytest.raises(SchemaError, match="dropped the mark"):
        count_plain(ray.data.range(3).join(raysafe.read_json(put(tmp_path, ROWS)), "inner", 1))


def test_plain_strings_may_take_the_place_of_json_text(tmp_path):
    ds = raysafe.read_json(put(tmp_path, ROWS), columns=["id", "x"])
    ways = [
        raysafe.protect(ds.with_column("x", lit("42")), json_fields=[]),
        raysafe.map(ds, lambda row: row | {"x": "42"}, schema={"x": pa.string()}).sort("id"),
        raysafe.map(raysafe.map(ds, lambda row: {"y": "42"}), lambda row: {"x": row["y"]}),
    ]
    for way in ways:
        raysafe.write_json(way, tmp_path / "out", mode="overwrite")
        assert [row["x"] for row in read(tmp_path / "out")] == ["42", "42"]
    assert count_plain(ds) == 1


@pytest.mark.slow
def test_the_writers_take_the_cure_too_and_parquet_is_watched_after_protect(tmp_path):
    ds = raysafe.read_json(put(tmp_path, ROWS)).with_column("n", col("id"))
    raysafe.write_parquet(ds, tmp_path / "out", json_fields=["x"])
    again = raysafe.protect(ray.data.read_parquet(tmp_path / "out"))
    assert count_plain(again) == 1
    with pytest.raises(SchemaError, match="dropped the mark"):
        count_plain(again.with_column("z", col("id")))


@pytest.mark.parametrize("make", [raysafe.read_json, bare])
@pytest.mark.parametrize("policy", ["error", "json"])
def test_no_result_depends_on_what_else_was_read(tmp_path, make, policy):
    datasets = [make(put(tmp_path, [{"id": 0, "x": x}], f"{x}.jsonl")) for x in (None, 5)]
    path = put(tmp_path, ROWS)
    for _ in range(40):
        SafeJSONDatasource(path)
    assert count_plain(make(path)) == 1
    united = raysafe.union(*datasets, on_mixed_types=policy)
    assert dataset_table(united, "x")["x"].to_pylist() == [5, None]
    assert count_plain(ray.data.from_items([{"x": "plain"}])) == 1

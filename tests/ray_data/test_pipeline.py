"""From the file to the output, inside a running Ray."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ray.data.expressions import col

import raysafe
from raysafe import DataError, FileError, SafeJSONDatasource, SchemaError
from raysafe.blocks.absence import unmarked
from raysafe.blocks.json_text import json_text_paths
from tests.support.commands import snapshot
from tests.support.reading import assert_rows, dataset_blocks, dataset_table, jsonl, put
from tests.support.rows import row_lists

pytestmark = pytest.mark.usefixtures("local_ray")
MIXED = [{"id": 1, "v": 1, "m": {"a": "x"}}, {"id": 2, "v": "42", "m": {"a": [1]}}]
AS_JSON = {"on_mixed_types": "json"}


def lines_of(folder):
    return sorted(
        line for file in folder.glob("*.jsonl") for line in file.read_bytes().splitlines()
    )


def written(ds, folder, **options):
    raysafe.write_json(ds, folder, mode="overwrite", **options)
    return sorted(map(json.loads, lines_of(folder)), key=lambda row: row["id"])


def test_chosen_lines_stay_byte_for_byte(tmp_path):
    lines = [
        b'{"score":%s, "t": "\\u00e9",  "k": {"n": null}}' % score
        for score in (b"0.10", b"0.90", b"1E0")
    ]
    ds = raysafe.read_json(put(tmp_path, b"\n".join(lines)), columns=["score"], include_record=True)
    kept = ds.filter(expr=col("score") > 0.5)
    for at, each in enumerate(
        (kept, kept.map(lambda row: row), raysafe.map(kept, lambda row: row))
    ):
        raysafe.write_json(each, tmp_path / str(at), column="_record")
        assert lines_of(tmp_path / str(at)) == lines[1:]


def test_omit_nulls_touches_neither_items_nor_json_text(tmp_path):
    rows = [
        {"id": 1, "v": {"n": None}, "l": [None, {"a": 1}, {"b": 2}]},
        {"id": 2, "v": 1, "m": {"k": 1}},
    ]
    assert (
        written(raysafe.read_json(put(tmp_path, rows)), tmp_path / "out", omit_nulls=True) == rows
    )


def test_row_functions_take_classes_and_rays_arguments(tmp_path):
    class Add:
        def __init__(self, step):
            self.step = step

        def __call__(self, row, times):
            return row | {"id": row["id"] + self.step * times}

    class Twice:
        async def __call__(self, row):
            yield row
            yield row | {"id": -row["id"]}

    actors = {"compute": ray.data.ActorPoolStrategy(size=1), "num_cpus": 0.25}
    ds = raysafe.map(
        raysafe.read_json(put(tmp_path, MIXED), **AS_JSON),
        Add,
        fn_constructor_args=[5],
        fn_args=[2],
        **actors,
    )
    ds = raysafe.filter(
        raysafe.flat_map(ds, Twice, **actors), lambda row, v: row["v"] == v, fn_kwargs={"v": "42"}
    )
    assert written(ds, tmp_path / "out") == [MIXED[1] | {"id": -12}, MIXED[1] | {"id": 12}]


def test_union_follows_the_type_rules_and_is_lazy(tmp_path):
    first = [{"id": 1, "v": "42", "n": 1, "wide": 2**53 + 1, "late": None, "m": {"a": 1}}]
    second = [{"id": 2, "v": 42, "n": 0.5, "wide": 0.5, "late": True, "m": {"b": 2}, "new": [1]}]
    paths = [put(tmp_path, first), put(tmp_path, second, "b.jsonl")]
    schema = SafeJSONDatasource(paths, **AS_JSON).schema
    for make in (
        raysafe.read_json,
        lambda path: ray.data.read_datasource(SafeJSONDatasource(path)),
        lambda path: raysafe.read_json(path).materialize(),
    ):
        ds = raysafe.union(*map(make, paths), **AS_JSON)
        assert all(unmarked(b.schema).equals(unmarked(schema), True) for b in dataset_blocks(ds))
        assert_rows(written(ds, tmp_path / "out"), first + second)
    datasets = list(map(raysafe.read_json, paths))
    paths[0].unlink()
    raysafe.union(*datasets, **AS_JSON)


def test_union_rounds_nothing_that_it_could_not_foresee():
    wide = ray.data.range(1).map(lambda _: {"id": 2**53 + 1})
    with pytest.raises(SchemaError, match="materialize"):
        raysafe.union(wide, ray.data.from_items([{"id": 0.5}])).take_all()
    ds = raysafe.union(wide.materialize(), ray.data.from_items([{"id": 0.5}]))
    assert sorted(row["id"] for row in ds.take_all()) == ["0.5", str(2**53 + 1)]


@pytest.mark.parametrize("order", [1, -1])
def test_after_rays_union_a_string_stays_a_string(tmp_path, order):
    plain = [{"id": 3, "v": "42", "m": {"a": "7"}}]
    first, second = [
        raysafe.read_json(put(tmp_path, rows, f"{len(rows)}.jsonl"), **AS_JSON)
        for rows in (MIXED, plain)
    ][::order]
    assert written(first.union(second), tmp_path / "json") == MIXED + plain
    raysafe.write_parquet(first.union(second), tmp_path / "parquet")
    assert raysafe.decode_json(pq.read_table(tmp_path / "parquet").sort_by("id")) == MIXED + plain


@pytest.mark.slow
def test_rays_own_steps_leave_a_folder_that_every_reader_opens(tmp_path):
    import datasets
    import duckdb
    import polars

    def drift(row):
        i = row["id"]
        extra = {"late": "x"} if i > 5 else {"ids": np.arange(i % 3 + 1)}
        return {
            "id": i,
            "n": i if i < 3 else 0.5,
            "none": None,
            "empty": {},
            "v": [i, "a", {"k": 1}][i % 3],
            "m": {"v": i if i < 6 else "s"},
        } | extra

    out = tmp_path / "out"
    out.mkdir()
    pq.write_table(
        pa.table({"id": pa.array([-1], pa.int32()), "old": ["kept"], "none": [None]}),
        out / "old.parquet",
    )
    raysafe.write_parquet(ray.data.range(9, override_num_blocks=3).map(drift), out, mode="append")
    expected = [
        {"id": -1, "old": "kept"},
        *json.loads(json.dumps([drift({"id": i}) for i in range(9)], default=np.ndarray.tolist)),
    ]
    table = pq.read_table(out)
    assert all(pq.read_table(file).schema.equals(table.schema) for file in out.iterdir())
    assert_rows(raysafe.decode_json(table.sort_by("id")), expected)
    protected = dataset_table(raysafe.protect(ray.data.read_parquet(out)))
    assert set(json_text_paths(protected.schema)) == {("empty",), ("v",), ("m", "v")}
    assert_rows(raysafe.decode_json(protected), expected)
    loaded = datasets.Dataset.from_parquet(f"{out}/*.parquet", cache_dir=str(tmp_path / "hf"))
    frame, relation = polars.read_parquet(out), duckdb.read_parquet(f"{out}/*.parquet")
    assert loaded.column_names == frame.columns == relation.columns == table.column_names
    assert len(loaded.to_list()) == len(frame) == len(relation.fetchall()) == 10


@pytest.mark.parametrize("write", [raysafe.write_json, raysafe.write_parquet])
def test_modes_and_a_failed_write(tmp_path, write):
    def fail_late(batch):
        if batch["id"][0] > 5:
            raise RuntimeError("late")
        return batch

    def count():
        return (
            len(lines_of(tmp_path)) if write is raysafe.write_json else len(pq.read_table(tmp_path))
        )

    for mode, rows in (("error", 3), ("append", 6), ("overwrite", 3)):
        write(ray.data.range(3), tmp_path, mode=mode)
        assert count() == rows
    before = snapshot(tmp_path)
    with pytest.raises(FileError, match="not empty"):
        write(ray.data.range(3), tmp_path)
    with pytest.raises(DataError, match="no rows"):
        write(ray.data.range(3).filter(lambda _: False), tmp_path, mode="overwrite")
    with pytest.raises(Exception, match="late"):
        write(
            ray.data.range(8, override_num_blocks=4).map_batches(fail_late),
            tmp_path,
            mode="overwrite",
        )
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("write", [raysafe.write_json, raysafe.write_parquet])
def test_rays_checkpoints_are_refused(tmp_path, write):
    from ray.data.checkpoint import CheckpointConfig

    ds = ray.data.range(3)
    ds.context.checkpoint_config = CheckpointConfig("id", str(tmp_path / "checkpoints"))
    with pytest.raises(raysafe.OptionError, match="checkpoint_config"):
        write(ds, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_overwrite_lets_ray_drop_no_task(tmp_path):
    def rows(failing):
        ds = ray.data.range(4, override_num_blocks=4)
        ds = ds.map(lambda row: {"id": row["id"] + 0 // (row["id"] - failing)})
        ds.context.max_errored_blocks = 1
        return ds

    raysafe.write_parquet(rows(failing=3), tmp_path)
    before, ds = snapshot(tmp_path), rows(failing=0)
    with pytest.raises(DataError, match="max_errored_blocks"):
        raysafe.write_parquet(ds, tmp_path, mode="overwrite")
    assert (snapshot(tmp_path), ds.context.max_errored_blocks) == (before, 1)
    raysafe.write_parquet(rows(failing=9), tmp_path, mode="overwrite")
    assert len(pq.read_table(tmp_path)) == 4


def test_a_failed_write_is_a_plain_file_error(tmp_path):
    def limit_files(batch):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, resource.RLIM_INFINITY))
        return {"t": ["x" * 2_000_000]}

    ds = ray.data.range(1).map_batches(limit_files, runtime_env={"env_vars": {"OWN_WORKER": "1"}})
    with pytest.raises(FileError, match=r"^Cannot write [^\n]*$"):
        raysafe.write_json(
            ds, tmp_path, ray_remote_args={"runtime_env": {"env_vars": {"OWN_WORKER": "1"}}}
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(row_lists, min_size=2, max_size=2))
def test_drifting_rows_through_every_step(tmp_path_factory, groups):
    folder = tmp_path_factory.mktemp("rows")
    groups = [
        [{"id": 99 * at + n} | row for n, row in enumerate(rows)] for at, rows in enumerate(groups)
    ]
    reads = (
        raysafe.read_json(put(folder, rows, f"{at}.jsonl"), **AS_JSON)
        for at, rows in enumerate(groups)
    )
    raysafe.write_parquet(
        raysafe.union(*(raysafe.map(ds, lambda row: row) for ds in reads), **AS_JSON),
        folder / "parquet",
    )
    ds = raysafe.protect(ray.data.read_parquet(folder / "parquet"))
    assert_rows(written(ds, folder / "json"), groups[0] + groups[1])


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}], ids=str)
@pytest.mark.parametrize("form", ["plain", "gzip", "xz"])
@pytest.mark.parametrize("is_bare", [False, True])
def test_later_steps_get_a_block_for_each_cpu(tmp_path, form, is_bare, options):
    import lzma

    data = jsonl({"id": index} for index in range(1000))
    path = put(
        tmp_path,
        {"plain": bytes, "gzip": gzip.compress, "xz": lzma.compress}[form](data),
        "a.jsonl" + ".xz" * (form == "xz"),
    )
    ds = (
        ray.data.read_datasource(SafeJSONDatasource(path, **options))
        if is_bare
        else raysafe.read_json(path, **options)
    )
    assert (
        sum(
            len(block) > 0
            for block in dataset_blocks(ds.map_batches(lambda batch: batch, batch_size=None))
        )
        >= 2
    )
    assert all(400 < part.count() < 600 for part in ds.split(2))


def test_a_function_may_leave_no_rows(tmp_path):
    ds = raysafe.read_json(put(tmp_path, MIXED), **AS_JSON)
    assert (
        raysafe.flat_map(ds, lambda _: []).count()
        == raysafe.filter(ds, lambda _: False).count()
        == 0
    )


@pytest.mark.parametrize(("order", "cure"), [(1, "raysafe.union"), (-1, "raysafe.protect")])
def test_blocks_that_ray_joins_after_its_union_are_refused(tmp_path, order, cure):
    marked = raysafe.read_json(put(tmp_path, MIXED), **AS_JSON)
    plain = raysafe.read_json(put(tmp_path, [{"id": 3, "v": "42"}], "b.jsonl"))
    first, second = [marked, plain][::order]
    assert written(raysafe.union(first, second).repartition(1), tmp_path / "out")[2]["v"] == "42"
    first.context.execution_options.preserve_order = True
    with pytest.raises(SchemaError, match=cure):
        written(first.union(second).repartition(1), tmp_path / "out")
    assert len(written(marked, tmp_path / "out") + written(plain, tmp_path / "out")) == 3

"""The reader inside a running Ray."""

import gzip
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import raysafe
from benchmarks.corpus import write_corpus
from raysafe import DataError, OptionError, SafeJSONDatasource, SchemaError
from raysafe.tasks import mapping
from tests.support.reading import dataset_blocks, dataset_table, jsonl, put, rows_of

pytestmark = pytest.mark.usefixtures("local_ray")
ROWS = [{"id": i, "text": "x" * (i % 700), "m": {"k": i % 3}} for i in range(12_000)]


def in_order(ds):
    ds.context.execution_options.preserve_order = True
    return ds


@pytest.mark.parametrize("prefix", ["", "local://"])
def test_a_distributed_scan_then_rows_in_file_order(tmp_path, monkeypatch, prefix):
    monkeypatch.setattr(mapping, "IN_PROCESS_BYTES", 0)
    put(tmp_path, ROWS[:9000], "a.jsonl")
    put(tmp_path, ROWS[9000:], "b.jsonl")
    ds = ray.data.read_datasource(SafeJSONDatasource(f"{prefix}{tmp_path}"), override_num_blocks=7)
    blocks = dataset_blocks(in_order(ds))
    assert len(blocks) == 7
    assert pa.concat_tables(blocks).to_pylist() == ROWS


def test_a_bad_line_in_a_distributed_scan_is_a_plain_error(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "IN_PROCESS_BYTES", 0)
    with pytest.raises(DataError, match="line 12001") as caught:
        SafeJSONDatasource(put(tmp_path, jsonl(ROWS) + b"oops"))
    assert type(caught.value) is DataError


def test_schema_and_count_read_nothing(tmp_path):
    path = put(tmp_path, ROWS)
    source = SafeJSONDatasource(path)
    datasets = [ray.data.read_datasource(source), raysafe.read_json(path)]
    path.unlink()
    for ds in datasets:
        assert (ds.count(), ds.schema().base_schema) == (len(ROWS), source.schema)


def test_max_block_bytes_holds_inside_ray(tmp_path):
    plain, packed = put(tmp_path, ROWS), put(tmp_path, gzip.compress(jsonl(ROWS)), "a.jsonl.gz")
    limit = 300_000
    for ds in (
        ray.data.read_datasource(SafeJSONDatasource(plain, max_block_bytes=limit)),
        raysafe.read_json(packed, max_block_bytes=limit),
        raysafe.read_json(plain, max_block_bytes=limit, infer="sample"),
    ):
        blocks = dataset_blocks(ds)
        assert max(block.nbytes for block in blocks) <= limit
        assert sum(map(len, blocks)) == len(ROWS)
    assert ray.data.DataContext.get_current().target_max_block_size > limit


def test_drifting_shards_become_parquet_that_opens_whole(tmp_path):
    import datasets

    (tmp_path / "in").mkdir()
    put(tmp_path / "in", [{"id": -1, "meta": {"subset": None}, "quality": 1}], "0.jsonl")
    rows = 1 + write_corpus("drift", 8_000_000, str(tmp_path / "in" / "1.jsonl"))
    raysafe.read_json(tmp_path / "in", override_num_blocks=6).write_parquet(tmp_path / "out")
    table = pq.read_table(tmp_path / "out")
    loaded = datasets.Dataset.from_parquet(f"{tmp_path}/out/*", cache_dir=str(tmp_path / "hf"))
    assert len(table) == len(loaded) == rows
    assert {meta["license"] for meta in loaded["meta"]} == {None, "cc-by"}
    assert set(table["quality"].to_pylist()) == {1, 0.5}


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}], ids=str)
def test_projection_is_pushed_down(tmp_path, options):
    path = put(tmp_path, jsonl(ROWS[:50]) + b'{"id": 99, "text": "\xff"}\n')
    ds = raysafe.read_json(path, on_bad_lines="skip", **options)
    chosen = ds.select_columns(["m", "id"]).materialize()
    assert dataset_table(chosen).to_pylist() == [{"m": r["m"], "id": r["id"]} for r in ROWS[:50]]
    assert chosen.columns() == ["m", "id"]
    assert "Project" not in chosen.stats()
    assert ds.count() == ds.select_columns("id").count() == 50
    assert ds.rename_columns({"id": "n"}).select_columns("n").sum("n") == sum(range(50))
    assert ds.filter(expr=ray.data.expressions.col("id") < 3).select_columns("m").count() == 3
    with pytest.raises((OptionError, ray.exceptions.RayTaskError), match=r"\bdi\b"):
        ds.select_columns("di").take(1)


def test_take_reads_only_the_first_ranges(tmp_path):
    path = put(tmp_path, jsonl(ROWS) * 4 + b"a read of the end would fail\n")
    ds = raysafe.read_json(path, schema=pa.Table.from_pylist(ROWS).schema)
    assert in_order(ds).take(5) == ROWS[:5]


@pytest.mark.slow
def test_tasks_without_rows_do_not_break_groupby(tmp_path):
    put(tmp_path, b"\n" * 10, "a.jsonl")
    put(tmp_path, [{"k": "a"}, {"k": "a"}], "b.jsonl")
    for options in ({}, {"schema": pa.schema([("k", pa.string())])}):
        ds = raysafe.read_json(tmp_path, override_num_blocks=2, **options)
        assert ds.groupby("k").map_groups(lambda g: {"n": [len(g["k"])]}).take_all() == [{"n": 2}]


def test_an_input_without_rows(tmp_path):
    path = put(tmp_path, b"")
    for ds in (raysafe.read_json(path), ray.data.read_datasource(SafeJSONDatasource(path))):
        assert (ds.count(), ds.take_all()) == (0, [])


def test_a_misfit_in_a_task_keeps_its_class(tmp_path):
    ds = raysafe.read_json(put(tmp_path, [{"id": "x"}]), schema=pa.schema([("id", pa.int8())]))
    with pytest.raises(SchemaError, match="line 1"):
        ds.take_all()


def test_a_datasource_survives_pickling(tmp_path):
    source = SafeJSONDatasource(put(tmp_path, [{"id": 1}], "k=v/a.jsonl"))
    assert rows_of(pickle.loads(pickle.dumps(source))) == [{"id": 1, "k": "v"}]

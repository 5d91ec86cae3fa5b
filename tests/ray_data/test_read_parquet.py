"""`read_parquet` on folders that other programs wrote, against their own readers."""

import datetime
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import raysafe
from raysafe import DataError, FileError, OptionError, SchemaError
from raysafe.corpus.arguments import request_for
from raysafe.parquet.planning import plan_parquet
from raysafe.parquet.task import ParquetTask
from raysafe.stores import retries
from raysafe.write.formats import parquet_reading
from tests.support.reading import dataset_blocks, put

on_ray = pytest.mark.usefixtures("local_ray")
NOON = datetime.datetime(2031, 3, 4, 12)
TABLE = pa.table(
    {
        "id": [1, 2, 3],
        "k": ["a b", "c/d", None],
        "m": [{"l": ["x"], "n": 0.5}, None, {"l": [], "n": None}],
        "at": [NOON, None, NOON],
    }
)


def write(folder, name, table, **options):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        table if isinstance(table, pa.Table) else pa.table(table), folder / name, **options
    )


def blocks(folder, limit=128 << 20, **options):
    """What the tasks give, without Ray."""
    plan = plan_parquet(request_for(folder, {"file_extensions": None} | options))
    tasks = (ParquetTask(plan.spec, parts, limit) for parts in plan.tasks(2, None, 0))
    for block in (block for task in tasks for block in task()):
        assert block.schema.equals(plan.spec.schema, check_metadata=True)
        yield block


def rows(folder, **options):
    return by_id(row for block in blocks(folder, **options) for row in raysafe.decode_json(block))


def by_id(found):
    return sorted(found, key=lambda row: row.get("id", 0))


def by_pyarrow(folder):
    pq.write_to_dataset(TABLE, folder, partition_cols=["k"])
    return pq.read_table(folder, partitioning=pa.dataset.partitioning(flavor="hive")).to_pylist()


def by_pandas(folder):
    TABLE.to_pandas().set_index("id").to_parquet(folder / "a.parquet")
    return pa.Table.from_pandas(pd.read_parquet(folder).reset_index()).to_pylist()


def by_polars(folder):
    import polars as pl

    pl.from_arrow(TABLE).with_columns(n=pl.Series([7, None, 7])).write_parquet(
        folder, partition_by=["k", "n"]
    )
    return pl.read_parquet(folder).to_dicts()


def by_duckdb(folder):
    import duckdb

    duckdb.from_arrow(TABLE).write_parquet(f"{folder}/t", partition_by=["k"])
    read = duckdb.read_parquet(f"{folder}/t/*/*.parquet", hive_partitioning=True)
    return pa.table(read).to_pylist()


def by_datasets(folder):
    import datasets

    datasets.Dataset(TABLE).to_parquet(folder / "a.parquet")
    return datasets.Dataset.from_parquet(str(folder / "a.parquet"), keep_in_memory=True).to_list()


@pytest.mark.parametrize("program", [by_pyarrow, by_pandas, by_polars, by_duckdb, by_datasets])
def test_a_folder_gives_what_its_own_program_reads(tmp_path, program):
    expected = by_id(program(tmp_path))
    assert rows(tmp_path) == expected


@on_ray
def test_a_folder_of_rays_gives_what_ray_reads(tmp_path):
    ray.data.from_arrow(TABLE.drop_columns("k")).write_parquet(tmp_path)
    expected = pa.concat_tables(dataset_blocks(ray.data.read_parquet(tmp_path))).to_pylist()
    assert pa.concat_tables(dataset_blocks(raysafe.read_parquet(tmp_path))).to_pylist() == expected


@pytest.mark.parametrize("path", ["", "t", "t/k=1", "t/*/*.parquet"])
def test_a_delta_table_is_refused(tmp_path, path):
    pytest.importorskip("deltalake")
    source = put(tmp_path, [{"id": 1, "k": 1}])
    raysafe.convert_json(source, tmp_path / "t", to="delta", partition_by=["k"])
    with pytest.raises(FileError, match=r"is a Delta table.*DeltaTable"):
        rows(tmp_path / path)
    assert rows(list(tmp_path.glob("t/*/*.parquet"))) == [{"id": 1, "k": "1"}]


@pytest.mark.parametrize(
    ("log", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x.commit", "Hudi")]
)
def test_other_tables_are_refused(tmp_path, log, kind):
    write(tmp_path, "data/a.parquet", {"id": [1]})
    put(tmp_path, [], "metadata/notes.json")
    assert rows(tmp_path) == [{"id": 1}]
    put(tmp_path, [], log)
    with pytest.raises(FileError, match=kind):
        rows(tmp_path / "data")


def test_a_folder_gives_a_column_only_to_the_files_that_lack_it(tmp_path):
    write(tmp_path, "jan/lang=en/a.parquet", {"id": [1, 2], "lang": ["en-US", None], "n": [1, 2]})
    write(tmp_path, "feb/x/lang=de/a.parquet", {"id": [3], "n": [0.5]})
    write(tmp_path, "a.parquet", {"id": [4]})
    assert [row["lang"] for row in rows(tmp_path)] == ["en-US", None, "de", None]
    assert len(rows(tmp_path / "feb", columns=["lang"])) == 1


def test_int96_times_keep_their_year_and_their_digits(tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 0, 0, 0, 7), None]
    table = pa.table({"id": [1, 2, 3], "at": times, "l": [[each] for each in times]})
    write(tmp_path, "a.parquet", table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert rows(tmp_path) == table.to_pylist()
    fine = {"id": [4], "at": pa.array([1_000_000_001], pa.timestamp("ns"))}
    write(tmp_path, "b.parquet", fine, use_deprecated_int96_timestamps=True)
    with pytest.raises(DataError, match="INT96 times with nanoseconds in 'at'"):
        rows(tmp_path)


@on_ray
def test_rays_tensors_are_nested_lists_of_each_shape(tmp_path):
    values = [np.arange(6).reshape(2, 3), np.arange(6).reshape(3, 2)]
    for files in ([0], [1], [0, 1]):
        items = [{"id": 2 * len(files) + at, "t": values[at]} for at in files]
        ray.data.from_items(items, override_num_blocks=1).write_parquet(tmp_path)
    assert [row["t"] for row in rows(tmp_path)] == [each.tolist() for each in values * 2]


def test_zones_merge(tmp_path):
    instant = NOON.replace(tzinfo=datetime.timezone.utc)
    for id, zone in enumerate(["UTC", "Etc/UTC", "Asia/Tokyo"]):
        at = pa.array([instant], pa.timestamp("us", zone))
        write(tmp_path, f"{id}.parquet", {"id": [id], "at": at})
    assert [row["at"] for row in rows(tmp_path)] == [instant] * 3


def test_a_named_range_index_has_its_values(tmp_path):
    frame = pd.DataFrame({"v": range(5)}, pd.RangeIndex(10, 20, 2, name="id"))
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    write(tmp_path, "b.parquet", {"id": [0.5], "v": [9]})
    assert [row["id"] for row in rows(tmp_path)] == [0.5, 10, 12, 14, 16, 18]
    assert len(rows(tmp_path, columns=["id"])) == 6


def test_files_without_a_suffix_are_known_by_their_start(tmp_path, caplog):
    write(tmp_path, "k=1/000000_0", {"id": [1]})
    (tmp_path / "LICENSE").write_text("No Parquet.")
    write(tmp_path, "k=1/a.parquet.tmp", {"id": [1]})
    assert rows(tmp_path) == [{"id": 1, "k": "1"}]
    assert "LICENSE" in caplog.text


def test_a_column_that_is_not_asked_for_stops_nothing(tmp_path):
    write(tmp_path, "a.parquet", {"id": [1], "v": ["a"], "a.b": [1], "a": [{"b": 2}]})
    write(tmp_path, "b.parquet", {"id": [2], "v": [7]})
    assert rows(tmp_path, columns=["id", "a.b"]) == [{"id": 1, "a.b": 1}, {"id": 2, "a.b": None}]
    with pytest.raises(OptionError, match="Unknown columns"):
        rows(tmp_path, columns=["idd"])


@pytest.mark.parametrize("nest", ["flat", "struct", "json"])
def test_a_tiny_file_that_unpacks_to_much_is_read_in_bounded_parts(tmp_path, nest):
    text = pa.array([None] * 100 + [0] * 400, pa.int32())
    text = pa.DictionaryArray.from_arrays(text, ['"' + "x" * 100_000 + '"'])
    if nest == "struct":
        text = pa.StructArray.from_arrays([text], ["inner"])
    elif nest == "json":
        text = text.dictionary_decode().cast(pa.json_())
    write(tmp_path, "a.parquet", {"text": text}, store_schema=nest == "json", compression="zstd")
    assert (tmp_path / "a.parquet").stat().st_size < 20_000
    with mock.patch.object(parquet_reading, "_MOST_BYTES", 2 << 20):
        plan = plan_parquet(request_for(tmp_path, {"file_extensions": None}))
        tables = list(parquet_reading.read_tables(plan.spec.store, plan.groups[0].described))
    assert sum(map(len, tables)) == 500
    assert max(table.nbytes for table in tables) < 2.1 * (1 << 20)


def test_a_read_goes_on_after_a_transient_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0)
    failures = [ConnectionError()]

    def start():
        yield from (1, 2)
        if failures:
            raise failures.pop()
        yield 3

    store = request_for(tmp_path, {}).location.store
    assert list(parquet_reading._resumed(store, "a", start)) == [1, 2, 3]


@on_ray
def test_count_and_schema_read_no_data(tmp_path):
    write(tmp_path, "k=1/a.parquet", {"id": range(9)}, row_group_size=2)
    ds = raysafe.read_parquet(tmp_path, shuffle="files", override_num_blocks=3)
    assert sorted(row["id"] for row in ds.take_all()) == list(range(9))
    ds = raysafe.read_parquet(tmp_path)
    write(tmp_path, "k=1/a.parquet", {"id": [0]})
    assert (ds.count(), ds.schema().names) == (9, ["id", "k"])
    with pytest.raises(FileError, match="changed"):
        ds.take_all()


@on_ray
def test_files_without_rows_give_their_schema(tmp_path):
    write(tmp_path, "a.parquet", TABLE[:0])
    ds = raysafe.read_parquet(tmp_path)
    assert (ds.count(), ds.schema().names, ds.take_all()) == (0, TABLE.column_names, [])


@pytest.mark.parametrize("name", ["filter", "tensor_column_schema", "dataset_kwargs"])
def test_an_argument_of_rays_own_reader_is_refused_by_name(tmp_path, name):
    with pytest.raises(TypeError, match=f"no argument {name}"):
        raysafe.read_parquet(tmp_path, **{name: None})


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([pa.table([[1], [2]], names=["a", "a"])], "0.parquet has two fields that are named a"),
        ([{"k": [1]}, {"id": [2]}], "1.parquet lies in the folder k=x"),
        ([{"v": [1]}, {"v": ["a"]}], r"1 string, first in \S+1.parquet"),
        (
            [{"t": [datetime.datetime(9999, 12, 31)]}, {"t": pa.array([1], pa.timestamp("ns"))}],
            r"0.parquet: Field 't'.*Read that file apart",
        ),
    ],
)
def test_what_no_one_schema_holds_names_its_file(tmp_path, tables, message):
    for number, table in enumerate(tables):
        write(tmp_path, f"k=x/{number}.parquet", table)
    with pytest.raises(SchemaError, match=message):
        rows(tmp_path)


def test_the_keys_of_maps_widen(tmp_path):
    for id, key in enumerate([pa.int32(), pa.int64()]):
        write(tmp_path, f"{id}.parquet", {"m": pa.array([[(id, "a")]], pa.map_(key, pa.string()))})
    assert rows(tmp_path) == [{"m": {0: "a"}}, {"m": {1: "a"}}]

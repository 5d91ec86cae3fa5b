"""`map_batches`, `from_arrow`, `protect` and `write_json` inside a running Ray."""

import os
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import raysafe
from raysafe.blocks.absence import unmarked
from tests.support.reading import assert_rows, dataset_blocks, dataset_table, put, read

pytestmark = pytest.mark.usefixtures("local_ray")
WIDE = 2**53 + 1
MIXED = [
    {"id": 0, "x": 0.1 + 0.2, "m": {"args": {"a": [1, None]}, "n": WIDE}, "c": ["é\u2028", 1]},
    {"id": 1, "x": float("nan"), "m": {"args": "text", "n": None}, "c": []},
    {"id": 2, "x": 5e-324, "m": {"args": 10**30}},
]


@pytest.mark.slow
def test_jsonl_to_tokens_to_parquet(tmp_path):
    import datasets

    rows = [
        {"id": i, "text": "ab" * (i % 7 if i < 12_000 else 3), "tags": ["x", "y"][: i % 3]}
        | {"m": {"n": WIDE if i % 2 else None}}
        for i in range(25_000)
    ]

    def tokenize(batch):
        batch["ids"] = [np.frombuffer(t.encode(), np.uint8).astype(np.int32) for t in batch["text"]]
        return batch

    out = tmp_path / "out"
    ds = raysafe.read_json(put(tmp_path, rows), override_num_blocks=5)
    raysafe.map_batches(ds, tokenize, batch_size=10_000).write_parquet(out)
    expected = [row | {"ids": list(row["text"].encode())} for row in rows]
    assert pq.read_table(out).schema.field("ids").type == pa.large_list(pa.int32())
    assert pq.read_table(out).sort_by("id").to_pylist() == expected
    assert dataset_table(ray.data.read_parquet(out)).to_pylist() == expected
    loaded = datasets.Dataset.from_parquet(f"{out}/*", cache_dir=str(tmp_path / "hf"))
    assert loaded.sort("id").to_list() == expected


def test_classes_generators_and_rays_arguments(tmp_path):
    class Add:
        def __init__(self, step):
            self.step = step

        def __call__(self, frame, times):
            return frame.assign(id=frame["id"] + self.step * times)

    class Same:
        async def __call__(self, table):
            return table

    def twice(batch, *, gap):
        yield batch
        yield batch | {"id": batch["id"] + gap}

    ds = source = raysafe.read_json(put(tmp_path, MIXED))
    actors = {"compute": ray.data.ActorPoolStrategy(size=1), "num_cpus": 0.25}
    ds = raysafe.map_batches(ds, Add, "pandas", fn_constructor_args=[5], fn_args=[2], **actors)
    ds = raysafe.map_batches(ds, Same, "pyarrow", **actors)
    ds = raysafe.map_batches(ds, twice, fn_kwargs={"gap": 10}, batch_size=2)
    table = dataset_table(ds)
    assert unmarked(table.schema).equals(unmarked(source.schema().base_schema), True)
    expected = [row | {"id": row["id"] + gap} for gap in (10, 20) for row in MIXED]
    assert_rows(raysafe.decode_json(table), expected)


@pytest.mark.slow
def test_from_arrow_and_protect_bound_and_promote(tmp_path):
    table = pa.table({"id": range(3000), "s": [{"t": ["x" * 1000]}] * 3000})
    pq.write_table(table, tmp_path / "a.parquet")
    for ds in (
        raysafe.from_arrow([table[:10], table[10:]], max_block_bytes=200_000),
        raysafe.protect(ray.data.read_parquet(tmp_path), max_block_bytes=200_000),
        raysafe.protect(ray.data.from_pandas(table.to_pandas()), max_block_bytes=200_000),
    ):
        assert max(block.get_total_buffer_size() for block in dataset_blocks(ds)) <= 200_000
        assert dataset_table(ds).equals(raysafe.promote(table))
    assert ray.data.DataContext.get_current().target_max_block_size > 200_000


@pytest.mark.parametrize("compression", [None, "gzip", "zstd", "bz2", "xz", "lz4", "brotli"])
def test_read_filter_write_gives_back_the_values(tmp_path, compression):
    ds = raysafe.read_json(put(tmp_path, [*MIXED, {"id": 3}]))
    ds = ds.filter(expr=ray.data.expressions.col("id") < 3)
    raysafe.write_json(ds, tmp_path / "out", compression=compression)
    assert_rows(sorted(read(tmp_path / "out"), key=lambda row: row["id"]), MIXED)


def test_json_fields_that_lost_their_mark(tmp_path):
    ds = ray.data.from_arrow(pa.table({"m": [[{"args": "[1]"}]], "plain": ["[1]"]}))
    raysafe.write_json(ds, tmp_path, json_fields=["m[].args"])
    assert read(tmp_path) == [{"m": [{"args": [1]}], "plain": "[1]"}]


def test_types_that_json_lacks(tmp_path):
    table = pa.table({"at": [datetime(2024, 5, 1)], "d": [Decimal("1.10")], "b": [b"\xff"]})
    raysafe.write_json(ray.data.from_arrow(table), tmp_path)
    assert read(tmp_path) == [{"at": "2024-05-01T00:00:00", "d": "1.10", "b": "/w=="}]


def test_a_writer_that_dies_leaves_each_row_once(tmp_path):
    marker = tmp_path / "died"

    def die_once(table):
        yield table[:50]
        yield table[50:60]
        yield table[60:70]
        if not marker.exists():
            marker.touch()
            os._exit(1)
        yield table[70:]

    ds = ray.data.range(100, override_num_blocks=1)
    ds.context.target_max_block_size = 1
    raysafe.write_json(ds.map_batches(die_once, batch_format="pyarrow"), tmp_path / "out")
    assert marker.exists()
    assert read(tmp_path / "out") == [{"id": index} for index in range(100)]
    assert len(list((tmp_path / "out").iterdir())) == 1

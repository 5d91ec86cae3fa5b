"""Inputs past 2 GiB. Memory is measured in a new driver with a Ray of its own."""

import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import ray.data
from isal import igzip

import raysafe
from benchmarks.corpus import write_corpus
from benchmarks.isolate import isolated
from raysafe import SafeJSONDatasource
from raysafe.blocks.json_text import is_json_text
from tests.support.reading import put

pytestmark = [pytest.mark.big, pytest.mark.timeout(900)]
MOST_MEBIBYTES = 600


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "a.jsonl"
    yield path, write_corpus("text", 2_400_000_000, str(path))
    path.unlink()


def peak(folder, rows, reads=1):
    result = isolated("benchmarks.readers", "datasource", folder, reads)
    print(folder.name, result)
    assert result.get("rows") == rows, result
    return result["mebibytes"]


def summary(ds):
    """Every id, and the size of the largest block."""

    def summarize(block):
        return pa.table({"id": block["id"], "bytes": np.full(len(block), block.nbytes)})

    parts = ds.materialize().map_batches(summarize, batch_format="pyarrow", batch_size=None)
    parts.context.execution_options.preserve_order = True
    table = pa.concat_tables(parts.iter_batches(batch_format="pyarrow", batch_size=None))
    return table["id"].to_pylist(), pc.max(table["bytes"]).as_py()


def test_memory_does_not_grow_with_the_file(corpus, folder):
    # One read of the small file is two tasks a worker, too few to reach a worker's usual peak.
    tenth = peak(folder, write_corpus("text", 240_000_000, str(folder / "a.jsonl")), reads=5)
    peaks = [peak(corpus[0].parent, corpus[1]) for _ in range(3)]  # They differ by up to a tenth.
    assert max(peaks) <= MOST_MEBIBYTES
    assert np.median(peaks) <= 1.25 * tenth


def test_memory_of_a_gzip_file(corpus, folder):
    with corpus[0].open("rb") as plain, igzip.open(folder / "a.jsonl.gz", "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)
    assert peak(folder, corpus[1]) <= MOST_MEBIBYTES


def test_memory_of_an_array_on_one_line(corpus, folder):
    rows = 0
    with corpus[0].open("rb") as lines, (folder / "a.json").open("wb") as out:
        while out.tell() < 10**9:
            out.write((b"," if rows else b"[") + next(lines)[:-1])
            rows += 1
        out.write(b"]")
    assert peak(folder, rows) <= MOST_MEBIBYTES


@pytest.mark.usefixtures("local_ray")
class TestOnRay:
    def test_every_row_once_in_blocks_of_4_mib(self, corpus):
        source = SafeJSONDatasource(corpus[0], max_block_bytes=4 << 20)
        ids, largest = summary(ray.data.read_datasource(source))
        assert sorted(ids) == list(range(corpus[1]))
        assert largest <= 4 << 20

    def test_map_batches_then_materialize(self, corpus):
        ds = ray.data.read_datasource(SafeJSONDatasource(corpus[0]))
        ids, _ = summary(ds.map_batches(lambda batch: batch, batch_size=10_000))
        assert sorted(ids) == list(range(corpus[1]))

    def test_one_group_of_everything(self, corpus):
        def measure(group):
            return {
                "rows": [len(group)],
                "bytes": [pc.sum(pc.binary_length(group["text"])).as_py()],
            }

        ds = ray.data.read_datasource(SafeJSONDatasource(corpus[0]))
        grouped = ds.with_column("key", ray.data.expressions.lit(1)).groupby("key")
        (group,) = grouped.map_groups(measure, batch_format="pyarrow").take_all()
        assert group["rows"] == corpus[1]
        assert group["bytes"] > 2**31

    def test_a_row_of_300_mb(self, folder):
        rows = [{"t": "a"}, {"t": "é\n" * 37_500_000}, {"t": "z"}]
        ds = ray.data.read_datasource(SafeJSONDatasource(put(folder, rows)))
        ds.context.execution_options.preserve_order = True
        assert ds.take_all() == rows

    def test_from_arrow_then_shuffle_and_sort(self):
        chunk = pa.array([{"s": f"{index:04}" * 16_384} for index in range(1024)])
        table = pa.table({"id": range(33 * 1024), "x": pa.chunked_array([chunk] * 33)})
        ds = raysafe.from_arrow(table).random_shuffle(seed=0).sort("id")
        ds.context.execution_options.preserve_order = True
        start = 0
        for block in ds.iter_batches(batch_format="pyarrow", batch_size=None):
            assert block.equals(raysafe.promote(table.slice(start, len(block))))
            start += len(block)
        assert start == len(table)

    def test_duplicates_in_one_partition_past_2_gib(self, corpus):
        ds = raysafe.read_json(corpus[0], columns=["id", "text"])
        some = ds.filter(expr=ray.data.expressions.col("id") < 5000)
        ids, _ = summary(raysafe.drop_duplicates(ds.union(some), num_partitions=1))
        assert sorted(ids) == list(range(corpus[1]))

    def test_a_document_that_is_repeated_a_million_times(self):
        def documents(batch):
            return {"id": batch["id"], "text": ["x" * 2500] * len(batch["id"])}

        ds = raysafe.map_batches(ray.data.range(10**6, override_num_blocks=40), documents)
        kept = raysafe.drop_duplicates(ds, "text", num_partitions=4).materialize()
        assert kept.count() == 1
        assert re.search(r"num rows per block: 1 min, 1 max, 1 mean, 40 total", kept.stats())

    def test_a_group_past_2_gib_and_batches_of_it(self, corpus):
        def measure(group):
            return {
                "rows": [len(group)],
                "bytes": [pc.sum(pc.binary_length(group["text"])).as_py()],
            }

        ds = raysafe.read_json(corpus[0], columns=["id", "text"])
        skewed = raysafe.map_batches(
            ds, lambda t: t.append_column("key", pc.greater(t["id"], 9)), "pyarrow", batch_size=None
        )
        groups = raysafe.map_groups(skewed, "key", measure, "pyarrow", num_partitions=1).take_all()
        small, large = sorted(groups, key=lambda group: group["rows"])
        assert (small["rows"], large["rows"]) == (10, corpus[1] - 10)
        assert large["bytes"] > 2**31
        (batch,) = raysafe.iter_batches(ds, batch_size=corpus[1], batch_format="pyarrow")
        assert batch["text"].nbytes > 2**31

    def test_a_join_on_one_key_past_2_gib(self, corpus):
        ds = raysafe.read_json(corpus[0], columns=["id", "text"], schema_overrides={"text": "json"})
        ds = raysafe.map_batches(
            ds, lambda t: t.append_column("key", pa.repeat(1, len(t))), "pyarrow", batch_size=None
        )
        joined = raysafe.join(ds, ray.data.from_items([{"key": 1, "s": 2}]), "inner", 2, ["key"])

        def measure(table):
            assert is_json_text(table.field("text"))
            return {"rows": [len(table)], "bytes": [table["text"].nbytes]}

        parts = raysafe.map_batches(joined, measure, "pyarrow", batch_size=None).take_all()
        assert sum(part["rows"] for part in parts) == corpus[1]
        assert sum(part["bytes"] for part in parts) > 2**31

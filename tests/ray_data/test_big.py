"""Inputs past 2 GiB. Memory is measured in a new driver with a Ray of its own."""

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

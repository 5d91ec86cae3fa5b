"""`raysafe.Corpus`: rows by number, streams, shards and other processes."""

import gzip
import json
import multiprocessing
import os
import pickle
import random
import subprocess
import sys
from collections import Counter
from unittest import mock

import pyarrow as pa
import pytest

from raysafe import Corpus, OptionError, SafeJSONDatasource
from raysafe.corpus.arguments import OPTION_NAMES
from raysafe.ray_data.datasource import option_names
from raysafe.scan import full_scan
from tests.support import stores
from tests.support.reading import bytes_read, jsonl, put, rows_of

ROWS = [
    {"id": n, "text": "word " * (n % 50), "meta": {"a": n, "b": "x"}, "any": [n] if n % 2 else {}}
    for n in range(900)
]


@pytest.fixture
def folder(tmp_path):
    put(tmp_path, ROWS[:300], "in/a.jsonl")
    put(tmp_path, gzip.compress(jsonl(ROWS[300:600])), "in/b.jsonl.gz")
    put(tmp_path, b"", "in/c.jsonl")
    put(tmp_path, json.dumps(ROWS[600:], indent=1).encode(), "in/d/e.json")
    return tmp_path / "in"


def test_it_takes_the_options_of_the_datasource():
    assert {"paths", *OPTION_NAMES} == set(option_names())
    with pytest.raises(TypeError, match="Did you mean on_bad_lines"):
        Corpus("anything", on_bad_line="skip")


def test_rows_are_numbered_as_by_row_id_however_the_files_are_listed(folder):
    paths = [folder / "d", folder / "b.jsonl.gz", folder / "a.jsonl"]
    corpus = Corpus(paths)
    assert (len(corpus), list(corpus), corpus.report.rows) == (900, ROWS, 900)
    with_ids = rows_of(SafeJSONDatasource(paths, include_row_id=True))
    assert Corpus(paths, include_row_id=True).take(row["_row_id"] for row in with_ids) == with_ids


def test_single_rows(folder):
    corpus = Corpus(folder)
    assert [corpus[at] for at in (0, 299, 300, 899, -1)] == [ROWS[n] for n in (0, 299, 300, -1, -1)]
    found = corpus.take([700, 5, 3, 5])
    assert found == [ROWS[n] for n in (700, 5, 3, 5)]
    assert found[1] is not found[3]
    assert corpus.take([]) == []
    with pytest.raises(IndexError, match="no row 900"):
        corpus[900]


def test_bad_lines_have_no_number(tmp_path):
    path = put(tmp_path, b'oops\n{"id": 0}\n[1]\n\n{"id": 1} {"id": 2}\n{"id"\n{"id": 3}')
    corpus = Corpus(path, on_bad_lines="skip")
    assert [corpus[at] for at in range(len(corpus))] == list(corpus)
    assert list(corpus) == rows_of(SafeJSONDatasource(path, on_bad_lines="skip"))


def test_an_empty_corpus(tmp_path):
    corpus = Corpus(put(tmp_path, b""))
    assert (len(corpus), list(corpus), corpus.sample(3), list(corpus.shard(1, 2))) == (
        0,
        [],
        [],
        [],
    )
    assert pa.table(corpus).num_rows == 0


@pytest.mark.parametrize("parts", [1, 7, 1000])
@pytest.mark.parametrize("shuffle", [None, "blocks"])
def test_shards_cover_all_rows_once(folder, parts, shuffle):
    corpus = Corpus(folder, shuffle=shuffle, columns=["id"])
    shards = [corpus.shard(rank, parts) for rank in range(parts)]
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    ids = [row["id"] for shard in shards for row in shard]
    assert sorted(ids) == list(range(900))
    assert shuffle or ids == sorted(ids)


def test_a_shard_is_a_corpus(folder):
    shard = Corpus(folder).shard(1, 3).shard(1, 2)
    assert (shard[0], shard[-1], len(shard)) == (ROWS[450], ROWS[599], 150)
    assert pa.table(shard)["id"].to_pylist() == list(range(450, 600))
    assert {row["id"] for row in shard.sample(1000)} == set(range(450, 600))
    with pytest.raises(OptionError, match="rank"):
        shard.shard(2, 2)


def test_a_sample_is_uniform_among_rows_of_any_length(tmp_path):
    corpus = Corpus(put(tmp_path, [{"id": n, "text": "x" * 5000 * (n < 2)} for n in range(10)]))
    drawn = Counter(row["id"] for seed in range(200) for row in corpus.sample(3, seed=seed))
    assert all(35 < drawn[n] < 85 for n in range(10))
    assert corpus.sample(5, seed=1) == corpus.sample(5, seed=1)


def test_one_row_reads_only_near_itself(tmp_path):
    corpus = Corpus(put(tmp_path, [{"id": n, "text": "x" * 1000} for n in range(8000)]))
    with bytes_read() as counts:
        assert corpus[5000]["id"] == 5000
    assert sum(counts) <= 64 << 10


def test_blocks_are_bounded_and_take_columns(folder):
    corpus = Corpus(folder, max_block_bytes=10_000)
    assert max(block.nbytes for block in corpus.blocks()) <= 10_000
    chosen = pa.concat_tables(corpus.blocks(columns=["meta.a", "id"]))
    assert chosen.to_pylist() == [{"meta": {"a": n}, "id": n} for n in range(900)]
    with pytest.raises(OptionError, match="Unknown columns: nope"):
        corpus.blocks(columns=["nope"])


def test_every_library_takes_the_stream_again_and_again(folder):
    import duckdb
    import pandas
    import polars

    corpus = Corpus(folder)
    assert pa.table(corpus).schema.equals(corpus.schema, check_metadata=True)
    for _ in range(2):
        assert duckdb.sql("select sum(id), count(*) from corpus").fetchall() == [(404550, 900)]
    assert duckdb.sql("select id from corpus limit 1").fetchall() == [(0,)]
    assert polars.DataFrame(corpus)["id"].to_list() == list(range(900))
    from_arrow = getattr(pandas.DataFrame, "from_arrow", lambda each: pa.table(each).to_pandas())
    assert from_arrow(corpus)["text"].tolist() == [row["text"] for row in ROWS]


def _send_rows(corpus, pipe):
    pipe.send([corpus[3], *corpus.shard(1, 450)])


def test_a_pickle_is_small_and_a_fork_has_its_own_connections():
    with stores.web() as web:
        corpus = Corpus(web.put("a.jsonl", jsonl(ROWS)))
        assert corpus[3] == ROWS[3]
        assert len(pickle.dumps(corpus)) < 20_000
        assert pickle.loads(pickle.dumps(corpus.shard(1, 2)))[0] == ROWS[450]
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        child = context.Process(target=_send_rows, args=(corpus, theirs), daemon=True)
        child.start()
        assert ours.poll(30)
        assert ours.recv() == [ROWS[3], ROWS[2], ROWS[3]]
        child.join()


def test_a_script_without_a_main_guard_scans_in_workers_without_ray(tmp_path):
    put(tmp_path, b"raise SystemExit('Ray was imported')", "ray.py")
    put(tmp_path, [{"text": "x" * 1000}] * 9000, "in/0.jsonl")
    for number in range(1, 9):
        os.link(tmp_path / "in/0.jsonl", tmp_path / f"in/{number}.jsonl")
    script = (
        b"import raysafe, sys\nprint(len(raysafe.Corpus('in', workers=2)), 'loky' in sys.modules)"
    )
    path = put(tmp_path, script, "script.py")
    done = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"81000 True\n", b"")


@pytest.mark.parametrize(
    "options",
    [{"columns": ["id"]}, {"columns": ["meta.b"]}, {"schema_overrides": {"id": "float64"}}],
    ids=str,
)
def test_one_full_scan_serves_any_choice_of_columns(folder, options):
    expected = SafeJSONDatasource(folder, scan_cache=False, **options)
    Corpus(folder)
    with mock.patch.object(full_scan, "scan_ranges", side_effect=AssertionError):
        source = SafeJSONDatasource(folder, **options)
    assert (source.schema, rows_of(source)) == (expected.schema, rows_of(expected))


def test_a_field_of_an_object_with_too_many_keys_is_still_found(tmp_path):
    path = put(tmp_path, [{"m": {"a": n, f"k{n}": 0}} for n in range(300)])
    Corpus(path)
    assert Corpus(path, columns=["m.a"])[7] == {"m": {"a": 7}}


def test_a_cached_gzip_is_cut_under_a_declared_schema(tmp_path):
    rng = random.Random(0)
    rows = [{"text": rng.randbytes(500).hex()} for _ in range(6000)]
    path = put(tmp_path, gzip.compress(jsonl(rows), 1), "a.jsonl.gz")
    source = SafeJSONDatasource(path, schema=SafeJSONDatasource(path).schema)
    assert len(source.get_read_tasks(4)) == 4
    assert rows_of(source, 4) == rows

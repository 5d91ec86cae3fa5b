"""`convert --mirror`, and the caps on the size of files."""

import gzip
import itertools
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raysafe
from raysafe import DataError
from raysafe.convert import commit_timer
from raysafe.tasks import mapping
from raysafe.unpack.codecs import WRITABLE
from raysafe.write.mirror.record import RECORD_FOLDER
from tests.support.commands import run
from tests.support.outputs import failing_at
from tests.support.reading import bytes_read, jsonl, put, read

ROWS = [{"id": n, "text": "é" * (n % 40)} for n in range(300)]


def test_jsonl_keeps_names_codecs_and_bytes(tmp_path):
    put(tmp_path, gzip.compress(jsonl(ROWS)), "in/web/a.json.gz")
    put(tmp_path, b'[{"id":  1.50}]', "in/b.json")
    put(tmp_path, gzip.compress(b""), "in/c.jsonl.gz")
    run("convert", tmp_path / "in", tmp_path / "out", "--mirror", "--to", "jsonl")
    assert gzip.decompress((tmp_path / "out/web/a.jsonl.gz").read_bytes()) == jsonl(ROWS)
    assert (tmp_path / "out/b.jsonl").read_bytes() == b'{"id":  1.50}\n'
    assert (tmp_path / "out/c.jsonl.gz").read_bytes()[:2] == b"\x1f\x8b"


@pytest.mark.parametrize("codec", WRITABLE)
def test_an_empty_output_is_valid_in_every_codec(tmp_path, codec):
    out = tmp_path / "out"
    raysafe.convert_json(put(tmp_path, b""), out, mirror=True, to="jsonl", compression=codec)
    (path,) = out.glob("a.jsonl.*")
    assert path.stat().st_size > 0
    assert read(path) == []


def test_an_append_converts_only_what_is_left_under_one_schema(tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    put(folder, ROWS, "k=1/a.jsonl")
    assert raysafe.convert_json(folder, out, mirror=True, append=True).rows == 300
    with bytes_read() as counts:
        assert raysafe.convert_json(folder, out, mirror=True, append=True).rows == 0
    assert counts == []
    put(folder, [{"id": 0.5, "late": True}], "k=2/b.jsonl")
    done = raysafe.convert_json(folder, out, mirror=True, append=True)
    assert (done.rows, done.unchanged_sources, done.rewritten_files) == (1, 1, 1)
    table = pq.read_table(out)
    assert table.column_names == ["id", "text", "late", "k"]
    assert table["id"].to_pylist() == [*range(300), 0.5]


@pytest.mark.parametrize("site", ["local", "s3"], indirect=True)
def test_a_kill_at_any_step_is_made_good_by_the_next_run(site, monkeypatch):
    monkeypatch.setattr(commit_timer, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(commit_timer, "MOST_SHARE_IN_COMMITS", 10**9)
    monkeypatch.setattr(mapping, "_MIN_TASK_BYTES", 1)
    inputs = {"a.jsonl": jsonl(ROWS[:2]), "d/b.jsonl": jsonl(ROWS[2:5])}
    for name, data in inputs.items():
        site.put(f"in/{name}", data)
    options = {"mirror": True, "append": True, "to": "jsonl", "filesystem": site.filesystem}
    for step in itertools.count():
        with failing_at(step) as was_killed:
            raysafe.convert_json(f"{site.top}/in", f"{site.top}/out{step}", **options)
        raysafe.convert_json(f"{site.top}/in", f"{site.top}/out{step}", **options)
        found = site.snapshot(f"out{step}").items()
        assert {n: data for n, data in found if not n.startswith(RECORD_FOLDER)} == inputs | {
            "_SUCCESS": b""
        }
        if not was_killed():
            break
    assert step > 5


@pytest.mark.parametrize(
    "flags",
    [
        ["--growing"],
        ["--partition-by", "id"],
        ["--max-rows-per-file", "5"],
        ["--to", "delta"],
    ],
    ids=str,
)
def test_a_mirror_refuses_flags_for_logs_and_other_layouts(tmp_path, flags):
    out = tmp_path / "out"
    result = run("convert", put(tmp_path, ROWS), out, "--mirror", "--append", *flags, code=2)
    assert "--mirror" in result.stderr
    assert not out.exists()


@pytest.mark.parametrize("cap", [263, 264, 1000, 10**6])
def test_no_jsonl_file_passes_its_cap_and_each_is_full(tmp_path, cap):
    flags = "--to", "jsonl", "--compression", "gzip", "--max-bytes-per-file", cap
    run("convert", put(tmp_path, ROWS), tmp_path / "out", *flags)
    texts = [gzip.decompress(path.read_bytes()) for path in sorted(tmp_path.glob("out/*.gz"))]
    assert b"".join(texts) == jsonl(ROWS)
    assert max(map(len, texts)) <= cap
    assert all(len(a) + b.index(b"\n") + 1 > cap for a, b in itertools.pairwise(texts))


def test_a_row_past_the_cap_is_an_error(tmp_path):
    with pytest.raises(DataError, match="One row takes more than the 100 bytes of max_bytes"):
        raysafe.convert_json(
            put(tmp_path, ROWS), tmp_path / "o", to="jsonl", max_bytes_per_file=100
        )
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize("is_random", [True, False])
def test_parquet_files_come_near_their_cap(tmp_path, is_random):
    rng = random.Random(0)
    rows = [
        {"text": rng.randbytes(100 if is_random else 10).hex() + "x" * 500} for _ in range(20_000)
    ]
    raysafe.convert_json(put(tmp_path, rows), tmp_path / "out", max_bytes_per_file=100_000)
    *full, last = (path.stat().st_size for path in sorted(tmp_path.glob("out/*.parquet")))
    assert 100_000 <= min(full) <= max([*full, last]) <= 125_000
    assert pq.read_table(tmp_path / "out").to_pylist() == rows


def test_an_append_joins_no_files_past_a_cap(tmp_path):
    run("convert", put(tmp_path, ROWS), tmp_path / "out", "--append", "--max-rows-per-file", 50)
    assert [pq.read_metadata(p).num_rows for p in tmp_path.glob("out/*.parquet")] == [50] * 6


@pytest.mark.parametrize("options", [{}, {"on_bad_files": "skip"}], ids=str)
def test_parquet_is_told_as_parquet(tmp_path, options):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", tmp_path):
        with pytest.raises(raysafe.RaySafeError, match=r"Parquet file.*raysafe\.read_parquet") as e:
            raysafe.Corpus(path, **options)
        assert "damage" not in str(e.value)


@pytest.mark.parametrize("mirror", [False, True])
def test_an_overwrite_deletes_only_data_files(tmp_path, mirror):
    out, others = tmp_path / "out", ["config.json", "tokenizer/config.json", "k=1/notes.ndjson"]
    others += ["_meta/stats.json", "_meta/stats.jsonl", ".k=1/a.jsonl"]
    for name in (*others, "old.jsonl", "k=1/old.jsonl.gz"):
        put(out, b"{}", name)
    done = raysafe.convert_json(put(tmp_path, ROWS), out, to="jsonl", overwrite=True, mirror=mirror)
    assert all((out / name).exists() for name in others)
    assert list(out.rglob("old.*")) == []
    assert any("leaves config.json, k=1/notes.ndjson" in warning for warning in done.warnings)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["é" * 125 + ".json"], "too long a name"),
        ([os.fsdecode(b"caf\xe9.jsonl")], "is not UTF-8"),
        ([os.fsdecode(b"caf\xe9/a.jsonl"), "b.jsonl"], "is not UTF-8"),
        (["a.jsonl", "a.parquet/b.jsonl"], "both a file and a folder"),
    ],
)
def test_a_name_that_no_output_can_have_is_refused_before_the_scan(tmp_path, inputs, message):
    for name in inputs:
        put(tmp_path / "in", ROWS, name)
    with bytes_read() as counts, pytest.raises(raysafe.OptionError, match=message):
        raysafe.convert_json(tmp_path / "in", tmp_path / "out", mirror=True)
    assert counts == []
    assert not (tmp_path / "out").exists()


def test_a_file_that_cannot_be_put_in_place_blocks_no_later_write(tmp_path):
    source, out = put(tmp_path, ROWS), tmp_path / "out"
    put(out, b"", "a.parquet/notes.txt")
    with pytest.raises(raysafe.FileError, match="Cannot write"):
        raysafe.convert_json(source, out, mirror=True, overwrite=True)
    assert [path.name for path in out.iterdir()] == ["a.parquet"]
    assert raysafe.convert_json(source, out, overwrite=True).rows == len(ROWS)


@pytest.mark.parametrize("mirror", [False, True])
def test_an_overwrite_deletes_nothing_behind_a_link(tmp_path, mirror):
    source = put(tmp_path, ROWS, "in/a.jsonl")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/k=1").symlink_to("../in")
    with pytest.raises(raysafe.FileError, match="k=1 lies behind a link"):
        raysafe.convert_json(source, tmp_path / "out", to="jsonl", overwrite=True, mirror=mirror)
    assert source.exists()

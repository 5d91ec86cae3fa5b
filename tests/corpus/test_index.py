"""An index opens a corpus anywhere without a scan, and never changes a value."""

import gzip
import io
import json
import os
import random
import shutil
import socket
import zipfile
from pathlib import Path
from unittest import mock

import pytest

from raysafe import Corpus, DataError, FileError, OptionError, SafeJSONDatasource, SchemaError
from raysafe.corpus.arguments import request_for
from raysafe.corpus.checksums import read_checksums
from raysafe.corpus.scanning import scan_input
from raysafe.scan import full_scan
from raysafe.stores.checksums import digest_of
from raysafe.tasks import mapping
from raysafe.unpack.codecs import zstd
from tests.support import stores
from tests.support.commands import run
from tests.support.corpora import draw_corpus, small_limits
from tests.support.reading import bytes_read, jsonl, put, rows_of

ROWS = [{"id": n, "text": f"value {n:05}", "any": [n] if n % 2 else "s"} for n in range(9000)]
VERSION_1 = Path(__file__).with_name("version-1.index")


def moved(tmp_path, **options):
    """Index the folder "in", and then give it another name."""
    Corpus(tmp_path / "in", **options).save_index(tmp_path / "x.index")
    shutil.move(tmp_path / "in", tmp_path / "moved")
    return tmp_path / "moved", {"index": tmp_path / "x.index", "scan_cache": False, **options}


@pytest.fixture
def shards(tmp_path):
    put(tmp_path, ROWS[:5000], "in/a.jsonl")
    put(tmp_path, gzip.compress(jsonl(ROWS[5000:8000])), "in/k=1/b.jsonl.gz")
    put(tmp_path, json.dumps(ROWS[8000:]).encode(), "in/k=2/c.json")
    put(tmp_path, b"", "in/z.jsonl")


@pytest.mark.usefixtures("shards")
@pytest.mark.parametrize(
    "more",
    [{}, {"columns": ["id"]}, {"include_row_id": True}, {"max_block_bytes": 50_000}, "schema"],
    ids=str,
)
def test_nothing_is_read_before_the_first_task(tmp_path, more):
    folder, options = moved(tmp_path)
    if more == "schema":
        more = {"schema": SafeJSONDatasource(folder).schema}
    with mock.patch("raysafe.framing.text.open_stored", side_effect=AssertionError):
        source = SafeJSONDatasource(folder, **options, **more)
        assert sum(task.metadata.num_rows for task in source.get_read_tasks(5)) == 9000
    assert rows_of(source, 5) == rows_of(SafeJSONDatasource(folder, **more))


def test_mixed_types_and_bad_lines_are_told_without_a_read(tmp_path):
    put(tmp_path, jsonl([{"v": "a"}] * 30) + b"oops\n" + jsonl([{"v": 1}]), "in/a.jsonl")
    folder, options = moved(tmp_path, on_bad_lines="skip", on_mixed_types="json")
    with mock.patch("raysafe.framing.text.open_stored", side_effect=AssertionError):
        with pytest.raises(SchemaError, match=r"moved/a.jsonl, line 32"):
            Corpus(folder, **options | {"on_mixed_types": "error"})
        with pytest.raises(DataError, match=r"moved/a.jsonl, line 31"):
            Corpus(folder, **options | {"on_bad_lines": "error"})
    assert Corpus(folder, **options | {"on_mixed_types": "rescue"})[30]["_rescued"] == {"v": 1}


@pytest.mark.usefixtures("shards")
def test_a_part_of_the_corpus_and_a_web_server_use_it_too(tmp_path):
    folder, options = moved(tmp_path, partitioning=None, on_mixed_types="json")
    with stores.web() as web:
        url = web.put("any/k=1/b.jsonl.gz", (folder / "k=1/b.jsonl.gz").read_bytes())
        options["index"] = web.put("x.index", (tmp_path / "x.index").read_bytes())
        with mock.patch.object(full_scan, "scan_ranges", side_effect=AssertionError):
            assert list(Corpus(folder / "k=2", **options)) == ROWS[8000:]
            assert list(Corpus(url, **options)) == ROWS[5000:8000]


def test_an_index_on_s3_serves_a_copy_in_a_bucket(tmp_path, remote):
    put(tmp_path, ROWS, "in/a.jsonl")
    Corpus(tmp_path / "in").save_index(remote.uri("indexed/x.index"))
    remote.put("indexed/copy/a.jsonl", jsonl(ROWS))
    with mock.patch.object(full_scan, "scan_ranges", side_effect=AssertionError):
        corpus = Corpus(remote.uri("indexed/copy"), index=remote.uri("indexed/x.index"))
    assert list(corpus) == ROWS


def zipped(data):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.jsonl"), data)
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.jsonl", bytes),
        ("a.jsonl.gz", lambda data: gzip.compress(data, 0, mtime=0)),
        ("a.zip", zipped),
    ],
)
def test_a_stale_index_stops_the_read_before_a_wrong_value(tmp_path, name, pack):
    put(tmp_path, pack(jsonl(ROWS)), f"in/{name}")
    folder, options = moved(tmp_path, file_extensions=None)
    put(folder, pack(jsonl(ROWS).replace(b'"value 08000"', b"1234567890123")), name)
    corpus, seen = Corpus(folder, **options), []
    with pytest.raises(FileError, match="not the file that was indexed"):
        seen.extend(corpus)
    assert seen == ROWS[: len(seen)]
    with pytest.raises(FileError, match="not the file that was indexed"):
        corpus[8000]


def test_a_task_checks_its_own_part_of_a_large_file(tmp_path):
    rows = [{"id": n, "text": f"{n:05}" + "x" * 1000} for n in range(10_000)]
    put(tmp_path, rows, "in/a.jsonl")
    folder, options = moved(tmp_path)
    with bytes_read() as counts:
        corpus = Corpus(folder, **options)
        counts.clear()
        assert corpus[7000] == rows[7000]
    assert sum(counts) <= 128 << 10
    put(folder, jsonl(rows).replace(b'"07000x', b'"07000y'))
    tasks = SafeJSONDatasource(folder, **options).get_read_tasks(5)
    assert sum(map(len, tasks[0]())) == tasks[0].metadata.num_rows
    with pytest.raises(FileError, match="indexed"):
        list(tasks[3]())


@pytest.mark.parametrize("before", [b'{"a": 1}\n' + b"x" * 200_000, b" " * 200_009], ids=len)
def test_rows_in_place_of_what_gave_none_are_not_lost(tmp_path, before):
    put(tmp_path, before, "in/a.jsonl")
    folder, options = moved(tmp_path, on_bad_lines="skip")
    put(folder, before[:-10] + b'\n{"a": 2}\n')
    try:
        assert list(Corpus(folder, **options))[-1] == {"a": 2}
    except FileError as error:
        assert "indexed" in str(error)


def test_a_file_that_has_changed_in_its_place_is_scanned(tmp_path):
    path = put(tmp_path, [{"a": 123}], "in/a.jsonl")
    Corpus(path.parent).save_index(tmp_path / "x.index")
    status = path.stat()
    put(path.parent, [{"a": "x"}])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list(Corpus(path.parent, index=tmp_path / "x.index")) == [{"a": "x"}]


def test_a_large_gzip_is_cut_and_a_row_needs_only_its_restart_point(tmp_path):
    rng = random.Random(0)
    rows = [{"text": rng.randbytes(500).hex()} for _ in range(10_000)]
    size = put(tmp_path, gzip.compress(jsonl(rows), 1), "in/a.jsonl.gz").stat().st_size
    folder, options = moved(tmp_path)
    source = SafeJSONDatasource(folder, shuffle="blocks", **options)
    assert sorted(map(str, rows_of(source, 4))) == sorted(map(str, rows))
    corpus = Corpus(folder, **options)
    with bytes_read() as counts:
        assert corpus[9000] == rows[9000]
    assert sum(counts) < size / 2


@pytest.mark.usefixtures("shards")
def test_the_command_reads_only_new_files_and_every_command_takes_the_index(tmp_path):
    folder, index = tmp_path / "in", tmp_path / "in/corpus.index"
    assert "9,000 rows in 4 files, 4 of them new" in run("index", folder, index).stdout
    put(folder, ROWS[:2], "new.jsonl")
    with bytes_read() as counts:
        result = run("index", folder, index, "--no-cache", "--json")
    assert (json.loads(result.stdout)["new_files"], json.loads(result.stdout)["rows"]) == (1, 9002)
    assert sum(counts) < 2000
    with mock.patch.object(full_scan, "scan_ranges", side_effect=AssertionError):
        for command in (["schema"], ["check"], ["profile"], ["convert", tmp_path / "out"]):
            result = run(command[0], folder, *command[1:], "--index", index, "--no-cache")
            assert "Left out" not in result.stderr
    run("head", folder, "--index", index)


def test_it_names_no_path_and_no_host(tmp_path):
    put(tmp_path, b'{"a": 1}\noops\n', "in/a.jsonl")
    moved(tmp_path, on_bad_lines="skip")
    body = zstd.decompress((tmp_path / "x.index").read_bytes().partition(b"\n")[2][16:])
    assert b"a.jsonl" in body
    assert tmp_path.name.encode() not in body
    assert len(socket.gethostname()) < 4 or socket.gethostname().encode() not in body


def test_a_wrong_index_gets_a_clear_error(tmp_path):
    data_file = put(tmp_path, ROWS[:3], "in/a.jsonl")
    with pytest.raises(FileError, match="is not an index, so it is not replaced"):
        Corpus(data_file).save_index(data_file)
    folder, options = moved(tmp_path, lines=True)
    with pytest.raises(OptionError, match=r"other options.* pass lines=True"):
        Corpus(folder, index=options["index"])
    sound = options["index"].read_bytes()
    for data, message in (
        (sound[:-5], "is damaged"),
        (sound[:60] + bytes([sound[60] ^ 1]) + sound[61:], "is damaged"),
        (sound.replace(b"index 1", b"index 2", 1), "version 2.*Upgrade"),
        (b"{}", "is not an index"),
    ):
        options["index"].write_bytes(data)
        with pytest.raises(FileError, match=message):
            Corpus(folder, **options)


def test_an_index_of_version_1_still_opens(tmp_path):
    """If this fails, what a scan stores has changed, and the index needs a new version."""
    put(tmp_path, b'{"a": [1], "v": "x"}\noops\n{"a": null, "v": 2}\n', "in/a.jsonl")
    options = {"on_bad_lines": "skip", "on_mixed_types": "rescue", "scan_cache": False}
    with mock.patch("raysafe.framing.text.open_stored", side_effect=AssertionError):
        corpus = Corpus(tmp_path / "in", index=VERSION_1, **options)
    assert list(corpus) == list(Corpus(tmp_path / "in", **options))


def test_indexing_a_copy_checks_its_bytes(tmp_path):
    for name in "ab":
        put(tmp_path, [{"id": 100}], f"in/{name}.jsonl")
    folder, options = moved(tmp_path)
    put(folder, [{"id": "x"}], "b.jsonl")  # It has the same size.
    assert "1 of them new" in run("index", folder, options["index"]).output
    with bytes_read() as counts:
        assert "0 of them new" in run("index", folder, options["index"], "--no-cache").output
    assert set(counts) == {len("raysafe-index ")}  # No data is read.
    corpus = Corpus(folder, on_mixed_types="json", **options)
    assert list(corpus) == [{"id": 100}, {"id": "x"}]


@pytest.mark.parametrize("seed", range(12))
def test_the_scan_takes_the_checksums_that_a_plain_read_takes(tmp_path, seed):
    rng = random.Random(seed)
    task_bytes = rng.choice([700, 1024, 10**6])
    with small_limits(), mock.patch.object(mapping, "_MIN_TASK_BYTES", task_bytes):
        drawn = draw_corpus(rng, tmp_path, bad_lines=True, bad_files=False)
        put(tmp_path, [{"long": "x" * 5000}], "long.jsonl")
        paths = [tmp_path / name for name in (*drawn.stored, "long.jsonl")]
        request = request_for(paths, {"on_bad_lines": "skip"})
        files = request.list_files()
        expected = [digest_of(each) for each in read_checksums(request, files).values()]
        for _ in ("scanned", "cached"):
            assert [each.digest for each in scan_input(request, files).by_file] == expected


def test_indexing_reads_each_byte_once(tmp_path):
    path = put(tmp_path, [{"id": n} for n in range(50_000)])
    with bytes_read() as counts:
        run("index", path, tmp_path / "x.index")
    assert sum(counts) == path.stat().st_size
    assert len(list(Corpus(path, index=tmp_path / "x.index"))) == 50_000

"""What is counted in requests, and what only S3's URIs do."""

import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import raysafe
from raysafe import FileError, SafeJSONDatasource
from tests.support.reading import dataset_table, jsonl, put, read, rows_of
from tests.support.stores import SECRET
from tests.unpack.test_archives import archive

ROWS = [{"id": i, "text": random.Random(i).randbytes(2000).hex()} for i in range(10_000)]
KEYS = 1100


@pytest.mark.slow
def test_more_than_1000_keys_are_listed_in_a_few_requests(remote):
    def upload(index):
        return remote.put(f"many/{index % 3}/{index:04}.jsonl", jsonl([{"id": index}]))

    with ThreadPoolExecutor(4) as pool:
        named = list(pool.map(upload, range(KEYS)))
    schema = pa.schema([("id", pa.int64())])
    for paths in ("s3://corpus/many/", "corpus/many/**/*.jsonl", named):
        remote.requests()
        source = SafeJSONDatasource(paths, filesystem=remote.filesystem, schema=schema)
        assert source.report.files == KEYS
        assert len(remote.requests()) <= 6
    assert sorted(row["id"] for row in read(remote.uri("many"), 4)) == list(range(KEYS))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json"])
def test_each_of_eight_tasks_fetches_about_its_share(remote, name):
    data = json.dumps(ROWS).encode() if name == "a.json" else jsonl(ROWS)
    data = gzip.compress(data, 6) if name.endswith("gz") else data
    source = SafeJSONDatasource(remote.put(f"shares/{name}", data), filesystem=remote.filesystem)
    tasks, rows = source.get_read_tasks(8), []
    assert len(tasks) == 8
    for task in tasks:
        remote.requests()
        rows += [row for block in task() for row in block.to_pylist()]
        requests = remote.requests()
        assert sum(size for _, size, _ in requests) < 1.6 * len(data) / 8
        assert len(requests) <= 8
    assert rows == ROWS


def test_a_missing_key_and_denied_access_fail_at_once_without_credentials(remote):
    remote.put("there.jsonl", b"{}\n")
    for key, secret, cause in (
        ("gone.json", SECRET, "not exist"),
        ("there.jsonl", "wrong", "DENIED"),
    ):
        remote.requests()
        with pytest.raises(FileError, match=cause) as caught:
            read(remote.uri(key, secret))
        assert len(remote.requests()) <= 3
        assert secret not in str(caught.value)


def test_no_saved_file_holds_credentials(remote, tmp_path, cache_dir):
    remote.put("bad.jsonl", b'{"id": 1}\noops\n')
    SafeJSONDatasource(remote.uri("bad.jsonl"), on_bad_lines="skip", bad_lines_path=tmp_path)
    saved = [*tmp_path.iterdir(), *cache_dir.iterdir()]
    assert len(saved) == 2
    assert not any(SECRET.encode() in path.read_bytes() for path in saved)


@pytest.mark.usefixtures("local_ray")
def test_through_ray_and_back(remote):
    remote.put("big.jsonl", jsonl(ROWS))
    raysafe.write_json(raysafe.read_json(remote.uri("big.jsonl")), remote.uri("copy"))
    assert dataset_table(raysafe.read_json(remote.uri("copy"))).to_pylist() == ROWS
    options = {"on_bad_lines": "skip", "bad_lines_path": "s3://corpus/kept"}
    read(remote.put("bad.jsonl", b'{"id": 1}\noops\n'), filesystem=remote.filesystem, **options)
    assert [record["text"] for record in read(remote.uri("kept"))] == ["oops"]


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}], ids=str)
def test_archives_documents_damage_and_live_logs(remote, options):
    rows, options = ROWS[:50], options | {"filesystem": remote.filesystem}
    for kind in ("tar", "tar.gz"):
        path = remote.put(
            f"a.{kind}", archive(kind, {f"{i}.json": jsonl([r]) for i, r in enumerate(rows)})
        )
        remote.requests()
        assert read(path, **options) == rows
        assert len(remote.requests()) < 40
    path = remote.put("cut.json", jsonl([{"data": rows}])[:-99])
    assert read(path, 3, record_path="data", on_bad_files="salvage", **options) == rows[:-1]
    source = SafeJSONDatasource(remote.put("live.jsonl", jsonl(rows)[:-9]), growing=True, **options)
    remote.put("live.jsonl", jsonl(rows * 2))
    assert rows_of(source, 3) == rows[:-1]
    remote.put("live.jsonl", jsonl(ROWS[50:150]))
    with pytest.raises(FileError, match="changed"):
        rows_of(source)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "InvalidRequest",
            "The specified copy source is larger than the maximum allowable size for a copy "
            "source: 5368709120",
        ),
        ("EntityTooLarge", "Your proposed upload exceeds the maximum allowed object size."),
    ],
)
def test_a_file_that_is_too_large_to_copy_is_published(
    remote, tmp_path, monkeypatch, code, message
):
    monkeypatch.setattr("raysafe.stores.store._UPLOAD_BYTES", 1 << 20)
    data = jsonl({"id": n, "text": "x" * 1000} for n in range(25_000))
    refusal = 400, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    remote.fail(r"a\.jsonl.* copy$", [refusal])
    options = {"to": "jsonl", "mirror": True, "out_filesystem": remote.filesystem}
    raysafe.convert_json(put(tmp_path, data), remote.path(code), **options)
    assert remote.fail("", []) == []
    assert remote.writer.open_input_file(remote.path(f"{code}/a.jsonl")).read() == data
    assert not [name for name in remote.names(code) if name.endswith(".tmp")]

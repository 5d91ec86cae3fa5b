"""One suite of reads, changed files and faults, against every store."""

import gzip
import io
import json
import random
import zipfile

import fsspec
import pyarrow as pa
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs

from raysafe import FileError, SafeJSONDatasource, load_schema, save_schema
from raysafe.stores.paths import resolve
from tests.support.reading import jsonl, kept_lines, read, rows_of

ROWS = [{"id": i, "text": random.Random(i).randbytes(500).hex()} for i in range(3000)]
DATA = jsonl(ROWS)
SCHEMA = pa.schema([("id", pa.int64()), ("text", pa.string())])
WRITABLE = ["s3", "s3fs", "azure", "adlfs", "gcs"]
RANGED = r"^GET .* bytes=(?!0-0$)"
# Clients that retry by themselves, with long pauses, get few faults.
FAULTS = {"azure": [503] * 4, "adlfs": [], "gcs": [503, 503, None, "cut"]}


def on(*kinds):
    return pytest.mark.parametrize("remote", kinds, indirect=True)


every_store = on(*WRITABLE, "web")


@every_store
@pytest.mark.slow
def test_reads_of_every_form(remote):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("x/a.jsonl", DATA)
    forms = {"a.jsonl": DATA, "a.jsonl.gz": gzip.compress(DATA), "a.zip": archive.getvalue()}
    for name, data in (forms | {"a.json": json.dumps(ROWS).encode()}).items():
        path = remote.put(f"forms/{name}", data)
        for options in ({}, {"schema": SCHEMA}):
            assert read(path, 3, filesystem=remote.filesystem, **options) == ROWS
    assert read(remote.put("forms/empty.jsonl", b""), filesystem=remote.filesystem) == []


@on(*WRITABLE)
def test_folders_and_globs(remote):
    for day in (1, 2):
        remote.put(f"{remote.kind}/day={day}/a.jsonl", jsonl([{"id": day}]))
    for path in (remote.kind + tail for tail in ("", "/", "/*/*.jsonl", "/day=*")):
        found = read(remote.path(path), filesystem=remote.filesystem)
        assert found == [{"id": 1, "day": "1"}, {"id": 2, "day": "2"}]


@every_store
@pytest.mark.parametrize("options", [{}, {"schema": SCHEMA}], ids=["scan", "declared"])
def test_a_file_replaced_at_once_by_one_of_its_size(remote, options):
    path = remote.put("live.jsonl", b'{"id": 1}\n')
    source = SafeJSONDatasource(path, filesystem=remote.filesystem, **options)
    remote.put("live.jsonl", b'{"id": 2}\n')
    with pytest.raises(FileError, match="changed"):
        rows_of(source)


@every_store
def test_the_cache_knows_a_version(remote):
    for text, cached in ((b"1", 0), (None, 1), (b"2", 0)):
        path = remote.put("cached.jsonl", b'{"id": %s}\n' % text) if text else path  # noqa: F821
        source = SafeJSONDatasource(path, filesystem=remote.filesystem)
        assert source.report.cached_files == cached
    assert rows_of(source) == [{"id": 2}]


@pytest.mark.slow
@every_store
def test_faults_in_mid_read_lose_and_double_nothing(remote):
    path = remote.put("faults.jsonl", DATA)
    source = SafeJSONDatasource(path, filesystem=remote.filesystem)
    remote.fail(RANGED, FAULTS.get(remote.kind, [429, "cut", 500, None, 502, 503, 504]))
    assert rows_of(source, 3) == ROWS
    assert remote.fail("", []) == []


@on("s3", "s3fs", "web")
def test_faults_while_listing_drop_no_file(remote):
    paths = [remote.put(f"listed/{index}.jsonl", jsonl([{"id": index}])) for index in (0, 1)]
    remote.fail("listed/0", [503, 500, 429, 502, 504])
    found = read(
        [*paths, remote.path("gone.jsonl")], filesystem=remote.filesystem, ignore_missing_paths=True
    )
    assert found == [{"id": 0}, {"id": 1}]
    assert remote.fail("", []) == []


@on("s3", "web")
def test_a_lasting_fault_is_a_file_error_after_eight_tries(remote):
    path = remote.put("lasting.jsonl", DATA)
    remote.fail(RANGED, [503] * 20)
    with pytest.raises(FileError, match=r"Cannot read .*lasting\.jsonl"):
        read(path, filesystem=remote.filesystem, on_bad_files="skip")
    assert len(remote.fail("", [])) == 12


@on("s3", "azure", "gcs", "web")
def test_denied_access_is_not_retried_and_is_not_missing(remote):
    path = remote.put("denied.jsonl", DATA)
    remote.fail("denied", [403] * 20)
    with pytest.raises(FileError) as caught:
        read(path, filesystem=remote.filesystem, ignore_missing_paths=True)
    assert not isinstance(caught.value, FileNotFoundError)
    assert "No JSON files" not in str(caught.value)
    assert len(remote.fail("", [])) >= 17


@pytest.mark.slow
@on(*WRITABLE)
def test_a_single_file_is_written_through_faults(remote):
    timeout = [400, "<Error><Code>RequestTimeout</Code></Error>"]
    faults = FAULTS.get(remote.kind, [500, timeout, None, 503, None, None, 502])
    path = remote.path(f"saved-{remote.kind}/schema.json")
    remote.fail("^(PUT|POST)", [fault for fault in faults if fault not in ("cut", None)])
    for _ in range(2):
        save_schema(SCHEMA, path, filesystem=remote.filesystem)
    assert remote.fail("", []) == []
    assert not any(is_copy for _, _, is_copy in remote.requests())
    assert load_schema(path, filesystem=remote.filesystem).names == SCHEMA.names
    assert remote.names(f"saved-{remote.kind}") == ["schema.json"]


@pytest.mark.slow
@on("gcs")
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
@pytest.mark.parametrize("options", [{}, {"schema": SCHEMA, "max_block_bytes": 100_000}], ids=str)
def test_an_object_that_gcs_unpacks_is_read_whole(remote, name, options):
    remote.put(f"encoded-{name}/{name}", gzip.compress(DATA), **{"Content-Encoding": "gzip"})
    for index in range(33 * (name == "a.jsonl")):  # So many that none is opened for the listing.
        remote.put(f"encoded-{name}/empty-{index}.jsonl", b"")
    path = remote.path(f"encoded-{name}")
    assert read(path, 4, filesystem=remote.filesystem, on_bad_lines="skip", **options) == ROWS


@on("web")
@pytest.mark.parametrize("server", ["no-ranges", "no-length"])
@pytest.mark.parametrize("options", [{}, {"schema": SCHEMA}, {"infer": "sample"}], ids=str)
def test_a_plain_server_is_read_as_a_stream(remote, server, options):
    for name, data in (("a.jsonl", DATA), ("a.jsonl.gz", gzip.compress(DATA))):
        source = SafeJSONDatasource(remote.put(f"{server}/{name}", data), **options)
        remote.fail("None$", ["cut", 503])
        assert rows_of(source, 3) == ROWS
        assert remote.fail("", []) == []


@on("web")
def test_only_404_and_410_mean_missing(remote):
    paths = [remote.put(f"status/{index}.jsonl", jsonl([{"id": index}])) for index in (0, 1)]
    for status in (404, 410):
        remote.fail("status/0", [status])
        assert read(paths, ignore_missing_paths=True) == [{"id": 1}]
    for status, cause in ((401, "denied"), (400, "400")):
        remote.fail("status/0", [status])
        with pytest.raises(FileError, match=cause):
            read(paths, ignore_missing_paths=True)


@on("web")
def test_a_query_is_sent_as_given_and_shows_nowhere(remote, tmp_path, caplog):
    url = (
        remote.put("signed/a.jsonl.gz", gzip.compress(b'{"id": 1}\noops\n')) + "?sig=a%2Fb/k=secret"
    )
    source = SafeJSONDatasource(
        url, include_paths=True, on_bad_lines="skip", bad_lines_path=tmp_path
    )
    assert rows_of(source) == [{"id": 1, "path": url.partition("?")[0]}]
    shown = [caplog.text, source.report, kept_lines(tmp_path), source.get_read_tasks(1)[0].metadata]
    for wrong in (url, url + "x", url.replace("a.jsonl", "gone.jsonl"), url.replace("sig=", "")):
        with pytest.raises((FileError, ValueError)) as caught:
            read(wrong)
        shown.append(caught.value)
    assert "secret" not in str(shown)


@pytest.mark.parametrize(("error", "word"), [(-25, "longer"), (25, "shorter")])
def test_a_file_of_another_length_than_listed_is_never_taken_as_read(error, word):
    class Misreporting(MemoryFileSystem):
        def info(self, path, **options):
            info = super().info(path, **options)
            return info | {"size": info["size"] + error}

    fsspec.filesystem("memory").pipe("/misreported.jsonl", DATA)
    with pytest.raises(FileError, match=f"is {word} than"):
        read("/misreported.jsonl", filesystem=Misreporting(), on_bad_lines="skip")


@pytest.mark.parametrize(
    "uri",
    [
        "abfs://account.blob.core.windows.net/container/x y/*.jsonl",
        "abfs://container@account.dfs.core.windows.net/x y/*.jsonl",
        "abfs://account@127.0.0.1:9/container/x y/*.jsonl",
        "abfs://account@container/x y/*.jsonl",
    ],
)
def test_each_form_of_azure_uri(uri):
    client = fs.AzureFileSystem("account", account_key="AAAA", blob_storage_authority="127.0.0.1:9")
    assert resolve(uri, client).paths == ["container/x y/*.jsonl"]


@on(*WRITABLE)
def test_a_flat_listing_shows_folders_without_a_marker(remote):
    remote.put(f"flat-{remote.kind}/a/b/c.jsonl", b"")
    remote.put(f"flat-{remote.kind}/d.jsonl", b"")
    store, (top,), _ = resolve(remote.path(f"flat-{remote.kind}"), remote.filesystem)
    found = store.list(top, False)
    assert [file.path for file in found.files] == [f"{top}/d.jsonl"]
    assert found.folders == [f"{top}/a"]


def test_s3_may_be_silent_during_a_copy(remote):
    store, (source, target), _ = resolve([remote.uri("slow/a"), remote.uri("slow/b")])
    remote.put("slow/a", b"1")
    remote.requests()
    remote.fail("^PUT .*slow/b", ["slow"])
    store.move(source, target)
    assert sum(is_copy for _, _, is_copy in remote.requests()) == 1
    assert remote.names("slow") == ["b"]

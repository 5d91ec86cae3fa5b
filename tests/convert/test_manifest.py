"""The manifest's format, and folders that earlier releases wrote."""

import hashlib
import json
import os
import socket
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysafe import FileError
from raysafe.write.folder import MANIFEST
from tests.support.commands import run
from tests.support.reading import jsonl

PART = "part-0a1b2c3d-000000.parquet"


def saved(site):
    return json.loads(site.get(f"lake/{MANIFEST}"))


def version_1(site, sources, runs, table, settings=None):
    """A folder as commit 1d400a4 left it."""
    manifest = {"format": "raysafe-manifest", "version": 1, "settings": settings or {}}
    manifest |= {"sources": sources, "files": {PART: runs}}
    site.put(f"lake/{MANIFEST}", json.dumps(manifest).encode())
    site.put("lake/_SUCCESS", b"")
    pq.write_table(table, f"{site.top}/lake/{PART}")


def as_listed(path):
    status = os.stat(path)
    version = f"{status.st_ino} {status.st_ctime_ns} {socket.gethostname()}"
    return {"size": status.st_size, "mtime_ns": status.st_mtime_ns, "version": version}


def test_version_2_names_no_path_and_no_host(site):
    site.put("logs/private.jsonl", [{"id": 1}])
    site.append(options={"schema_overrides": {"id": "int32"}})
    (source,), (part,) = saved(site)["sources"], site.parts()
    assert saved(site) == {
        "format": "raysafe-manifest",
        "version": 2,
        "settings": {"schema_overrides": {"id": "int32"}},
        "sources": {
            source: {"size": 10, "mtime_ns": mock.ANY, "version": mock.ANY, "has_objects": True}
        },
        "files": {part: {"runs": [[source, 1]], "size": mock.ANY, "checksum": mock.ANY}},
    }
    assert "private" not in str(saved(site))
    assert f" {socket.gethostname()}'" not in str(saved(site))


def test_a_later_version_is_refused(site):
    site.put("logs/a.jsonl", [{"id": 1}])
    site.put(f"lake/{MANIFEST}", b'{"format": "raysafe-manifest", "version": 99}')
    with pytest.raises(FileError, match="upgrade"):
        site.append()


def test_a_folder_of_version_1_goes_on(site):
    import polars

    site.put("logs/a.jsonl", [{"id": 1, "v": [1]}])
    site.put("logs/b.jsonl", [{"id": 2, "v": "x"}])
    os.symlink("logs", f"{site.top}/link")
    a, b = (f"{site.top}/link/{name}.jsonl" for name in "ab")
    texts = pa.array(["[1]", '"x"'], pa.json_())
    table = pa.table({"id": pa.array([1, 2], pa.int32()), "v": texts})
    sources = {a: as_listed(a), b: as_listed(b)}
    version_1(site, sources, [[a, 1], [b, 1]], table, {"--type": {"id": "int32"}})
    appended = table.slice(0, 1).set_column(0, "id", pa.array([0], pa.int32()))
    pq.write_table(appended, f"{site.top}/lake/part-ffffffff-000000.parquet")
    options = {"schema_overrides": {"id": "int32"}}

    assert site.append(options=options).unchanged_sources == 2
    assert site.top not in str(saved(site))
    site.put("logs/b.jsonl", [{"id": 3, "v": "y"}])
    site.put("logs/c.jsonl", b"502\n")
    site.append(options=options | {"on_bad_lines": "skip"})
    assert site.rows() == [{"id": 0, "v": [1]}, {"id": 1, "v": [1]}, {"id": 3, "v": "y"}]
    frame = polars.scan_parquet(f"{site.top}/lake", hidden_file_prefix=".").collect()
    assert frame.schema["v"] == polars.String


@pytest.mark.parametrize("remote", ["web"], indirect=True)
def test_a_url_of_version_1_is_known_by_its_etag(site, remote):
    data = jsonl([{"id": 1}])
    url = remote.put("v1.jsonl", data)
    source = {"size": 10, "mtime_ns": None, "version": f'"{hashlib.sha256(data).hexdigest()}"'}
    version_1(site, {url: source}, [[url, 1]], pa.table({"id": [1]}))
    assert "1 unchanged" in run("convert", f"{url}?day=1", f"{site.top}/lake", "--append").stdout

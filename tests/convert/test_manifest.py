"""The manifest's format, and folders that earlier releases wrote."""

import gzip
import hashlib
import json
import os
import socket
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

from raysafe import DataError, FileError
from raysafe.write.destinations.folder import MANIFEST
from tests.support.commands import run
from tests.support.logrotate import SCHEMES, Log
from tests.support.reading import jsonl

PART = "part-0a1b2c3d-000000.parquet"
HASH = xxhash.xxh3_64_hexdigest(b'{"id": 1}\n')
MARK = xxhash.xxh3_64_hexdigest(b'{"id": 1}')[:6]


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


def test_version_5_names_no_path_and_no_host(site):
    site.put("logs/private.jsonl", [{"id": 1}])
    site.append(options={"schema_overrides": {"id": "int32"}})
    (source,), (part,) = saved(site)["sources"], site.parts()
    assert saved(site) == {
        "format": "raysafe-manifest",
        "version": 5,
        "serial": 1,
        "settings": {"schema_overrides": {"id": "int32"}},
        "sources": {
            source: {
                "name": mock.ANY,
                "stamp": {"size": 10, "mtime_ns": mock.ANY, "version": mock.ANY},
                "content": {"size": 10, "lines": 1, "head": HASH, "pieces": [HASH], "marks": MARK},
                "listing": mock.ANY,
                "inode": {"number": mock.ANY, "birth_ns": mock.ANY},
                "has_objects": True,
            }
        },
        "files": {part: {"runs": [[source, 1]], "size": mock.ANY, "checksum": mock.ANY}},
        "twins": {},
    }
    assert "private" not in str(saved(site))
    assert "logs" not in str(saved(site))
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
    site.append(options=options | {"on_bad_lines": "skip"}, changed="replace")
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


def logs_of_version_1(site, texts):
    """Each name with the ids of its rows."""
    paths = {name: f"{site.top}/logs/{name}" for name in texts}
    for name, ids in texts.items():
        site.put(f"logs/{name}", [{"id": each, "none": None} for each in ids])
    sources = {path: as_listed(path) for path in paths.values()}
    runs = [[paths[name], len(ids)] for name, ids in texts.items()]
    version_1(site, sources, runs, pa.table({"id": [n for ids in texts.values() for n in ids]}))


@pytest.mark.parametrize("changed", ["error", "keep", "replace"])
def test_sources_without_hashes_that_grew_or_were_rotated_go_on(site, changed):
    texts = {
        "a.jsonl": [5],
        "a.jsonl.1": [3, 4],
        "a.jsonl.2": [1, 2],
        "b.jsonl": [8],
        "c.jsonl": [9],
    }
    logs_of_version_1(site, texts)
    site.put("logs/a.jsonl.3.gz", gzip.compress(site.get("logs/a.jsonl.2")))
    site.put("logs/a.jsonl.2", site.get("logs/a.jsonl.1"))
    site.put("logs/a.jsonl.1", site.get("logs/a.jsonl") + jsonl([{"id": 6}]))
    site.put("logs/a.jsonl", [{"id": 7}])
    site.put("logs/b.jsonl", site.get("logs/b.jsonl") + jsonl([{"id": 10}]))
    site.append(changed=changed)
    assert site.ids() == list(range(1, 11))
    site.put("logs/c.jsonl", site.get("logs/c.jsonl") + jsonl([{"id": 11}]))
    assert site.append().rows == 1


def test_a_source_without_hashes_is_not_taken_for_a_longer_new_day(site):
    logs_of_version_1(site, {"a.jsonl": [1]})
    site.put("logs/a.jsonl", [{"id": each, "none": None} for each in (2, 3)])
    with pytest.raises(DataError, match=r"a\.jsonl: 1 row"):
        site.append()
    site.append(changed="keep")
    assert site.ids() == [1, 2, 3]


def as_version_3(site):
    manifest = saved(site) | {"version": 3}
    del manifest["twins"]
    for source in manifest["sources"].values():
        for key in ("inode", "listing", "is_open"):
            source.pop(key, None)
        source["content"].pop("marks", None)
    site.put(f"lake/{MANIFEST}", json.dumps(manifest).encode())


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: "+".join(sorted(scheme)))
def test_version_3_goes_on_across_a_rotation(site, scheme):
    log = Log(site, scheme)
    for day in range(3):
        log.write(b'{"id": %d}\n{"id": ' % (2 * day))
        site.append(options={"growing": True}, changed="keep")
        as_version_3(site)
        log.write(b"%d}\n" % (2 * day + 1))
        log.rotate()
    site.append(options={"growing": True}, changed="keep")
    assert site.ids() == list(range(6))
    assert saved(site)["version"] == 5

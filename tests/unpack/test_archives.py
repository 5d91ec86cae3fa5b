import gzip
import io
import json
import random
import tarfile
import zipfile
from unittest import mock

import pyarrow as pa
import pytest

from raysafe import DataError, FileError, SafeJSONDatasource
from raysafe.unpack import codecs, restarts
from tests.support.reading import jsonl, put, read, rows_of

ROWS = [{"id": index} for index in range(50)]
KINDS = {
    "zip": None,
    "tar": "w",
    "tar.gz": "w:gz",
    "tgz": "w:gz",
    "tar.xz": "w:xz",
    "tar.bz2": "w:bz2",
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def archive(kind, members):
    out = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as packed:
            for name, data in members.items():
                packed.writestr(name, data)
            link = zipfile.ZipInfo("link.jsonl")
            link.external_attr = 0o120777 << 16
            packed.writestr(link, "x/a.jsonl")
        return out.getvalue()
    with tarfile.open(fileobj=out, mode=KINDS[kind]) as packed:
        for name, data in members.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(data)
            packed.addfile(info, io.BytesIO(data))
        link = tarfile.TarInfo("link.jsonl")
        link.type, link.linkname = tarfile.SYMTYPE, "x/a.jsonl"
        packed.addfile(link)
    return out.getvalue()


def noisy(index, count=2000):
    return [
        {"id": index, "t": random.Random(index * count + at).randbytes(200).hex()}
        for at in range(count)
    ]


@each_kind
@pytest.mark.parametrize("options", [{}, {"infer": "sample"}], ids=str)
def test_an_archive_is_read_as_a_folder(tmp_path, caplog, kind, options):
    members = {
        "x/a.jsonl": jsonl(ROWS),
        "x/day=1/b.jsonl.gz": gzip.compress(jsonl(ROWS)),
        "x/e.json": json.dumps(ROWS, indent=1).encode(),
        "x/empty.jsonl": b"",
        "x/README.md": b"#",
        "x/inner.zip": archive("zip", {"c.jsonl": jsonl(ROWS)}),
        "__MACOSX/x/._a.jsonl": b"\0\5",
    }
    path = put(tmp_path, archive(kind, members), f"a.{kind}")
    days = {"x/a.jsonl": None, "x/day=1/b.jsonl.gz": "1", "x/e.json": None}
    expected = [
        row | {"day": day, "path": f"{path}/{name}"} for name, day in days.items() for row in ROWS
    ]
    for paths, more in (
        (path, {}),
        (f"{tmp_path}/*.{kind}", {}),
        (tmp_path, {"file_extensions": [kind]}),
    ):
        assert read(paths, 3, include_paths=True, **more, **options) == expected
    assert "inner.zip" in caplog.text
    assert "MACOSX" not in caplog.text
    assert len(read(path, exclude=["day=1"], **options)) == 2 * len(ROWS)
    with pytest.raises(FileError, match="To read an archive, name it outright"):
        read(tmp_path)


@each_kind
def test_a_bad_line_names_its_member(tmp_path, kind):
    path = put(
        tmp_path,
        archive(kind, {"a.jsonl": jsonl(ROWS), "x/b.jsonl": jsonl(ROWS) + b"oops\n"}),
        f"a.{kind}",
    )
    for options in ({}, {"schema": pa.schema([("id", pa.int8())])}):
        with pytest.raises(DataError, match=rf"a\.{kind}/x/b\.jsonl, line 51"):
            read(path, **options)


@pytest.mark.parametrize(("kind", "tasks"), [("zip", 6), ("tar", 6), ("tar.gz", 3), ("tar.bz2", 1)])
@pytest.mark.slow
def test_members_spread_over_tasks_as_far_as_none_is_unpacked_again(tmp_path, kind, tasks):
    members = {
        f"{index:02}.jsonl": jsonl(noisy(index)) for index in range(24 if "gz" in kind else 6)
    }
    source = SafeJSONDatasource(put(tmp_path, archive(kind, members), f"a.{kind}"))
    assert len(source.get_read_tasks(len(members))) == tasks
    fed, feed = [], restarts.Unpacker._feed
    with mock.patch.object(
        restarts.Unpacker, "_feed", lambda self, data: fed.append(len(data)) or feed(self, data)
    ):
        assert rows_of(source, len(members)) == [
            row for index in range(len(members)) for row in noisy(index)
        ]
    assert sum(fed) < 1.3 * source._reader.plan.files[0].stored.size


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
def test_a_cut_archive(tmp_path, kind):
    data = archive(kind, {f"{index}.jsonl": jsonl(noisy(index)) for index in range(3)})
    path = put(tmp_path, data[: len(data) // 2], f"a.{kind}")
    with pytest.raises(DataError, match=r"cut short.*on_bad_files"):
        read(path, on_bad_lines="skip")
    assert read(path, on_bad_files="skip") == []
    found = read(path, 2, on_bad_files="salvage")
    assert found == (noisy(0) + noisy(1))[: len(found)]
    assert len(found) == 0 if kind == "zip" else 2900 < len(found) < 3100


def test_a_tar_cut_between_two_members_is_not_taken_as_whole(tmp_path):
    data = archive("tar", {"a.jsonl": b"{}\n", "b.jsonl": b"{}\n"})
    with pytest.raises(DataError, match="cut short"):
        read(put(tmp_path, data[:1024], "a.tar"))


def test_an_archive_under_another_name_is_not_read_as_lines(tmp_path):
    for kind in ("zip", "tar.gz"):
        with pytest.raises(DataError, match=f"is a {kind[:3]} archive"):
            read(put(tmp_path, archive(kind, {"a.jsonl": jsonl(ROWS)})), on_bad_lines="skip")


def test_a_compressed_tar_of_small_documents_is_unpacked_once_for_each_pass(tmp_path):
    members = {f"{row['id']}.json": json.dumps(row, indent=1).encode() for row in ROWS}
    path = put(tmp_path, archive("tar.xz", members), "a.tar.xz")
    with mock.patch("raysafe.unpack.archives.Unpacked", side_effect=codecs.Unpacked) as unpacked:
        assert read(path, 4) == ROWS
    assert unpacked.call_count == 3  # To list, to scan and to read.

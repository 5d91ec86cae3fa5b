"""A source is one thing, and is done only when all of it is in."""

import gzip
import os
import shutil
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from raysafe import FileError
from raysafe.convert.run import convert
from raysafe.convert.target import Target
from raysafe.corpus.request import Request
from raysafe.options import Options
from raysafe.policies import OnChangedSource, Policies
from raysafe.stores.paths import resolve
from tests.support.commands import run
from tests.support.outputs import STORES
from tests.support.reading import jsonl, kept_lines, put
from tests.unpack.test_archives import archive


def ids(*numbers):
    return [{"id": number} for number in numbers]


def append(site, *paths_and_flags, code=0):
    paths = [each for each in paths_and_flags if "/" in str(each)] or [f"{site.top}/logs"]
    flags = [each for each in paths_and_flags if "/" not in str(each)]
    return run("convert", *paths, f"{site.top}/lake", "--append", *flags, code=code)


@pytest.mark.parametrize("remote", ["web"], indirect=True)
def test_a_query_is_part_of_a_source_and_its_signature_is_not(site, remote):
    url = remote.put("export.jsonl", jsonl(ids(1)))
    append(site, f"{url}?day=1&X-Amz-Signature=first-secret&X-Amz-Date=1")
    append(site, f"{url}?sig=second-secret&se=2031&day=1")
    remote.put("export.jsonl", jsonl(ids(2)))
    append(site, f"{url}?day=2", f"{url}?day=3")
    assert site.ids() == [1, 2, 2]
    assert b"secret" not in b"".join(site.snapshot().values())


def test_every_spelling_of_a_file_is_one_source(site, tmp_path):
    site.put("logs/a.jsonl", ids(1))
    logs = Path(site.top) / "logs"
    (tmp_path / "linked").symlink_to(logs)
    (tmp_path / "one.jsonl").symlink_to(logs / "a.jsonl")
    (logs / "current.jsonl").symlink_to("a.jsonl")
    for paths in ([logs, logs / "a.jsonl"], [tmp_path / "linked"], [f"/{logs}"]):
        append(site, *paths)
    append(site, tmp_path / "one.jsonl")
    run("convert", logs, tmp_path / "linked/a.jsonl", f"{site.top}/plain")
    assert site.ids() == site.ids("plain") == [1]


def test_two_links_into_a_store_of_blobs_are_two_sources(site):
    site.put("blobs/3f9a", ids(1))
    os.mkdir(f"{site.top}/logs")
    for name in "ab":
        os.symlink("../blobs/3f9a", f"{site.top}/logs/{name}.jsonl")
        append(site)
    assert "2 unchanged" in append(site).stdout
    assert site.ids() == [1, 1]


def test_output_is_never_input_nor_input_deleted_through_a_link(tmp_path):
    path = put(tmp_path, ids(1), "in/a.jsonl")
    (tmp_path / "link").symlink_to("in")
    for source, out in (("link", "in"), ("in", "link"), ("link/a.jsonl", "in")):
        refused = run(
            "convert", tmp_path / source, tmp_path / out, "--to=jsonl", "--overwrite", code=2
        )
        assert "holds some of the input" in refused.stderr
    assert os.listdir(path.parent) == ["a.jsonl"]
    command = ["convert", tmp_path / "link", tmp_path / "in/out", "--to=jsonl", "--append"]
    run(*command)
    assert "--exclude" in run(*command, code=2).stderr
    assert "0 new, 0 changed, 1 unchanged" in run(*command, "--exclude", "out").stdout
    run("convert", tmp_path / "in/out", tmp_path / "in/out", "--overwrite", code=2)


def test_kept_bad_lines_are_never_taken_for_data(tmp_path):
    path, out = put(tmp_path, b'{"id": 1}\noops\n'), tmp_path / "out"
    keeping = ["--skip-bad-lines", "--bad-lines-path", out, "--overwrite"]
    assert (
        "folder for bad lines" in run("convert", path, out, "--to=jsonl", *keeping, code=2).stderr
    )
    run("check", path, "--bad-lines-path", out, code=1)
    run("convert", path, out, "--to=jsonl", "--skip-bad-lines", "--overwrite")
    (kept,) = out.glob("bad-*")
    kept.rename(put(tmp_path, b"", "kept/a"))
    assert [line["text"] for line in kept_lines(tmp_path / "kept")] == ["oops"]


@pytest.mark.parametrize("site", STORES, indirect=True)
def test_a_quick_change_of_the_same_size_is_seen(site):
    for number in range(1, 5):
        site.put("logs/a.jsonl", ids(number))
        site.append(changed="replace")
        assert site.ids() == [number]
    assert site.append().unchanged_sources == 1


@pytest.mark.parametrize("keeps", [["blob_id"], []])
def test_a_store_without_times(site, keeps):
    class Timeless(MemoryFileSystem):
        def info(self, path, **options):
            info = super().info(path, **options) | {"blob_id": self.cat_file(path).hex()}
            return {key: info[key] for key in ("name", "size", "type", *keeps)}

    for number in (1, 2, 2):
        fsspec.filesystem("memory").pipe("/timeless.jsonl", jsonl(ids(number)))
        request = Request(resolve("/timeless.jsonl", Timeless()), Options())
        target = Target(
            site.location("lake"), appends=True, policies=Policies(OnChangedSource.REPLACE)
        )
        outcome = convert(request, target)
        assert site.ids() == [number]
    assert outcome.unchanged_sources == 1


def test_what_was_left_out_comes_in_once_it_is_allowed(site):
    site.put("logs/cut.jsonl.gz", gzip.compress(jsonl(ids(1))) + gzip.compress(jsonl(ids(9)))[:12])
    site.put("logs/long.jsonl", [{"id": 2}, {"id": 3, "text": "x" * 99}])
    narrow = ["--skip-bad-lines", "--max-row-bytes=50"]
    for flags, found, summary in (
        ([*narrow, "--on-bad-files=skip"], [2], "2 new"),
        ([*narrow, "--on-bad-files=skip"], [2], "2 unchanged"),
        ([*narrow, "--on-bad-files=salvage"], [1, 2], "1 changed"),
        (["--on-bad-files=salvage"], [1, 2, 3], "2 changed"),
        ([*narrow, "--on-bad-files=skip"], [1, 2, 3], "2 unchanged"),
    ):
        assert summary in append(site, *flags).stdout
        assert site.ids() == found


def test_a_member_that_becomes_damaged_keeps_its_rows_and_an_emptied_archive_has_none(site):
    flags = ["--extension=zip", "--on-changed-source=replace", "--on-bad-files=skip"]
    packed = gzip.compress(jsonl(ids(2)))
    for members, found in (
        ({"a.jsonl": jsonl(ids(1)), "b.jsonl.gz": packed}, [1, 2]),
        ({"a.jsonl": jsonl(ids(1, 3, 4)), "b.jsonl.gz": packed[:-9]}, [1, 2]),
        ({"a.jsonl": jsonl(ids(1, 3, 4)), "b.jsonl.gz": packed}, [1, 2, 3, 4]),
        ({}, []),
    ):
        site.put("logs/a.zip", archive("zip", members))
        append(site, *flags)
        assert site.ids() == found


@pytest.mark.parametrize(
    "flags", [["--skip-bad-lines"], ["--skip-bad-lines", "--growing"]], ids=str
)
@pytest.mark.parametrize("intact", [0, 10, 14])
def test_a_source_that_a_crash_filled_with_nuls_keeps_its_rows(site, flags, intact):
    data, flags = jsonl(ids(1, 2, 3)), [*flags, "--on-changed-source=replace"]
    site.put("logs/a.jsonl", data)
    append(site, *flags)
    site.put("logs/a.jsonl", data[:intact].ljust(len(data), b"\0"))
    site.put("logs/b.jsonl", ids(4))
    assert "Keeping the earlier rows of 1 source" in append(site, *flags).stderr
    assert site.ids() == [1, 2, 3, 4]
    site.put("logs/a.jsonl", data + bytes(9) + b"\n" + jsonl(ids(5)))
    append(site, *flags)
    assert site.ids() == [1, 2, 3, 4, 5]


def sort_in_place(path):
    if path.suffix == ".jsonl":
        path.write_bytes(b"".join(sorted(path.read_bytes().splitlines(True), reverse=True)))
    else:
        pq.write_table(pq.read_table(path).sort_by([("id", "descending")]), path)


def sort_unseen(path):
    before = path.stat()
    sort_in_place(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    "change", [lambda path: path.rename(path.with_stem("all")), sort_in_place, sort_unseen]
)
def test_a_part_file_that_was_changed_by_hand_is_refused_with_a_way_out(site, to, change):
    site.put("logs/a.jsonl", ids(1, 2))
    site.put("logs/b.jsonl", ids(3, 4))
    site.append(to=to)
    change(Path(site.top, "lake", site.parts()[0]))
    site.put("logs/b.jsonl", ids(5, 4, 3))
    before = site.snapshot()
    with pytest.raises(FileError, match="move it out of the folder"):
        site.append(to=to, changed="replace")
    assert site.snapshot() == before
    next(Path(site.top, "lake").glob(f"*.{to}")).unlink()
    site.append(to=to, changed="replace")
    assert site.ids() == [1, 2, 3, 4, 5]


def test_a_copy_of_a_folder_goes_on(site):
    site.put("logs/a.jsonl", ids(1))
    site.append()
    shutil.copytree(f"{site.top}/lake", f"{site.top}/copy", copy_function=shutil.copyfile)
    os.utime(f"{site.top}/copy/{site.parts()[0]}", (2**32, 2**32))
    site.put("logs/b.jsonl", ids(2))
    site.append("copy")
    assert site.ids("copy") == [1, 2]


def test_a_dataset_may_be_appended_to_a_converted_folder(site):
    site.put("logs/a.jsonl", ids(1))
    site.append()
    site.write([[pa.table({"id": [1.5]})]])
    site.put("logs/a.jsonl", ids(2))
    site.append(changed="replace")
    assert site.ids() == [1.5, 2]

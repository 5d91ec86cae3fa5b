"""A mirror records what each file was made of, and only that record says what is done."""

import gzip
import os
import shutil
import tarfile

import pyarrow.parquet as pq
import pytest

import raysafe
from raysafe import DataError, FileError, OptionError
from raysafe.write.mirror.record import RECORD_FOLDER
from tests.support.commands import run, snapshot
from tests.support.outputs import failing_at
from tests.support.reading import bytes_read, jsonl, put, read


def ids(*numbers):
    return [{"id": number} for number in numbers]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path, ids(1, 2), "in/en/a.jsonl")
    put(tmp_path, ids(3), "in/en/b.jsonl")


def mirror(paths="in", out="out", **options):
    return raysafe.convert_json(
        paths, out, **{"to": "jsonl", "append": True} | options, mirror=True
    )


def outputs(out="out"):
    found = {}
    for row in read(out, include_paths=True):
        found.setdefault(os.path.relpath(row["path"], out), []).append(row["id"])
    return found


def refused(tmp_path, error, message, *paths, **options):
    before = snapshot(tmp_path / "out")
    with pytest.raises(error, match=message) as caught:
        mirror(*paths, **options)
    assert snapshot(tmp_path / "out") == before
    return caught.value


@pytest.mark.parametrize("changed", [None, "replace", "keep"])
def test_another_folder_with_the_same_names_is_refused(tmp_path, changed):
    put(tmp_path, ids(8, 9), "in/de/a.jsonl")
    mirror("in/en")
    refused(tmp_path, FileError, "came from another folder", "in/de", on_changed_source=changed)


def test_another_folder_with_other_names_is_added(tmp_path):
    put(tmp_path, ids(8, 9), "more/c.jsonl")
    for folder in ("in/en", "more", "in/en", "more"):
        mirror(folder)
    assert outputs() == {"a.jsonl": [1, 2], "b.jsonl": [3], "c.jsonl": [8, 9]}


def test_a_corrected_input_with_an_older_time_asks_and_both_ways_out_work(tmp_path):
    mirror()
    os.utime(put(tmp_path, ids(7, 8), "in/en/a.jsonl"), (1000, 1000))
    error = refused(tmp_path, FileError, r"in/en/a\.jsonl: it has changed")
    assert error.cures == [("on_changed_source", "replace"), ("on_changed_source", "keep")]
    assert mirror(on_changed_source="keep").unchanged_sources == 2
    assert mirror().rows == 0
    assert outputs()["en/a.jsonl"] == [1, 2]
    assert mirror(on_changed_source="replace").replaced_sources == 1
    assert mirror(on_changed_source="replace").rows == 0
    assert outputs() == {"en/a.jsonl": [7, 8], "en/b.jsonl": [3]}


def test_a_replacement_under_another_codec_removes_the_old_output(tmp_path):
    mirror()
    os.unlink("in/en/a.jsonl")
    put(tmp_path, gzip.compress(jsonl(ids(5))), "in/en/a.json.gz")
    mirror(on_changed_source="replace")
    assert outputs() == {"en/a.jsonl.gz": [5], "en/b.jsonl": [3]}


def test_a_replaced_output_has_no_say_in_the_schema(tmp_path):
    put(tmp_path, [{"id": 3, "v": "stray"}], "in/en/b.jsonl")
    mirror("in/en/b.jsonl", to="parquet")
    put(tmp_path, [{"id": 3, "v": 1}], "in/en/b.jsonl")
    mirror("in/en/b.jsonl", to="parquet", on_changed_source="replace")
    assert pq.read_table("out").to_pylist() == [{"id": 3, "v": 1}]


@pytest.mark.parametrize("folder", ["in", "elsewhere"])
@pytest.mark.parametrize("has_index", [False, True])
def test_a_new_copy_of_the_same_bytes_needs_no_flag_and_is_read_once(tmp_path, folder, has_index):
    options = {"index": "index"} if has_index else {}
    if has_index:
        run("index", "in", "index")
    mirror(**options)
    shutil.move("in", "old")
    shutil.copytree("old", folder, copy_function=shutil.copyfile)
    for size in (len(jsonl(ids(1, 2, 3))), 0):
        with bytes_read() as counts:
            assert mirror(folder, **options).unchanged_sources == 2
        assert sum(counts) == size
    put(tmp_path, ids(4), f"{folder}/en/b.jsonl")
    refused(tmp_path, FileError, "has changed", folder, **options)


def test_an_archive_that_gains_a_member(tmp_path):
    for names in (["a"], ["b", "a"]):
        with tarfile.open("all.tar.gz", "w:gz") as archive:
            for name in names:
                archive.add(f"in/en/{name}.jsonl", f"{name}.jsonl")
        assert mirror("all.tar.gz").new_sources == 1
    assert outputs() == {"all.tar.gz/a.jsonl": [1, 2], "all.tar.gz/b.jsonl": [3]}


def test_the_top_folder_stays_or_the_run_is_refused(tmp_path):
    mirror(["in/en/a.jsonl", "in/en/b.jsonl"])
    put(tmp_path, ids(4), "in/de/a.jsonl")
    refused(tmp_path, OptionError, "there twice", ["in/de/a.jsonl", "in/en/a.jsonl"])
    mirror("in", "whole")
    put(tmp_path, ids(5), "in/de/c.jsonl")
    assert mirror("in/de", "whole").new_sources == 1
    assert list(outputs("whole")) == ["de/a.jsonl", "de/c.jsonl", "en/a.jsonl", "en/b.jsonl"]


@pytest.mark.parametrize(("answer", "names"), [("skip", "ab"), ("add", "abc")])
def test_a_renamed_input_asks_once(tmp_path, answer, names):
    mirror()
    os.rename("in/en/a.jsonl", "in/en/c.jsonl")
    error = refused(tmp_path, DataError, r"c\.jsonl is like the input of en/a\.jsonl")
    assert error.cures == [("on_known_text", "skip"), ("on_known_text", "add")]
    mirror(on_known_text=answer)
    assert mirror().rows == 0
    assert list(outputs()) == [f"en/{name}.jsonl" for name in names]


def test_equal_inputs_and_inputs_of_equal_size_are_no_renames(tmp_path):
    mirror()
    os.unlink("in/en/b.jsonl")
    put(tmp_path, ids(1, 2), "in/en/same.jsonl")
    put(tmp_path, ids(4), "in/en/size.jsonl")
    assert mirror().rows == 3


def test_a_mirror_and_a_plain_conversion_do_not_mix(tmp_path):
    raysafe.convert_json("in", "out", to="jsonl")
    refused(tmp_path, FileError, "is no mirror")
    mirror(overwrite=True)
    with pytest.raises(FileError, match="no manifest"):
        raysafe.convert_json("in", "out", to="jsonl", append=True)
    put(tmp_path, ids(1), "out/more.jsonl")
    refused(tmp_path, FileError, r"does not have more\.jsonl")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"columns": ["id"]}, {}, "made with columns"),
        ({}, {"include_paths": True}, "made without include_paths"),
        ({"schema_overrides": {"id": "int8"}}, {"schema_overrides": {"id": "int32"}}, "another"),
        ({}, {"to": "jsonl"}, "another format"),
    ],
)
def test_options_that_change_rows_must_stay(tmp_path, first, second, message):
    mirror(to="parquet", **first)
    refused(tmp_path, OptionError, message, **{"to": "parquet"} | second)


def test_what_was_skipped_is_not_done_for_a_run_that_does_not_skip(tmp_path):
    put(tmp_path, gzip.compress(jsonl(ids(4))) + gzip.compress(b"{}")[:12], "in/cut.jsonl.gz")
    put(tmp_path, jsonl(ids(5)) + b"oops\n", "in/odd.jsonl")
    skipping = {"on_bad_files": "skip", "on_bad_lines": "skip"}
    mirror(**skipping)
    assert mirror(**skipping).unchanged_sources == 4
    refused(tmp_path, FileError, r"(?s)cut.jsonl.gz: it was damaged.*odd.jsonl: it had bad lines")
    done = mirror(on_bad_files="salvage", on_bad_lines="skip", on_changed_source="replace")
    assert (done.replaced_sources, outputs()["cut.jsonl.gz"]) == (1, [4])


def test_a_deleted_output_is_made_again(tmp_path):
    mirror()
    os.unlink("out/en/b.jsonl")
    assert mirror().rows == 1
    assert len(os.listdir(f"out/{RECORD_FOLDER}")) == 2


@pytest.mark.parametrize("is_mirror", [False, True])
def test_an_overwrite_in_another_format_takes_the_whole_mirror(tmp_path, is_mirror):
    mirror(to="parquet")
    done = raysafe.convert_json("in", "out", to="jsonl", overwrite=True, mirror=is_mirror)
    assert "deletes the 2 data files" in done.warnings[0]
    assert list(tmp_path.glob("out/**/*.parquet")) == []
    assert (tmp_path / "out" / RECORD_FOLDER).exists() == is_mirror


def test_a_mirror_without_a_record_is_adopted_by_name_and_time(tmp_path):
    mirror()
    shutil.rmtree(f"out/{RECORD_FOLDER}")
    refused(tmp_path, OptionError, "below another top folder", "in/en")
    with bytes_read() as counts:
        assert "Adopted 1 file" in mirror(exclude="b.jsonl").warnings[0]
    assert counts == []
    put(tmp_path, ids(9), "in/en/b.jsonl")
    os.utime("in/en/b.jsonl", (2**32, 2**32))
    refused(tmp_path, FileError, r"b\.jsonl: it has changed")
    assert mirror(on_changed_source="replace").warnings == []
    os.utime(put(tmp_path, ids(7, 8), "in/en/a.jsonl"), (1000, 1000))
    refused(tmp_path, FileError, r"a\.jsonl: it has changed")


def test_a_kill_at_any_step_of_a_replacement_leaves_a_true_record(tmp_path):
    step, was_killed = 0, True
    while was_killed:
        put(tmp_path, ids(1), "in/en/a.jsonl")
        mirror(out=f"out{step}")
        put(tmp_path, ids(2, 2), "in/en/a.jsonl")
        with failing_at(step) as has_failed:
            mirror(out=f"out{step}", on_changed_source="replace")
        try:
            mirror(out=f"out{step}")
        except FileError:
            assert outputs(f"out{step}")["en/a.jsonl"] == [1]
        else:
            assert outputs(f"out{step}")["en/a.jsonl"] == [2, 2]
        step, was_killed = step + 1, has_failed()
    assert step > 5


def test_the_record_is_empty_files_that_name_no_path_and_that_readers_pass_over(tmp_path):
    import duckdb
    import pandas
    import polars

    put(tmp_path, ids(1), "private/k=1/a.jsonl")
    put(tmp_path, ids(2), "private/k=2/a.jsonl")
    mirror("private", to="parquet", columns=["id", "k"])
    option, *files = sorted((tmp_path / "out" / RECORD_FOLDER).iterdir(), reverse=True)
    assert option.name == "v1_option_" + option.name[10:30] + "_columns"
    assert [path.name.split("_")[5] for path in files] == ["10", "10"]
    assert not any(path.stat().st_size or "private" in path.name for path in (option, *files))
    assert polars.read_parquet("out").sort("id").rows() == [(1, 1), (2, 2)]
    assert pandas.read_parquet("out")["id"].tolist() == [1, 2]
    assert duckdb.sql("select sum(id) from 'out/**/*.parquet'").fetchall() == [(3,)]
    put(tmp_path, b"", f"out/{RECORD_FOLDER}/v2_file_0_0")
    refused(tmp_path, FileError, "upgrade raysafe", "private", to="parquet")


@pytest.mark.parametrize("site", ["s3", "gcs", "azure"], indirect=True)
def test_on_an_object_store(site):
    def append(**options):
        paths = f"{site.top}/in", f"{site.top}/lake"
        return mirror(*paths, filesystem=site.filesystem, **options)

    for _ in range(2):
        site.put("in/a.jsonl", ids(1))
        append()
    site.put("in/a.jsonl", ids(2))
    with pytest.raises(FileError, match="has changed"):
        append()
    assert append(on_changed_source="replace").rows == 1
    assert (site.get("lake/a.jsonl"), len(site.names())) == (jsonl(ids(2)), 3)


def test_the_same_bytes_in_another_partition_are_other_rows(tmp_path):
    for folder in ("dt=1", "dt=2", "copy/dt=1"):
        put(tmp_path, ids(1), f"{folder}/a.jsonl")
    mirror("dt=1")
    refused(tmp_path, FileError, "came from another folder", "dt=2")
    refused(tmp_path, FileError, "came from another folder", "copy/dt=1", on_known_text="add")
    assert mirror("copy/dt=1").rows == 0


@pytest.mark.parametrize("known", ["error", "skip"])
def test_a_rename_is_seen_where_the_other_name_has_changed(tmp_path, known):
    mirror()
    os.rename("in/en/a.jsonl", "in/en/z.jsonl")
    put(tmp_path, ids(7), "in/en/a.jsonl")
    refused(tmp_path, DataError, "delete those", on_changed_source="keep", on_known_text=known)
    mirror(on_changed_source="replace")
    os.replace("in/en/z.jsonl", "in/en/b.jsonl")
    refused(tmp_path, DataError, "delete those", on_changed_source="replace", on_known_text=known)
    os.remove("out/en/z.jsonl")
    mirror(on_changed_source="replace")
    assert outputs() == {"en/a.jsonl": [7], "en/b.jsonl": [1, 2]}


def test_damage_does_not_empty_a_good_output(tmp_path):
    packed = gzip.compress(jsonl(ids(*range(100))))
    (tmp_path / "in/c.jsonl.gz").write_bytes(packed)
    mirror()
    (tmp_path / "in/c.jsonl.gz").write_bytes(packed[:-20])
    refused(tmp_path, FileError, "is damaged", on_changed_source="replace", on_bad_files="skip")


def test_an_empty_output_has_no_row_group(tmp_path):
    (tmp_path / "in/en/0.jsonl").touch()
    mirror(to="parquet")
    assert pq.read_metadata("out/en/0.parquet").num_row_groups == 0

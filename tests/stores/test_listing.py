import os
import tempfile
from pathlib import Path

import fsspec
import pytest
from pyarrow import fs

from raysafe import FileError, OptionError, SchemaError
from tests.support.reading import put, read

NAMES = [
    "a.JSON",
    "b.ndjson",
    "odd [1] #%20.jsonl",
    "part-0",
    "sub/deep/c.jsonl",
    "README.md",
    "_SUCCESS",
    ".hidden.jsonl",
    "_temporary/d.jsonl",
    ".git/e.json",
]
JSON_FILES = ["a.JSON", "b.ndjson", "odd [1] #%20.jsonl", "sub/deep/c.jsonl"]


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        put(tmp_path, [{"name": name}], name)
    return tmp_path


def names(paths, **options):
    return [row["name"] for row in read(paths, **options)]


def test_a_folder_leaves_out_clutter_and_says_so(folder, caplog):
    assert names(folder) == JSON_FILES
    assert "Left out 2 files" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.ndjson", ["b.ndjson"]),
        ("**/*.jsonl", ["odd [1] #%20.jsonl", "sub/deep/c.jsonl"]),
        ("**", JSON_FILES),
        ("*", JSON_FILES),
        ("s*/", ["sub/deep/c.jsonl"]),
        ("*/*/?.jsonl", ["sub/deep/c.jsonl"]),
        ("part-*", ["part-0"]),
        ("odd [1] #%20.jsonl", ["odd [1] #%20.jsonl"]),
        (".hidden.jsonl", [".hidden.jsonl"]),
        ("README.md", ["README.md"]),
        ("_temporary", ["_temporary/d.jsonl"]),
    ],
)
def test_globs_and_names(folder, pattern, expected):
    assert names(f"{folder}/{pattern}") == expected


def test_ways_to_name_a_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.chdir(folder)
    for path in (".", f"~/{folder.name}/", folder.as_uri(), f"local://{folder}", [folder]):
        assert names(path) == JSON_FILES
    subtree = fs.SubTreeFileSystem(str(folder), fs.LocalFileSystem())
    assert names("sub", filesystem=subtree) == ["sub/deep/c.jsonl"]
    assert names(folder, filesystem=fsspec.filesystem("file")) == JSON_FILES


def test_an_fsspec_uri(tmp_path):
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/a.jsonl", b'{"name": "x"}\n')
    assert names(f"memory://{tmp_path.name}/*.jsonl") == names(f"memory://{tmp_path.name}") == ["x"]


def test_a_list_keeps_its_order(folder):
    assert names([folder / "part-0", folder / "a.JSON"]) == ["part-0", "a.JSON"]


def test_file_extensions(folder):
    assert names(folder, file_extensions=[".md"]) == ["README.md"]
    assert len(names(folder, file_extensions=None)) == 6


def test_missing_paths(folder):
    paths = [folder / "nowhere.jsonl", folder / "a.JSON"]
    with pytest.raises(FileNotFoundError, match=r"nowhere\.jsonl does not exist"):
        names(paths)
    assert names(paths, ignore_missing_paths=True) == ["a.JSON"]


def test_when_nothing_matches_the_error_shows_what_is_there(folder):
    with pytest.raises(FileError, match=r"README\.md"):
        names(folder / "*.csv")
    with pytest.raises(FileError, match=r"c\.jsonl.*file_extensions"):
        names(folder / "sub", file_extensions=["csv"])


def test_mixed_filesystems_are_refused(folder):
    with pytest.raises(OptionError, match="mix"):
        names([folder, "memory://a.jsonl"])


def test_hive_folders_and_paths(tmp_path):
    put(tmp_path, [{"id": 1}], "lang=de/a.jsonl")
    path = put(tmp_path, [{"id": 2, "lang": "en"}], "lang=en/year=2024/a.jsonl")
    assert read(tmp_path) == [
        {"id": 1, "lang": "de", "year": None},
        {"id": 2, "lang": "en", "year": "2024"},
    ]
    assert read(path, partitioning=None, include_paths=True)[0]["path"] == str(path)
    put(tmp_path, [{"lang": "fr"}], "lang=en/b.jsonl")
    with pytest.raises(SchemaError, match=r"lang=en.*partitioning=None"):
        read(tmp_path)


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "a.jsonl")
    with pytest.raises(FileError, match="is a pipe"):
        read(tmp_path / "a.jsonl")


def test_each_real_folder_is_read_once(tmp_path, caplog):
    put(tmp_path, [{"name": "a"}], "in/day1/a.jsonl")
    put(tmp_path, [{"name": "b"}], "elsewhere/b.jsonl")
    put(tmp_path, [{"name": "c"}], "in/.store/c.jsonl")
    links = {
        "a-latest": "day1",
        "day1/up": "..",
        "more": "../elsewhere",
        "shown": ".store",
        "z.jsonl": "day1/a.jsonl",
    }
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    assert (
        names(tmp_path / "in")
        == names(tmp_path / "in", filesystem=fsspec.filesystem("file"))
        == ["a", "b", "c"]
    )
    assert names("in", filesystem=fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())) == [
        "a",
        "b",
        "c",
    ]
    assert read(tmp_path / "in", include_paths=True)[0]["path"].endswith("day1/a.jsonl")
    assert "Left out 2 links" in caplog.text


def test_a_file_is_read_once_under_its_own_name(tmp_path, caplog):
    path = put(tmp_path, [{"id": 1}], "in/k=1/a.jsonl")
    (tmp_path / "in/a-link.jsonl").symlink_to(path)
    (tmp_path / "other").symlink_to("in")
    paths = [tmp_path / "in", path, f"{tmp_path}/in/*/*.jsonl", tmp_path / "other/k=1"]
    assert read(paths, include_paths=True) == [{"id": 1, "k": "1", "path": str(path)}]
    assert "Left out 4 further paths" in caplog.text


def test_links_to_one_blob_and_hard_links_are_files_of_their_own(tmp_path):
    blob = put(tmp_path, [{"id": 1}], "blobs/1")
    (tmp_path / "in").mkdir()
    for name in ("a.jsonl", "b.jsonl"):
        (tmp_path / "in" / name).symlink_to(blob)
    os.link(blob, tmp_path / "in/c.jsonl")
    assert read([tmp_path / "in", tmp_path / "in/b.jsonl"]) == [{"id": 1}] * 3


def test_a_dangling_link_is_a_missing_file(folder):
    (folder / "notes.txt").symlink_to("gone")
    assert names(folder) == JSON_FILES
    (folder / "sub" / "gone.jsonl").symlink_to("gone")
    for paths in (folder, f"{folder}/**/*.jsonl"):
        with pytest.raises(FileNotFoundError, match=r"gone\.jsonl is a link to nothing"):
            names(paths)
    assert names(folder, ignore_missing_paths=True) == names(folder, exclude="gone.*") == JSON_FILES


def test_hidden_json_files_are_pointed_out_once(folder, caplog):
    names(folder)
    (message,) = (record.message for record in caplog.records if "before a name" in record.message)
    assert "3 files" in message
    assert "_SUCCESS" not in message


@pytest.mark.parametrize(
    "pattern", ["c.jsonl", "sub", "deep/", "sub/**/*.jsonl", "{folder}/sub/*/c.*"]
)
def test_exclude(folder, pattern):
    assert (
        names(folder, exclude=[pattern.format(folder=folder), folder.parent.name])
        == JSON_FILES[:-1]
    )


@pytest.fixture
def as_a_user():
    """A folder in which permissions count. Root would ignore them."""
    with tempfile.TemporaryDirectory() as top:
        put(Path(top), [{"name": "a"}], "2024-01/a.jsonl")
        names(f"{top}/2024-*", exclude="x")  # Imports what the test needs.
        is_root = os.geteuid() == 0
        if is_root:
            os.chown(top, 65534, 65534)
            os.seteuid(65534)
        try:
            yield Path(top)
        finally:
            if is_root:
                os.seteuid(0)


@pytest.mark.parametrize("mode", [0o444, 0o111, 0])
def test_a_denied_folder_stops_the_read_unless_it_is_left_out(as_a_user, mode):
    top = as_a_user
    for name in (".hidden", "lost+found"):
        put(top, [{"name": "b"}], f"{name}/b.jsonl").parent.chmod(mode)
    assert names(top) == names(f"{top}/*/*.jsonl") == ["a"]
    put(top, [{"name": "b"}], "other/b.jsonl").parent.chmod(mode)
    for paths in (top, f"{top}/**/*.jsonl", f"{top}/*/b.jsonl"):
        with pytest.raises(FileError, match="other/: permission denied"):
            names(paths)
    assert names(top, exclude="other") == names(f"{top}/2024-*") == ["a"]


def test_two_dots_after_a_link_lead_where_open_goes(tmp_path, monkeypatch):
    put(tmp_path, [{"id": 1}], "home/a.jsonl")
    put(tmp_path, [{"id": 2}], "real/a.jsonl")
    (tmp_path / "real/sub").mkdir()
    (tmp_path / "home/link").symlink_to("../real/sub")
    monkeypatch.chdir(tmp_path / "home")
    assert read(["link/../a.jsonl", "../home/a.jsonl"]) == [{"id": 2}, {"id": 1}]
    assert read(tmp_path / "home/link/..") == [{"id": 2}]

import gzip
import json
import os
import re
import resource
import socket
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raysafe
from benchmarks.corpus import write_corpus
from tests.support.commands import run, snapshot
from tests.support.reading import hugging_face_rows, jsonl, kept_lines, put

ROWS = [{"id": 1, "m": {"c": "hi", "tags": ["a"]}}, {"id": 2, "m": {"c": [1], "tags": []}}]


def test_schema_prints_a_tree_and_saves(tmp_path):
    path = put(tmp_path, ROWS)
    assert run("schema", path, "--save", tmp_path / "s.json").stdout.splitlines() == [
        "id: int64",
        "m: struct",
        f"  c: JSON text  <- a string at {path}, line 1 and an array at {path}, line 2",
        "  tags: list of string",
    ]
    assert raysafe.load_schema(tmp_path / "s.json") == raysafe.SafeJSONDatasource(path).schema
    printed = json.loads(run("schema", path, "--json", "--column", "id").stdout)
    assert printed["schema"]["fields"] == [{"name": "id", "type": "int64"}]


def test_keys_cannot_steer_the_terminal(tmp_path):
    assert run("schema", put(tmp_path, [{"\x1b[2J\n": 1}])).stdout == "\\x1b[2J\\n: int64\n"


def test_check(tmp_path):
    path = put(tmp_path, ROWS)
    summary = "2 rows, 82 bytes in 1 file, longest row 42 bytes, 0 bad lines\n"
    assert run("check", path).stdout == summary
    put(tmp_path, jsonl(ROWS) + b'{"id":\n')
    result = run("check", path, "--bad-lines-path", tmp_path / "bad", code=1)
    assert result.stdout.startswith(f"{path}, line 3: invalid JSON: the line is cut short\n")
    assert [record["text"] for record in kept_lines(tmp_path / "bad")] == ['{"id":']
    assert (
        json.loads(run("check", path, "--json", code=1).stdout)["first_bad_lines"][0]["line"] == 3
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["schema", "nowhere"], 2, "does not exist"),
        (["schema", "a.jsonl"], 1, "--skip-bad-lines"),
        (["check", "a.jsonl", "--encoding", "utf-9"], 2, "utf-9"),
        (["convert", "a.jsonl", "a.jsonl"], 2, "is a file"),
        (["convert", "a.jsonl", "."], 2, "--overwrite"),
        (["convert", "a.jsonl", "out", "--schema", "a.jsonl"], 2, "saved schema"),
        (["schema", "a.jsonl", "--skip-bad-lines", "--save", "a.jsonl/s.json"], 2, "Cannot"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, monkeypatch, arguments, code, message):
    monkeypatch.chdir(put(tmp_path, b'{"id": 1}\noops\n').parent)
    result = run(*arguments, code=code)
    assert result.stdout == ""
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert message in result.stderr


def test_an_address_without_a_cluster_fails_at_once(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        result = run("check", put(tmp_path, ROWS), "--address", address, code=2)
    assert f"Cannot reach a Ray cluster at {address}" in result.stderr


def test_convert(tmp_path):
    import datasets

    path, out = put(tmp_path, ROWS), tmp_path / "out"
    run("convert", path, out)
    (out / "_notes.txt").write_text("mine")
    assert json.loads(run("convert", path, out, "--overwrite", "--json").stdout)["rows"] == 2
    assert (out / "_SUCCESS").exists()
    assert (out / "_notes.txt").exists()
    assert isinstance(pq.read_table(out).schema.field("m").type["c"].type, pa.JsonType)
    loaded = datasets.Dataset.from_parquet(f"{out}/*.parquet", cache_dir=str(tmp_path / "hf"))
    assert hugging_face_rows(loaded, "m.c") == raysafe.decode_json(pq.read_table(out)) == ROWS


def test_a_failed_convert_keeps_the_old_output(tmp_path):
    path, out, saved = put(tmp_path, ROWS), tmp_path / "out", tmp_path / "schema.txt"
    run("convert", path, out)
    raysafe.save_schema(pa.schema([("id", pa.int64())]), saved)
    result = run("convert", path, out, "--overwrite", "--schema", saved, code=1)
    assert "'m' is not in the declared schema" in result.stderr
    assert "Traceback" not in result.stderr
    assert raysafe.decode_json(pq.read_table(out)) == ROWS


def test_an_input_without_rows_replaces_nothing(tmp_path):
    empty, out = put(tmp_path, b"\n", "empty.jsonl"), tmp_path / "out"
    assert "0 rows" in run("convert", empty, out).stdout
    assert [path.name for path in out.glob("[!.]*")] == ["_SUCCESS"]
    run("convert", put(tmp_path, ROWS), out, "--overwrite")
    before = snapshot(out)
    for flags in ([], ["--sample"]):
        assert "no rows" in run("convert", empty, out, "--overwrite", *flags, code=1).stderr
    assert snapshot(out) == before


@pytest.mark.slow
def test_a_full_disk_is_one_line_and_leaves_the_old_output(tmp_path):
    out = tmp_path / "out"
    run("convert", put(tmp_path, ROWS), out)
    write_corpus("text", 2_000_000, str(path := tmp_path / "a.jsonl"))
    before = snapshot(out)
    for flags in ([], ["--to", "jsonl"]):
        done = subprocess.run(
            [sys.executable, "-m", "raysafe", "convert", path, out, "--overwrite", *flags],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        )
        warning, error = done.stderr.splitlines()
        assert (done.returncode, warning[:19], error[:19]) == (
            2,
            "--overwrite deletes",
            "error: Cannot write",
        )
        assert snapshot(out) == before


def test_save_replaces_only_a_saved_schema_or_an_empty_file(tmp_path):
    first, second = put(tmp_path, ROWS), put(tmp_path, ROWS, "b.jsonl")
    assert "not a saved schema" in run("schema", "--save", first, second, code=2).stderr
    assert first.read_bytes() == jsonl(ROWS)
    for _ in range(2):
        run("schema", "--save", tmp_path / "s" if _ else put(tmp_path, b"", "s"), second)
    assert raysafe.load_schema(tmp_path / "s").names == ["id", "m"]


def test_check_lists_damaged_files_beside_bad_lines(tmp_path):
    put(tmp_path, b"oops\n")
    for name in ("b.jsonl.gz", "c\x1b[2J.jsonl.gz"):
        put(tmp_path, gzip.compress(jsonl(ROWS))[:-9], name)
    lines = run("check", tmp_path, code=1).stdout.splitlines()
    assert ["corrupt" in line for line in lines] == [False, True, True, False]
    assert lines[-1].endswith("1 bad line, 2 damaged files")
    assert "\x1b" not in "".join(lines) + run("schema", tmp_path / "c*", code=1).stderr


def test_types_and_messages_in_flags(tmp_path):
    path = put(tmp_path, [{"a.b": 1, "at": "2031-03-04 08:15:00 UTC"}, {"a.b": "n/a"}])
    types = ["--type", '["a.b"]=int8', "--type", "at=timestamp[s, tz=UTC]"]
    assert run("schema", path, *types).stdout == "a.b: int8\nat: timestamp[s, tz=UTC]\n"
    message = run("convert", path, tmp_path / "out", *types, code=1).stderr
    assert """--type '["a.b"]=json'""" in message
    assert "--on-extra-fields rescue" in message
    run("convert", path, tmp_path / "out", *types, "--on-extra-fields", "rescue")
    assert pq.read_table(tmp_path / "out")["_rescued"].to_pylist() == [None, '{"a.b":"n/a"}']


def test_convert_to_jsonl_gives_the_records_as_they_were(tmp_path):
    put(tmp_path, b'[{"a": 1.50,\n "b": null},\n {"c":"\\u00e9"}]', "in/a.json")
    put(tmp_path, b'{"d": NaN}\r\noops\n', "in/b.jsonl")
    run("convert", tmp_path / "in", tmp_path / "out", "--to", "jsonl", "--skip-bad-lines")
    (file,) = (tmp_path / "out").glob("*.jsonl")
    assert file.read_bytes() == b'{"a": 1.50,  "b": null}\n{"c":"\\u00e9"}\n{"d": NaN}\n'
    run("convert", tmp_path / "in", tmp_path / "in", "--to", "jsonl", "--overwrite", code=2)
    assert sorted(os.listdir(tmp_path / "in")) == ["a.json", "b.jsonl"]


@pytest.mark.parametrize("command", ["schema", "check", "head", "profile", "convert"])
def test_small_work_imports_no_ray(tmp_path, command):
    arguments = [command, put(tmp_path, ROWS), *[tmp_path / "out"] * (command == "convert")]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "raysafe", *arguments],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert not re.search(r"\| +ray$", done.stderr, re.M)


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_results_are_the_same_in_workers_and_on_ray(tmp_path, monkeypatch):
    import ray

    write_corpus("mixed", 300_000, str(path := tmp_path / "a.jsonl"))
    monkeypatch.setattr("raysafe.convert.tasks.TASK_BYTES", 100_000)
    monkeypatch.setattr("raysafe.tasks.mapping._MIN_TASK_BYTES", 100_000)
    results = []
    for name, most, flags in (
        ("here", 1 << 30, []),
        ("workers", 0, ["--workers", "2"]),
        ("ray", 0, ["--address", ray.get_runtime_context().gcs_address]),
    ):
        monkeypatch.setattr("raysafe.tasks.mapping.IN_PROCESS_BYTES", most)
        run("convert", path, tmp_path / name, "--no-cache", *flags)
        files = [file.read_bytes() for file in sorted((tmp_path / name).glob("*.parquet"))]
        results.append((files, run("profile", path, "--json", "--no-cache", *flags).stdout))
    assert results[0] == results[1] == results[2]
    assert len(results[0][0]) > 2


def test_the_path_column_takes_a_name_only_after_an_equals_sign(tmp_path):
    path = put(tmp_path, [{"path": "/"}])
    assert "--include-paths=source" in run("schema", "--include-paths", path, code=2).stderr
    printed = run("schema", "--include-paths=source", "--include-record", path).stdout
    assert printed == "path: string\nsource: string\n_record: JSON text\n"

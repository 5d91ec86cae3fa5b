"""`head` and `profile`."""

import gzip
import json
import os
import pty
import shlex
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.commands import run
from tests.support.reading import jsonl, put
from tests.unpack.test_archives import archive

ROWS = [{"id": index, "m": {"url": "u", "html": "h"}} for index in range(60_000)]
COMMAND = [sys.executable, "-m", "raysafe", "head"]
FORMS = {
    "a.jsonl": (jsonl, []),
    "a.jsonl.gz": (lambda rows: gzip.compress(jsonl(rows), 0), []),
    "a.json": (lambda rows: json.dumps(rows, indent=1).encode(), []),
    "b.json": (lambda rows: json.dumps({"data": rows}).encode(), ["--record-path", "data"]),
    "a.tar": (lambda rows: archive("tar", {"a.jsonl": jsonl(rows)}), []),
    "a.tgz": (lambda rows: archive("tgz", {"a.jsonl": jsonl(rows * 2)}), []),
}


@pytest.mark.parametrize("name", FORMS)
def test_head_never_gets_to_the_end(tmp_path, name):
    make, flags = FORMS[name]
    path = put(tmp_path, make(ROWS)[:-20_000] + b"\xff", name)
    assert list(map(json.loads, run("head", path, *flags).stdout.splitlines())) == ROWS[:10]
    assert run("head", path, "-n", 1, "--column", "m.url", *flags).stdout == '{"m": {"url": "u"}}\n'


def test_head_goes_on_to_the_next_file_and_keeps_the_digits(tmp_path):
    put(tmp_path, b'{"x": 1.50}\noops\n')
    put(tmp_path, '{"t": "\x9b2J\u202e"}\n'.encode(), "b.jsonl")
    assert (
        run("head", tmp_path, "--skip-bad-lines").stdout
        == '{"x": 1.50}\n{"t": "\\u009b2J\\u202e"}\n'
    )
    assert "line 2" in run("head", tmp_path, code=1).stderr
    assert "The first has x" in run("head", tmp_path, "-n", 1, "--column", "y", code=2).stderr


def test_head_ends_quietly_when_its_pipe_closes(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, put(tmp_path, ROWS), "-n", "60000"], **pipes) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_head_indents_and_colours_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    path = put(tmp_path, [{"t": "\x1b[2J[bold]"}, {"x": float("nan")}])
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    subprocess.run([*COMMAND, path], stdout=theirs, check=True, env=environment)
    shown = os.read(ours, 4096)
    assert shown.count(b"\n") == 6
    assert b"\x1b[0m" in shown
    assert b"\\u001b[2J[bold]" in shown


def test_profile_finds_the_stray_values(tmp_path):
    put(tmp_path, [{"n": index, "l": [{"k": 0.5}, None, {}]} for index in range(1000)])
    second = put(
        tmp_path, b'{"n": null}\n\n{"n": "n/a"}\noops\n{"n": "?", "\\u001b": true}\n{}\n', "b.jsonl"
    )
    found = json.loads(run("profile", tmp_path, "--json", "--skip-bad-lines").stdout)
    fields = {field["path"]: field for field in found["fields"]}
    assert {
        path: (field["type"], field["kinds"], field["absent"]) for path, field in fields.items()
    } == {
        "n": ("json", {"integer": 1000, "string": 2, "null": 1}, 1),
        "l": ("list", {"array": 1000}, 4),
        "l[]": ("struct", {"object": 2000, "null": 1000}, 0),
        "l[].k": ("float64", {"float": 1000}, 1000),
        "\x1b": ("bool", {"boolean": 1}, 1003),
    }
    assert (found["row_bytes"]["min"], found["row_bytes"]["max"]) == (2, found["longest_row"])
    text = run("profile", tmp_path, "--skip-bad-lines").stdout
    assert f"2 string, first at {second}, line 3" in text
    assert fields["n"]["rescue"] in text
    assert "\x1b" not in text
    run(
        "convert",
        tmp_path,
        tmp_path / "out",
        "--skip-bad-lines",
        *shlex.split(fields["n"]["rescue"]),
    )
    assert pq.read_table(tmp_path / "out")["n"].null_count == 4

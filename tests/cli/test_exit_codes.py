"""Exit code 1 means bad data, and nothing else."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import run
from tests.support.reading import put

ODD = os.fsdecode(b"a\xff")
COMMANDS = [["head", "a.jsonl"], ["check", "a.jsonl"], ["convert", "a.jsonl", "out"], ["--help"]]


def command(tmp_path, arguments, code="", **streams):
    program = f"{code}\nfrom raysafe.cli.commands import main; main()"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=tmp_path,
        env=environment,
        text=True,
        **{"stderr": subprocess.PIPE} | streams,
    )


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("arguments", [*COMMANDS, ["schema", "--help"]], ids=" ".join)
@pytest.mark.slow
def test_a_closed_pipe_is_no_failure(tmp_path, closed_pipe, arguments):
    put(tmp_path, [{"id": 1}])
    done = command(tmp_path, arguments, stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["check", "a.jsonl"], 1), (["schema", "gone"], 2), (["schema", ".", "--skip-bad-lines"], 0)],
)
@pytest.mark.slow
def test_closed_pipes_change_no_exit_code(tmp_path, closed_pipe, arguments, code):
    put(tmp_path, b'{"id": 1}\noops\n')
    assert command(tmp_path, arguments, stdout=closed_pipe, stderr=closed_pipe).returncode == code


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
@pytest.mark.slow
def test_a_full_standard_output_is_one_message(tmp_path, arguments):
    put(tmp_path, [{"id": 1}])
    with open("/dev/full", "w") as full:
        done = command(tmp_path, arguments, stdout=full)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.startswith("error: Cannot write to standard output")


@pytest.mark.slow
def test_without_a_temporary_folder(tmp_path, remote):
    code = "import tempfile; tempfile._candidate_tempdir_list = lambda: []\n"
    code += "import raysafe.tasks.mapping; raysafe.tasks.mapping.IN_PROCESS_BYTES = 0"
    put(tmp_path, [{"id": 1}])
    done = command(tmp_path, ["convert", "a.jsonl", "out", "--workers", "2"], code)
    assert (done.returncode, done.stderr) == (0, "")
    done = command(tmp_path, ["convert", "a.jsonl", remote.uri("no-temporary-folder")], code)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No usable temporary directory" in done.stderr


@pytest.mark.parametrize(
    ("name", "flags", "code"),
    [
        (f"{ODD}/{ODD}.jsonl", ["--append"], 0),
        (f"k={ODD}/a.jsonl", ["--no-partitions"], 0),
        (f"k={ODD}/a.jsonl", [], 2),
        (f"{ODD}.jsonl", ["--include-paths"], 2),
        ("a.jsonl", ["--column", ODD], 2),
    ],
    ids=ascii,
)
def test_a_name_that_is_not_utf8(tmp_path, name, flags, code):
    put(tmp_path, [{"id": 1}], f"in/{name}")
    result = run("convert", tmp_path / "in", tmp_path / "out", *flags, code=code)
    assert ("is not UTF-8" in result.stderr) == (code == 2)

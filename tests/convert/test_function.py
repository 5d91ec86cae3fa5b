"""`raysafe.convert_json`, as a scheduler or a notebook calls it."""

import json
import subprocess
import sys

import pytest

from raysafe import FileError, OptionError, convert_json
from tests.support.commands import run
from tests.support.reading import put

SCRIPT = """
import logging, signal, raysafe

def state():
    loggers = logging.getLogger(), logging.getLogger("raysafe")
    signals = signal.SIGINT, signal.SIGTERM
    settings = [(list(each.handlers), each.level) for each in loggers]
    return settings, [*map(signal.getsignal, signals)]

before = state()
done = raysafe.convert_json("a.jsonl", "out", on_bad_lines="skip")
assert (done.rows, len(done.warnings), state()) == (1, 1, before)
"""


def test_it_returns_what_the_command_prints(tmp_path):
    path = put(tmp_path, [{"id": 1}, {"id": 2}])
    done = convert_json(path, tmp_path / "a", append=True, scan_cache=False)
    printed = run("convert", path, tmp_path / "b", "--append", "--no-cache", "--json").stdout
    assert json.loads(printed) == done.to_dict()
    assert str(done).startswith("Wrote 2 rows to 1 Parquet file in ")
    assert convert_json(path, tmp_path / "a", append=True).unchanged_sources == 1


def test_its_advice_is_spelt_as_python(tmp_path):
    path, out = put(tmp_path, [{"id": 1}]), tmp_path / "out"
    convert_json(path, out, append=True)
    with pytest.raises(FileError, match=r"Pass append=True .* overwrite=True"):
        convert_json(path, out)
    with pytest.raises(OptionError, match=r"without include_paths, .*append=True, overwrite=True"):
        convert_json(path, out, append=True, include_paths=True)
    with pytest.raises(OptionError, match='to="jsonl" writes the records as they are'):
        convert_json(path, tmp_path / "lines", to="jsonl", columns=["id"])


def test_it_prints_nothing_and_leaves_signals_and_logging_alone(tmp_path):
    put(tmp_path, b'{"id": 1}\noops\n')
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")

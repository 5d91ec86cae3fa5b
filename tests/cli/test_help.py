"""Each command's help starts with its purpose and two examples that run."""

import re
import shlex

import pytest

from raysafe.cli.commands import app
from tests.support import stores
from tests.support.commands import run
from tests.support.reading import put

ROWS = [{"id": 1, "meta": {"at": "2031-03-04T00:00:00Z"}}]


@pytest.mark.parametrize("command", [[], *([name] for name in app.commands)], ids=str)
def test_the_examples_run_and_each_flag_names_its_value(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("corpus/a.jsonl", "logs.jsonl.gz"):
        put(tmp_path, ROWS, name)
    text = run(*command, "--help").stdout
    examples = re.findall(r"^ +raysafe (.*)", text, re.M)
    assert len(examples) == 2
    for example in examples:
        run(*shlex.split(example))
    assert not re.search(r"\b(TEXT|INTEGER)\b", text)
    assert not command or "\nInput:\n" in text


def test_choices_are_shown():
    assert "--on-mixed-types [error|rescue|json]" in run("convert", "--help").stdout


def test_the_url_of_a_folder_is_told_as_that():
    with stores.web() as web:
        url = web.put("data/", b"<pre><a href='a.jsonl'>a.jsonl</a></pre>")
        assert "is the URL of a folder" in run("check", url, code=2).stderr

"""Every Python block and every `raysafe` command in the manual runs, page by page."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import raysafe
from raysafe.cli.commands import app
from tests.support.reading import put

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ROWS = [
    {"id": 1, "text": "one", "meta": {"at": "2024-05-01T10:00:00"}, "payload": {"a": 1}},
    {"id": 2, "text": "second row", "meta": None, "payload": "plain"},
]
CALL = {"role": "assistant", "tool_calls": [{"name": "add", "arguments": {"a": 1}}]}
INPUTS = {
    "corpus/a.jsonl": ROWS,
    "chats/a.jsonl": [
        {"score": s, "messages": [{"role": "user", "content": "Hi"}, CALL]} for s in (0.2, 0.9)
    ],
    "logs/day=1/a.jsonl": [{"status": 200}, {"status": "n/a"}],
    "logs/day=2/a.jsonl": [{"status": 404}],
}


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    # Ray resolves a relative output path in its workers, which stay in the folder they started in.
    text = page.read_text().replace('.write_parquet("', f'.write_parquet("{tmp_path}/ray-')
    text = text.replace('.read_parquet("', f'.read_parquet("{tmp_path}/')
    names, before = {}, set(ROOT.iterdir())
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", text):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    for name, rows in INPUTS.items():
        put(tmp_path, rows, name)
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for command in re.findall(r"^raysafe (.*)", code, re.M) if language == "sh" else ():
            result = CliRunner().invoke(app, shlex.split(command, comments=True))
            assert result.exit_code == 0, (command, result.output)
    assert set(ROOT.iterdir()) == before


def test_every_option_and_export_is_documented():
    options = (ROOT / "docs/options.md").read_text()
    parameters = inspect.signature(raysafe.SafeJSONDatasource).parameters
    assert [name for name in parameters if f"`{name}`" not in options] == []
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in raysafe.__all__ if name not in manual] == []


@pytest.mark.parametrize("name", [*raysafe.__all__, "map", "filter"])
def test_each_export_describes_its_arguments(name):
    export = getattr(raysafe, name)
    is_error = isinstance(export, type) and issubclass(export, Exception)
    parameters = () if is_error else inspect.signature(export).parameters
    assert [each for each in parameters if f"{each}: " not in export.__doc__] == []
    assert export.__doc__

"""Every Python block and every `raysafe` command in the manual runs, page by page."""

import gzip
import importlib.util
import inspect
import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import raysafe
from raysafe.cli.commands import app
from raysafe.ray_data.datasource import option_names
from tests.support.commands import run
from tests.support.reading import hugging_face_rows, put

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ROWS = [
    {"id": 1, "text": "one", "meta": {"at": "2024-05-01T10:00:00"}, "payload": {"a": 1}},
    {"id": 2, "text": "second row", "meta": None, "payload": "plain"},
]
CALL = {"role": "assistant", "tool_calls": [{"name": "add", "arguments": {"a": 1}}]}


def ask(number):
    return {"role": "user", "content": f"Add {number}."}


INPUTS = {
    "corpus/a.jsonl": ROWS,
    "chats/a.jsonl": [
        {"id": n, "score": n / 5, "messages": [ask(n % 4), CALL], "tools": [{"name": "add"}]}
        for n in range(9)
    ],
    "logs/app.log.2.gz": gzip.compress(b'{"ts": "2031-03-03T09:00:00Z", "user": "bob"}\n'),
    "logs/app.log.1": [{"ts": "2031-03-04T09:00:00Z", "user": "al"}],
    "logs/app.log": [{"ts": "2031-03-05T09:00:00Z", "user": 0}],
}


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    # Ray resolves a relative output path in its workers, which stay in the folder they started in.
    text = page.read_text().replace('.write_parquet("', f'.write_parquet("{tmp_path}/ray-')
    text = re.sub(r'\.read_(parquet|delta)\("', rf"\g<0>{tmp_path}/", text)
    if importlib.util.find_spec("deltalake") is None:  # It needs a later Python than we do.
        text = re.sub(r"^raysafe .*--to delta.*", "", text, flags=re.M)
        text = re.sub(r"^```python\nimport deltalake.*?^```", "", text, flags=re.M | re.S)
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
    assert [name for name in option_names() if f"`{name}`" not in options] == []
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in raysafe.__all__ if name not in manual] == []


@pytest.mark.parametrize("name", [*raysafe.__all__, "map", "filter"])
def test_each_export_describes_its_arguments(name):
    export = getattr(raysafe, name)
    is_error = isinstance(export, type) and issubclass(export, Exception)
    parameters = () if is_error else inspect.signature(export).parameters
    assert [each for each in parameters if f"{each}: " not in export.__doc__] == []
    assert export.__doc__


READERS = re.findall(
    r"^\| `?(\w+)`? \| `(.*\bfolder\b.*\))` \|$", (ROOT / "docs/writing.md").read_text(), re.M
)


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("key", [None, "user é"])
@pytest.mark.parametrize("flags", [[], ["--append"]], ids=str)
def test_each_listed_reader_opens_the_output(tmp_path, monkeypatch, flags, key):
    import datasets
    import duckdb
    import pandas
    import polars
    import pyarrow.parquet
    import ray

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    rows, folder = [row | {"user é": "a/b é"} for row in ROWS], str(tmp_path / "out")
    run("convert", put(tmp_path, rows), folder, *flags, *(["--partition-by", key] if key else []))
    modules = (datasets, duckdb, pandas, polars, pyarrow, ray, raysafe)
    names = {module.__name__: module for module in modules} | {"folder": folder}
    as_rows = {
        "pyarrow": lambda table: table.to_pylist(),
        "pandas": lambda frame: frame.to_dict("records"),
        "Polars": lambda frame: frame.to_dicts(),
        "DuckDB": lambda found: [
            dict(zip(found.columns, r, strict=True)) for r in found.fetchall()
        ],
        "Ray": lambda ds: ds.take_all(),
        "datasets": lambda ds: [
            row | {"payload": json.dumps(row["payload"]), "user é": "a/b é"}
            for row in hugging_face_rows(ds, "payload")
        ],
    }
    assert [reader for reader, _ in READERS] == list(as_rows)
    for reader, call in READERS:
        found = as_rows[reader](eval(call, names))
        assert [(row["id"], row["payload"], row["user é"]) for row in found] == [
            (row["id"], json.dumps(row["payload"]), row["user é"]) for row in rows
        ], reader
    if not flags:
        plain = polars.read_parquet(folder).filter(polars.col("payload") == '"plain"')
        assert plain["payload"].str.len_chars().to_list() == [7]
    relation = duckdb.read_parquet(f"{folder}/**/*.parquet")
    assert str(relation.types[relation.columns.index("payload")]) == "JSON"

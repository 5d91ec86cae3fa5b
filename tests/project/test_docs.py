"""Every Python block and every `raysafe` command in the manual runs, page by page."""

import doctest
import gzip
import importlib.util
import inspect
import json
import re
import shlex
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

import raysafe
from raysafe.cli.commands import app
from raysafe.ray_data.datasource import option_names
from tests.support.commands import run
from tests.support.reading import hugging_face_rows, put

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES.remove(ROOT / "docs/training.md")  # tests/torch runs it.
EXPORTS = [*raysafe.__all__, "map", "filter"]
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
    "logs/app.log": [{"ts": "2031-03-05T09:00:00Z", "user": 0}, {"user": "eve"}],
}


@pytest.mark.slow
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
    reference = (ROOT / "docs/api.md").read_text()
    assert [name for name in EXPORTS if f"::: raysafe.{name}\n" not in reference] == []


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_describes_its_arguments(name):
    export = getattr(raysafe, name)
    is_error = isinstance(export, type) and issubclass(export, Exception)
    parameters = () if is_error else inspect.signature(export).parameters
    undescribed = [each for each in parameters if f"{each}: " not in export.__doc__]
    assert undescribed == (["kind"] if name == "BadLine" else [])
    assert is_error or "Examples:" in export.__doc__
    if inspect.isfunction(export) and inspect.signature(export).return_annotation is not None:
        assert "Returns:" in export.__doc__


def test_help_shows_the_options_of_read_json():
    assert set(option_names()) <= set(inspect.signature(raysafe.read_json).parameters)


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("name", EXPORTS)
def test_the_examples_of_each_export_run(name, tmp_path, monkeypatch):
    import pyarrow
    import ray

    monkeypatch.chdir(tmp_path)
    put(tmp_path, ROWS, "corpus/a.jsonl")
    names, export = {"raysafe": raysafe, "pa": pyarrow, "ray": ray}, getattr(raysafe, name)
    for test in doctest.DocTestFinder().find(export, name, globs=names):
        for example in test.examples:  # Ray prints beside them, so only the values are compared.
            if example.want:
                assert repr(run_example(example.source, test.globs)) == example.want.strip()
            else:
                exec(example.source, test.globs)


def run_example(source, names):
    """The value that the interactive interpreter would show."""
    shown = []
    with mock.patch("sys.displayhook", lambda value: value is None or shown.append(value)):
        exec(compile(source, "example", "single"), names)
    return shown[-1]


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
    import pyarrow.dataset
    import pyarrow.parquet
    import ray

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    rows = [ROWS[0] | {"user é": "a/b é"}, ROWS[1] | {"user é": None}]
    folder, hive = str(tmp_path / "out"), pyarrow.dataset.partitioning(flavor="hive")
    run("convert", put(tmp_path, rows), folder, *flags, *(["--partition-by", key] if key else []))
    modules = (datasets, duckdb, pandas, polars, pyarrow, ray, raysafe)
    names = {module.__name__: module for module in modules} | {"folder": folder, "hive": hive}
    as_rows = {
        "pyarrow": lambda table: table.to_pylist(),
        "pandas": lambda frame: json.loads(frame.to_json(orient="records")),
        "Polars": lambda frame: frame.to_dicts(),
        "DuckDB": lambda found: [
            dict(zip(found.columns, r, strict=True)) for r in found.fetchall()
        ],
        "Ray": lambda ds: ds.take_all(),
        "datasets": lambda ds: [
            row | {"payload": json.dumps(row["payload"]), "user é": rows[row["id"] - 1]["user é"]}
            for row in hugging_face_rows(ds, "payload")
        ],
    }
    assert [reader for reader, _ in READERS] == list(as_rows)
    for reader, call in READERS:
        found = sorted(as_rows[reader](eval(call, names)), key=lambda row: row["id"])
        assert [(row["id"], row["payload"], row["user é"]) for row in found] == [
            (row["id"], json.dumps(row["payload"]), row["user é"]) for row in rows
        ], reader
    if not flags:
        plain = polars.read_parquet(folder).filter(polars.col("payload") == '"plain"')
        assert plain["payload"].str.len_chars().to_list() == [7]
    relation = duckdb.read_parquet(f"{folder}/**/*.parquet")
    assert str(relation.types[relation.columns.index("payload")]) == "JSON"

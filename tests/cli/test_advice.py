"""Advice can be pasted, into a shell or into Python, whatever the keys are."""

import json
import pickle
import re
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from raysafe import DataError, FileError, SafeJSONDatasource, SchemaError
from raysafe.advice import cure
from raysafe.options import MAX_COLUMNS, MAX_FIELDS
from tests.support.commands import run
from tests.support.reading import put, read

KEYS = st.text(
    st.sampled_from("a.[]='\"$`\\ !-()\xa0\n\x1b\x02\x03\x7f\0é🙂\U000e0001"), max_size=6
)
KNOWN = ["$(touch M)", "x'$(touch N)'", "it's", "$values", "a\xa0b", "", "--json", "record_path"]


def with_known_keys(test):
    for key in [*KNOWN, "'" + "x" * 3000 + "$(touch M)"]:
        test = example(key)(test)
    return given(KEYS)(test)


def through_a_shell(flags, folder):
    assert flags.isprintable()
    words = subprocess.check_output(
        ["bash", "-c", f"printf '%s\\0' {flags}"], cwd=folder, text=True
    )
    assert [path.name for path in folder.iterdir()] == ["a.jsonl"]
    return words.split("\0")[:-1]


def as_arguments(text):
    assert text.isprintable()
    return eval(f"dict({text})", {})


@with_known_keys
@pytest.mark.slow
def test_record_path(tmp_path_factory, key):
    folder, rows = tmp_path_factory.mktemp("keys"), [{"n": n} for n in range(999)]
    path = put(folder, [{key: rows}])
    flags = re.search("array, pass (.*)[.]", run("schema", path).stderr)[1]
    assert run("schema", path, *through_a_shell(flags, folder)).stdout == "n: int64\n"
    with pytest.raises(DataError) as caught:
        read(path, max_row_bytes=99, lines=True)
    advice = re.search("array, pass (.*)[.]( |$)", str(caught.value))[1]
    assert read(path, **as_arguments(advice)) == rows


@with_known_keys
@pytest.mark.slow
def test_a_type_for_a_misfit(tmp_path_factory, key):
    folder, out = tmp_path_factory.mktemp("keys"), tmp_path_factory.mktemp("out")
    rows = [{key: [{key: 1}], "other": {"a": 1}}, {key: [{key: [2]}]}]
    path = put(folder, rows)
    typed = ["--type", f"{json.dumps([key, None, key])}=int8"]
    message = run("convert", path, out, *typed, code=1).stderr
    flags = re.search("Ways out: pass (.*) or another type", message)[1]
    run("convert", path, out, *through_a_shell(flags, folder))
    with pytest.raises(SchemaError) as caught:
        read(path, schema_overrides={(key, None, key): "int8"})
    advice = re.search("Ways out: pass (.*) or another type", str(caught.value))[1]
    assert as_arguments(advice) == dict(caught.value.cures[:1])
    assert [row[key] for row in read(path, **as_arguments(advice))] == [row[key] for row in rows]


@with_known_keys
@pytest.mark.slow
def test_the_flags_of_profile(tmp_path_factory, key):
    folder = tmp_path_factory.mktemp("keys")
    path = put(folder, [{key: 1}, {key: 2}, {key: []}])
    flags = re.search("usual type: (.*)", run("profile", path).stdout)[1]
    assert ": int64" in run("schema", path, *through_a_shell(flags, folder)).stdout


def test_a_name_in_the_data_is_never_taken_for_an_option(tmp_path):
    path = put(tmp_path, [{"id": 1, "record_path": 1, "max_row_bytes": 1}])
    assert "id, record_path, max_row_bytes" in run("schema", path, "--type=x=json", code=2).stderr


@pytest.mark.parametrize("kind", [DataError, FileError])
def test_an_error_keeps_its_cures_through_a_pickle(kind):
    error = pickle.loads(pickle.dumps(kind(f"Pass {cure(growing=True)}.")))
    assert (str(error), error.cures) == ("Pass growing=True.", [("growing", True)])


def test_reports_and_kept_lines_have_their_advice_spelt(tmp_path, caplog):
    path = put(tmp_path, b'{"id": 1}\n{"id":')
    source = SafeJSONDatasource(path, on_bad_lines="skip", bad_lines_path=tmp_path / "bad")
    (kept,) = (tmp_path / "bad").iterdir()
    for text in (source.report.first_bad_lines[0].cause, kept.read_text(), caplog.text):
        assert "pass growing=True" in text
    assert "pass --growing" in run("check", path, code=1).stdout


def test_an_append_says_which_advice_needs_a_new_folder(tmp_path):
    put(tmp_path, [{"id": 1}], "in/a.jsonl")
    command = "convert", tmp_path / "in", tmp_path / "out", "--append", "--include-paths"
    run(*command)
    put(tmp_path, [{"path": "own"}], "in/b.jsonl")
    assert "so another --include-paths needs a new folder" in run(*command, code=2).stderr


@pytest.mark.parametrize("command", ["check", "schema", "profile", "index", "convert"])
@pytest.mark.parametrize("too_many", ["columns", pytest.param("fields", marks=pytest.mark.slow)])
def test_past_a_limit_a_command_advises_only_flags_of_its_own(tmp_path, command, too_many):
    row = {f"k{n}": 1 for n in range(MAX_COLUMNS + 1)}
    if too_many == "fields":
        row = {f"k{n}": dict.fromkeys(map(str, range(250)), 1) for n in range(MAX_FIELDS // 250)}
    output = [tmp_path / "out"] if command in ("index", "convert") else []
    message = run(command, put(tmp_path, [row]), *output, code=1).stderr
    advised = set(re.findall("--[a-z-]+", message))
    assert advised
    assert advised <= set(re.findall("--[a-z-]+", run(command, "--help").stdout))

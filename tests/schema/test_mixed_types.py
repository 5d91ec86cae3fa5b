"""One stray value must not change every row."""

import gzip
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysafe import SafeJSONDatasource, SchemaError
from raysafe.blocks.json_text import json_text_paths
from raysafe.framing.text import Texts
from tests.support.commands import run
from tests.support.reading import assert_rows, jsonl, put, read, rows_of

STRAY = [
    {"text": "Café\nopen", "score": 9},
    {"text": 42, "score": 10},
    {"text": "b", "score": "n/a"},
]
RESCUE = {"on_mixed_types": "rescue"}


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}], ids=str)
def test_one_message_lists_every_column_and_each_cure_works(tmp_path, options):
    a, b = put(tmp_path, STRAY), put(tmp_path, [{}, {"score": 0.5}], "b.jsonl")
    with pytest.raises(SchemaError) as caught:
        SafeJSONDatasource([a, b], **options)
    assert str(caught.value).splitlines()[1:3] == [
        f"  'text': 2 strings, first at {a}, line 1; 1 number, first at {a}, line 2",
        f"  'score': 1 string, first at {a}, line 3; 3 numbers, first at {a}, line 1",
    ]
    found = [read(a, **options, **dict([cure])) for cure in caught.value.cures]
    assert [[row["score"] for row in rows] for rows in found] == [
        [9, 10, None],
        ["9", "10", "n/a"],
        [9, 10, "n/a"],
    ]
    assert [row["_rescued"] for row in found[0]] == [None, {"text": 42}, {"score": "n/a"}]
    assert found[0][0]["text"] == "Café\nopen"


def test_a_third_kind_is_listed_too(tmp_path):
    path = put(tmp_path, [{"v": v} for v in [2**70] * 9 + ["a"] * 200 + [True]])
    with pytest.raises(SchemaError, match=r"line 10; 9 numbers, .*; 1 boolean, .*line 210"):
        SafeJSONDatasource(path)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([1, "a"] * 200 + [[1]], {}),
        ([{"k": 1}, {"k": "a"}], {}),
        ([[1, "a"]], {}),
        ([2**60, 0.5], {}),
        ([1, "a"], {"columns": ["id"]}),
        ([1, "a"], {"schema_overrides": {"v": "json"}}),
        ([1, "a"], {"schema": pa.schema([("id", pa.int8()), ("v", pa.string())])}),
    ],
    ids=str,
)
def test_what_stops_nothing(tmp_path, values, options):
    assert len(read(put(tmp_path, [{"id": 1, "v": v} for v in values]), **options)) == len(values)


def test_the_warning_names_the_cures(tmp_path, caplog):
    read(put(tmp_path, [{"v": [1, "a"]}]))
    assert 'on_mixed_types="rescue"' in caplog.text
    assert 'schema_overrides, and pass on_extra_fields="rescue"' in caplog.text


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["a", 1], pa.large_string()),
        ([True, 1], pa.int64()),
        ([True, False, "a", 1], pa.bool_()),
        (["a", *[1] * 300, 0.5], pa.float64()),
        (["a", *[1] * 300, 2**63], pa.uint64()),
    ],
    ids=lambda each: str(each)[:20],
)
def test_rescue_keeps_the_most_frequent_kind_at_any_depth(tmp_path, values, kind):
    for at, value in enumerate(values[:3]):
        put(tmp_path, [{"v": value, "m": [{"k": value}]}], f"{at}.jsonl")
    put(tmp_path, [{"v": value, "m": [{"k": value}]} for value in values[3:]], "3.jsonl")
    source = SafeJSONDatasource(tmp_path, **RESCUE)
    assert source.schema.field("v").type == kind
    assert json_text_paths(source.schema) == [("_rescued",)]
    for row, value in zip(rows_of(source, 3), values, strict=True):
        if row["_rescued"]:
            assert row == {
                "v": None,
                "m": [{"k": None}],
                "_rescued": {"v": value, "m": {"0": {"k": value}}},
            }
        else:
            assert row["v"] == row["m"][0]["k"] == value


@given(st.lists(st.sampled_from([None, "a", "7", 1, -1, 0.5, True, 2**53 + 1, 2**64]), min_size=1))
def test_rescue_loses_no_value(tmp_path_factory, values):
    path = put(tmp_path_factory.mktemp("rows"), [{"v": value} for value in values])
    rows = read(path, 2, **RESCUE)
    assert_rows([(row["_rescued"] or row)["v"] for row in rows], values)


def test_bad_lines_do_not_count_and_other_misfits_are_not_rescued(tmp_path):
    path = put(tmp_path, b'{"v": 1, "n": 1}\n' * 2 + b'{"v": "a"}\n' + b'{"v": "a", \xff}\n' * 3)
    assert [row["v"] for row in read(path, on_bad_lines="skip", **RESCUE)] == [1, 1, None]
    with pytest.raises(SchemaError, match="field 'n'"):
        read(path, on_bad_lines="skip", schema_overrides={"n": "bool"}, **RESCUE)


def test_rows_that_are_scalars_and_rows_that_were_rescued_before(tmp_path):
    path = put(tmp_path, b'1\n"a"\n2\n')
    with pytest.raises(SchemaError, match="'item'"):
        read(path)
    rows = read(path, **RESCUE)
    assert rows[1] == {"item": None, "_rescued": {"item": "a"}}
    assert read(put(tmp_path, rows), **RESCUE)[1]["_rescued"] == {"_rescued": {"item": "a"}}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_second_try_reads_nothing(tmp_path, pack):
    path = put(tmp_path, pack(jsonl([*STRAY, {"m": [1, "a"]}])))
    with pytest.raises(SchemaError) as caught:
        SafeJSONDatasource(path)
    with mock.patch.object(Texts, "source", side_effect=AssertionError):
        for cure in caught.value.cures:
            assert SafeJSONDatasource(path, **dict([cure])).report.cached_files == 1


def test_the_commands_that_look_still_show_such_data(tmp_path):
    path = put(tmp_path, STRAY)
    for command in ("head", "schema", "profile", "check"):
        assert run(command, path).stdout
    assert "score: int64" in run("schema", path, "--on-mixed-types=rescue").stdout
    message = run("convert", path, tmp_path / "out", code=1).stderr
    assert "\n  --on-mixed-types rescue\n" in message
    assert "\n  --type text=string --type score=string\n" in message
    run("convert", path, tmp_path / "out", "--to=jsonl")


def test_an_append_keeps_the_stored_kind(site):
    site.put("logs/a.jsonl", [{"id": 1, "v": "bob", "late": None}])
    site.append()
    site.put("logs/b.jsonl", [{"id": 2, "v": 0, "late": 1}, {"id": 3, "v": 0}])
    before = site.snapshot()
    with pytest.raises(
        SchemaError, match=r"'v' holds strings: 2 misfits, first at .*b.jsonl, line 1"
    ):
        site.append()
    assert site.snapshot() == before
    site.append(options=RESCUE)
    assert [(row["v"], row["_rescued"]) for row in site.rows()] == [
        ("bob", None),
        *[(None, {"v": 0})] * 2,
    ]


def test_a_column_that_is_stored_as_json_text_stops_no_append(site):
    site.put("logs/a.jsonl", [{"id": 1, "v": "a"}, {"id": 2, "v": 1}])
    site.append(options={"on_mixed_types": "json"})
    site.put("logs/b.jsonl", [{"id": 3, "v": "b"}, {"id": 4, "v": 2}])
    site.append()
    assert [row["v"] for row in site.rows()] == ["a", 1, "b", 2]

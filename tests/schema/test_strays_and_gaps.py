"""Strings with a few other values, and what a scan notes of nulls and absent keys."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysafe
from raysafe import SafeJSONDatasource, SchemaError
from raysafe.blocks.absence import marked_fields
from raysafe.blocks.json_text import json_text_paths
from raysafe.blocks.to_json import json_lines
from tests.support.reading import blocks_of, jsonl, put

PLACES = {
    "x": lambda value: {"x": value},
    "m.x": lambda value: {"m": {"x": value}},
    "l[].x": lambda value: {"l": [{"x": value}]},
}


@pytest.mark.parametrize("name", PLACES)
@pytest.mark.parametrize("strays", [[[1], {}], [{"a": 1}, 5], [5, True]])
def test_strays_stop_a_read_and_can_be_rescued(tmp_path, name, strays):
    path = put(tmp_path, [PLACES[name](value) for value in [*strays, *["s"] * 38, None]])
    with pytest.raises(SchemaError) as raised:
        SafeJSONDatasource(path)
    assert f"'{name}': 38 strings, first at" in str(raised.value)
    blocks = blocks_of(SafeJSONDatasource(path, on_mixed_types="rescue"))
    rows = [row for block in blocks for row in raysafe.decode_json(block)]
    assert rows[2] == PLACES[name]("s") | {"_rescued": None}
    assert sum(row["_rescued"] is not None for row in rows) == 2
    assert json_text_paths(SafeJSONDatasource(path, on_mixed_types="json").schema)


@pytest.mark.parametrize("policy", ["error", "rescue"])
def test_a_field_that_is_really_mixed_asks_nothing(tmp_path, policy):
    path = put(tmp_path, [{"x": value} for value in [[1], [2], *["s"] * 37]])
    assert ("x",) in json_text_paths(SafeJSONDatasource(path, on_mixed_types=policy).schema)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("order", [list, reversed])
def test_the_question_depends_neither_on_packing_nor_on_order(tmp_path, pack, order):
    rows = [{"x": [n] if n < 400 else "s", "p": "p" * 700} for n in range(40_000)]
    (tmp_path / "a.jsonl").write_bytes(pack(jsonl(order(rows))))
    with pytest.raises(SchemaError, match=r"39,600 strings, .*; 400 arrays"):
        SafeJSONDatasource(tmp_path)


def test_convert_asks_about_strays(site):
    site.put("logs/a.jsonl", [{"id": n, "x": "s" if n else [1]} for n in range(40)])
    with pytest.raises(SchemaError, match="39 strings"):
        site.convert()
    site.convert(options={"on_mixed_types": "json"})
    assert site.rows()[:2] == [{"id": 0, "x": [1]}, {"id": 1, "x": "s"}]


def test_columns_keeps_the_path(tmp_path):
    path = put(tmp_path, [{"id": 1, "x": 2}])
    source = SafeJSONDatasource(path, columns=["id"], include_paths=True, include_line_numbers=True)
    assert source.schema.names == ["id", "path", "_line"]


LEAVES = st.none() | st.integers(0, 3) | st.just([1]) | st.just("s")
OBJECTS = st.dictionaries(st.sampled_from(["a", 'b"']), LEAVES, min_size=1)
ROWS = st.fixed_dictionaries(
    {"id": st.just(1)}, optional={"v": LEAVES, "o": st.none() | OBJECTS, "l": st.lists(OBJECTS)}
)


def gaps_by_hand(objects, path, null, absent):
    for key in {key for each in objects for key in each}:
        values = [each[key] for each in objects if key in each]
        if len(values) < len(objects):
            absent.add((*path, key))
        if None in values:
            null.add((*path, key))
        if key == "o":
            gaps_by_hand([each for each in values if each is not None], ("o",), null, absent)
        if key == "l":
            gaps_by_hand([item for each in values for item in each], ("l", None), null, absent)
    return null, absent


@given(st.lists(ROWS, min_size=1, max_size=8), st.integers(0, 8))
def test_lines_come_back_as_they_went_in(tmp_path_factory, rows, cut):
    folder = tmp_path_factory.mktemp("gaps")
    put(folder, rows[:cut], "a.jsonl")
    put(folder, rows[cut:], "b.jsonl")
    source = SafeJSONDatasource(folder, on_mixed_types="json", scan_cache=False)
    null, absent = gaps_by_hand(rows, (), set(), set())
    blocks = blocks_of(source)
    assert all(set(marked_fields(block.schema)) == absent - null for block in blocks)
    if not null & absent:
        text = b"".join(json_lines(block, block.schema, absent) for block in blocks)
        assert list(map(json.loads, text.splitlines())) == rows

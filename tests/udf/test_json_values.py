"""A function gets the values of JSON text, and no string gains quotes on its way back."""

import json

import pyarrow as pa
import pytest

import raysafe
from raysafe import SchemaError
from raysafe.blocks.json_text import json_text_field, json_text_paths
from raysafe.udf.exchange import Exchange
from raysafe.udf.pins import Pins
from raysafe.udf.rows import RowExchange, RowStep
from raysafe.udf.wrapping import wrap

CONTENTS = ["hi", "42", [{"type": "text"}], None]
MESSAGE = pa.struct([("role", pa.large_string()), json_text_field("content")])
TEXTS = [None if each is None else json.dumps(each) for each in CONTENTS]
TABLE = pa.table(
    {"content": TEXTS, "messages": [[{"role": "user", "content": text}] for text in TEXTS]},
    pa.schema([json_text_field("content"), ("messages", pa.large_list(MESSAGE))]),
)
MESSAGES = [{"role": "user", "content": each} for each in CONTENTS]


def by_row(fn, table=TABLE, schema=None, step=RowStep.MAP):
    return pa.concat_tables(wrap(fn, RowExchange(step, Pins.checked(schema), 1 << 20))(table))


def by_batch(fn, batch_format, table=TABLE, schema=None, parse_json=None):
    exchange = Exchange.checked(batch_format, schema, 1 << 20, parse_json)
    return pa.concat_tables(wrap(fn, exchange)(table))


def values(table, name):
    return [row[name] for row in raysafe.decode_json(table)]


@pytest.mark.parametrize("schema", [None, {"text": pa.string()}])
def test_a_string_under_a_new_name_is_plain(schema):
    result = by_row(lambda row: {"text": row["content"].strip()}, TABLE[:2], schema)
    assert result.to_pydict() == {"text": ["hi", "42"]}
    assert not json_text_paths(result.schema)


def test_mixed_values_under_a_new_name_ask_for_a_pin():
    def firsts(batch):
        return {"first": [messages[0]["content"] for messages in batch["messages"]]}

    assert by_batch(firsts, "numpy", TABLE[:2]).to_pydict() == {"first": ["hi", "42"]}
    with pytest.raises(SchemaError, match=r'schema=\{"first": "json"\}'):
        by_batch(firsts, "numpy")
    assert values(by_batch(firsts, "numpy", schema={"first": "json"}), "first") == CONTENTS


def test_pandas_explodes_and_fills():
    exploded = by_batch(lambda frame: frame.explode("messages"), "pandas")
    assert values(exploded, "messages") == MESSAGES
    filled = by_batch(lambda frame: frame.fillna(""), "pandas")
    assert values(filled, "content") == [*CONTENTS[:3], ""]
    longer = by_batch(lambda frame: frame.reindex(range(5)), "pandas")
    assert values(longer, "content") == [*CONTENTS, None]


def test_containers_that_are_handed_on_whole_keep_their_json_text():
    system = {"role": "system", "content": "Be brief."}
    result = by_row(lambda row: {"chat": {"turns": [system, *row["messages"]]}})
    assert values(result, "chat") == [{"turns": [system, each]} for each in MESSAGES]
    lifted = by_row(lambda row: row["messages"], step=RowStep.FLAT_MAP)
    assert raysafe.decode_json(lifted) == MESSAGES
    assert values(by_batch(lambda batch: {"c": batch["content"]}, "numpy"), "c") == CONTENTS


@pytest.mark.parametrize("batch_format", ["numpy", "pandas"])
def test_unparsed_text_must_stay_json(batch_format):
    def step(batch):
        return {"content": ["plain", *batch["content"][1:]]}

    with pytest.raises(SchemaError, match="'content' is no JSON text any more"):
        by_batch(step, batch_format, parse_json=False)
    result = by_batch(step, batch_format, schema={"content": "string"}, parse_json=False)
    assert values(result, "content")[:2] == ["plain", '"42"']


def test_the_type_goes_where_an_arrow_function_moves_the_values():
    def step(table):
        assert isinstance(table["content"].type, pa.JsonType)
        messages = table["messages"].combine_chunks().flatten()
        return pa.table({"inner": messages.field("content"), "outer": table["content"]})

    result = by_batch(step, "pyarrow")
    assert result.schema.equals(pa.schema(map(json_text_field, ["inner", "outer"])), True)
    assert values(result, "inner") == values(result, "outer") == CONTENTS


def test_json_text_that_arrow_gives_back_as_strings_asks_for_a_pin():
    def step(table):
        return pa.Table.from_pylist(table.to_pylist())

    with pytest.raises(SchemaError, match=r'schema=\{"content": "json"\}'):
        by_batch(step, "pyarrow")
    result = by_batch(step, "pyarrow", schema={"content": "json", "messages[].content": "json"})
    assert raysafe.decode_json(result) == raysafe.decode_json(TABLE)


def test_no_block_has_json_text_where_another_has_plain_strings():
    def step(row):
        own = {"role": "user", "content": "42"}
        return {
            "text": row["content"],
            "turn": row["messages"][0] if row["content"] == "hi" else own,
        }

    for at in range(3):
        assert json_text_paths(by_row(step, TABLE[at : at + 1]).schema) == [("turn", "content")]


@pytest.mark.parametrize(
    ("batch_format", "step"),
    [
        ("pandas", lambda frame: frame[["content"]].rename(columns={"content": "new"})),
        ("numpy", lambda batch: {"new": [each[0]["content"] for each in batch["messages"]]}),
        ("pyarrow", lambda table: {"new": table["content"].cast(pa.large_string())}),
    ],
)
def test_unparsed_text_under_a_new_name_asks_for_a_pin(batch_format, step):
    for schema in (None, {"new": "json"}):
        with pytest.raises(SchemaError, match=r'schema=\{"new": pa.json_\(\)\}'):
            by_batch(step, batch_format, schema=schema, parse_json=False)
    result = by_batch(step, batch_format, schema={"new": pa.json_()}, parse_json=False)
    assert values(result, "new") == CONTENTS

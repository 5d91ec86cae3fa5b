"""What `raysafe.map_batches` does to one batch, without Ray."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysafe
from raysafe import SchemaError
from raysafe.blocks.json_text import json_text_field
from raysafe.udf.exchange import Exchange
from raysafe.udf.wrapping import wrap
from tests.support.tables import tables

WIDE, TEXT = 2**53 + 1, pa.large_string()
TABLE = raysafe.promote(
    pa.table(
        {
            "n": [WIDE, None, 3],
            "f": [0.5, None, 1.5],
            "m": [{"n": WIDE, "t": None}, {"n": None, "t": "x"}, None],
            "tags": [["a"], [], None],
        }
    )
).append_column(json_text_field("j"), pa.array(['"hi"', "[1]", None], TEXT))
formats = pytest.mark.parametrize("batch_format", ["numpy", "pandas"])


def run(fn, table=TABLE, batch_format="numpy", schema=None):
    result = pa.concat_tables(wrap(fn, Exchange.checked(batch_format, schema, 1 << 20))(table))
    result.validate(full=True)
    return result


@given(tables(), st.sampled_from(["numpy", "pandas", "pyarrow"]))
def test_any_column_passes_through_unchanged(table, batch_format):
    result = run(lambda batch: batch, table, batch_format)
    assert result.to_pylist() == table.to_pylist()
    assert result.schema.equals(table.schema, check_metadata=True)


@formats
@pytest.mark.parametrize("keep", [[0, 2], [1], [2], []])
def test_a_filter_keeps_types_and_values(batch_format, keep):
    def choose(batch):
        if batch_format == "pandas":
            return batch.iloc[keep]
        return {name: values[keep] for name, values in batch.items()}

    assert run(choose, batch_format=batch_format).equals(
        raysafe.take_rows(TABLE, keep), check_metadata=True
    )


def test_edits_in_place_are_kept():
    def edit(batch):
        batch["n"][2] = 4
        batch["f"] *= 2
        batch["m"][0]["t"] = "new"
        batch["tags"][0][0] = "b"
        return batch

    result = run(edit)
    assert result.schema == TABLE.schema
    assert result.drop_columns("j").to_pydict() == {
        "n": [WIDE, None, 4],
        "f": [1.0, None, 3.0],
        "m": [{"n": WIDE, "t": "new"}, {"n": None, "t": "x"}, None],
        "tags": [["b"], [], None],
    }


def test_a_renamed_column_keeps_its_type_and_plain_strings_are_not_json_text():
    result = run(lambda batch: {"renamed": batch["j"], "j": ["plain", "words", None]})
    assert raysafe.decode_json(result)[0] == {"renamed": "hi", "j": "plain"}


@formats
@pytest.mark.parametrize(
    ("rows", "depth"),
    [
        ([np.arange(n, dtype=np.int32) for n in (2, 0, 5)], 1),
        ([np.arange(4, dtype=np.int32)] * 3, 1),
        ([np.zeros(0, np.int32)] * 3, 1),
        ([np.ones((n, 2), np.int32) for n in (1, 0, 3)], 2),
        ([np.ones((2, 2), np.int32)] * 3, 2),
    ],
)
def test_arrays_become_plain_lists(batch_format, rows, depth):
    def add(batch):
        batch["ids"] = rows
        return batch

    kind = pa.large_list(pa.int32() if depth == 1 else pa.large_list(pa.int32()))
    column = run(add, batch_format=batch_format)["ids"]
    assert (column.type, column.to_pylist()) == (kind, [row.tolist() for row in rows])
    if len({row.shape for row in rows}) == 1:
        assert run(lambda _: {"ids": np.stack(rows)})["ids"].equals(column)


def test_new_columns_are_promoted():
    result = run(lambda _: {"s": np.array(["a"]), "d": [{"l": ["b"]}]})
    assert result.schema.types == [TEXT, pa.struct([("l", pa.large_list(TEXT))])]


def test_schema_pins_types():
    schema = {"ids": pa.list_(pa.uint16()), "none": pa.string()}
    result = run(lambda _: {"ids": [[1], []], "none": [None, None]}, schema=schema)
    assert result.schema.types == [pa.large_list(pa.uint16()), TEXT]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([[70_000]], pa.list_(pa.uint16())),
        ([1.5], pa.int64()),
        (["1"], pa.int64()),
        ([WIDE], pa.float64()),
        ([{"a": 1, "b": 2}], pa.struct([("a", pa.int8())])),
        ([1, "a"], None),
        (7, None),
    ],
    ids=str,
)
def test_output_that_does_not_fit_names_the_column(values, kind):
    with pytest.raises(SchemaError, match="'out"):
        run(lambda _: {"out": values}, schema=kind and {"out": kind})

"""What a function returns is what the next step gets, under any name."""

import datetime
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysafe
from raysafe import OptionError, SchemaError
from raysafe.blocks.json_text import json_text_field
from raysafe.udf.exchange import Exchange
from raysafe.udf.pins import Pins
from raysafe.udf.rows import RowExchange, RowStep
from raysafe.udf.seals import Seals
from raysafe.udf.wrapping import wrap

TOKYO = datetime.timezone(datetime.timedelta(hours=9))
AT = datetime.datetime(2031, 3, 4, 12, tzinfo=TOKYO)
ZONED = pa.timestamp("us", "Asia/Tokyo")
TABLE = pa.table(
    {
        "id": [0, 1, 2],
        "f": [None, 0.5, None],
        "j": ['"hi"', '{"a": 1}', None],
        "t": [AT, None, AT],
        "ts": [[AT], [], None],
        "m": [{"t": AT, "j": "[1]"}, {"t": None, "j": '"x"'}, None],
    },
    pa.schema(
        [
            ("id", pa.int64()),
            ("f", pa.float64()),
            json_text_field("j"),
            ("t", ZONED),
            ("ts", pa.large_list(ZONED)),
            ("m", pa.struct([("t", ZONED), json_text_field("j")])),
        ]
    ),
)


def by_row(fn, table, schema=None, step=RowStep.MAP):
    return pa.concat_tables(wrap(fn, RowExchange(step, Pins.checked(schema), 1 << 20))(table))


def by_batch(fn, table, batch_format, parse_json=False):
    exchange = Exchange.checked(batch_format, None, 1 << 20, parse_json)
    return pa.concat_tables(wrap(fn, exchange)(table))


def is_same_column(result, name, expected):
    same_field = result.field("new").equals(TABLE.field(name).with_name("new"), True)
    return same_field and result["new"].equals(expected[name])


@pytest.mark.parametrize("parse_json", [False, True])
@pytest.mark.parametrize(
    ("batch_format", "rows", "step"),
    [
        ("numpy", 3, lambda batch, name: batch | {"new": batch[name].copy()}),
        ("numpy", 2, lambda batch, name: {"new": batch[name][batch["id"] < 2]}),
        ("pandas", 3, lambda frame, name: frame.rename(columns={name: "new"})),
        ("pandas", 3, lambda frame, name: frame.assign(new=frame[name].copy())),
        ("pandas", 2, lambda frame, name: frame[frame["id"] < 2].rename(columns={name: "new"})),
    ],
)
def test_a_renamed_copied_or_filtered_column_is_kept(parse_json, batch_format, rows, step):
    for name in set(TABLE.column_names) - {"j"}:
        result = by_batch(lambda b, name=name: step(b, name), TABLE, batch_format, parse_json)
        assert is_same_column(result, name, TABLE[:rows]), name


@pytest.mark.parametrize("name", TABLE.column_names)
def test_a_column_is_kept_when_copied_in_arrow_or_by_row(name):
    result = by_batch(lambda table: pa.table({"new": table[:2][name]}), TABLE, "pyarrow")
    assert is_same_column(result, name, TABLE[:2])
    pins = {"new": "json"} if name == "j" else None
    assert is_same_column(by_row(lambda row: {"new": row[name]}, TABLE, pins), name, TABLE)


def test_new_values_take_nothing_from_a_column_that_they_resemble():
    table = pa.table({"j": ["1"], "f": [None]}, pa.schema([json_text_field("j"), ("f", "float")]))
    result = by_batch(lambda batch: batch | {"s": ["1"], "g": np.array([np.nan])}, table, "numpy")
    assert raysafe.decode_json(result)[0]["s"] == "1"
    assert math.isnan(result["g"][0].as_py())
    assert by_row(lambda row: row | {"n": 1}, table)["n"].type == pa.int64()


def test_a_zone_that_pandas_has_dropped_or_changed_stays_so():
    def step(frame):
        return {"t": frame["t"].dt.tz_localize(None), "u": frame["t"].dt.tz_convert("UTC")}

    result = by_batch(step, TABLE, "pandas")
    assert result.schema.types == [pa.timestamp("us"), pa.timestamp("us", "UTC")]
    assert result["t"][0].as_py() == AT.replace(tzinfo=None)


ZONES = st.none() | st.just(TOKYO)
SCALARS = [
    st.booleans(),
    st.integers(-(2**64), 2**64),
    st.floats(allow_nan=False),
    st.floats(allow_nan=False, width=32) | st.integers(-(2**54), 2**54),
    st.text(max_size=2),
    st.decimals(places=3, min_value=-999, max_value=999),
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1), timezones=ZONES),
    st.times(timezones=ZONES),
    st.dates(),
]
TYPES = [
    pa.int8(),
    pa.uint64(),
    pa.float32(),
    pa.float64(),
    pa.large_string(),
    pa.decimal128(3, 1),
    pa.timestamp("s"),
    pa.timestamp("us", "UTC"),
    pa.time32("s"),
    pa.date32(),
]
NESTINGS = [
    (lambda kind: kind, lambda value: value),
    (pa.large_list, lambda value: [value]),
    (lambda kind: pa.struct({"a": kind}), lambda value: {"a": value}),
    (lambda kind: pa.map_(pa.large_string(), kind), lambda value: {"a": value}),
]


@pytest.mark.parametrize("kind", TYPES, ids=str)
@given(
    st.one_of(*(st.lists(each, min_size=1, max_size=3) for each in [*SCALARS, st.one_of(SCALARS)])),
    st.sampled_from(NESTINGS),
)
def test_returned_values_come_back_equal_or_the_step_stops(kind, values, nesting):
    nest_type, nest = nesting
    table = pa.table({"at": range(len(values)), "x": pa.nulls(len(values), nest_type(kind))})
    try:
        result = by_row(lambda row: {"x": nest(values[row["at"]])}, table)
    except SchemaError:
        assert len(values) > 1 or type(values[0]) in (int, datetime.time)
        return
    assert [row["x"] for row in raysafe.decode_json(result)] == list(map(nest, values))


@pytest.mark.parametrize("value", [1714564800.25, 1e300])
def test_a_narrow_float_column_widens(value):
    table = pa.table({"x": pa.array([0.5], pa.float32())})
    assert by_row(lambda row: {"x": value}, table)["x"].to_pylist() == [value]


def test_a_pin_rounds_floats_and_changes_nothing_else():
    table, pin = pa.table({"id": [1]}), {"x": pa.float32()}
    assert by_row(lambda row: {"x": 0.1}, table, pin)["x"].to_pylist() == [np.float32(0.1)]
    for value, kind in [(1e300, pa.float32()), (2**24 + 1, pa.float32()), (AT, pa.timestamp("us"))]:
        with pytest.raises(SchemaError, match="'x'"):
            by_row(lambda row, value=value: {"x": value}, table, {"x": kind})


@pytest.mark.parametrize("values", [(2**53 + 1, 0.5), (0.5, 2**53 + 1), (7, 2**64 - 1)])
def test_batches_of_one_task_that_ray_could_not_join_name_their_column(values):
    exchange = Exchange.checked("numpy", None, 1 << 20)
    function = wrap(
        lambda batch: {"x": [values[batch["at"][0]]]}, exchange, seals=Seals(task_id=lambda: "one")
    )
    list(function(pa.table({"at": [0]})))
    with pytest.raises(SchemaError, match="Output column 'x'"):
        list(function(pa.table({"at": [1]})))


@pytest.mark.filterwarnings("ignore:coroutine")
def test_an_async_function_is_refused():
    async def never(row):
        return False

    with pytest.raises(OptionError, match="async def __call__"):
        by_row(never, TABLE, step=RowStep.FILTER)
    with pytest.raises(SchemaError, match="coroutine"):
        by_row(lambda row: never(row), TABLE, step=RowStep.FILTER)

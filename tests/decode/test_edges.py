"""Every declared type at its edges: a value is read exactly, or refused with its place."""

import json
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysafe import DataError, OptionError, SafeJSONDatasource, SchemaError
from tests.support.reading import blocks_of, put, read

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH, DAY = date(1970, 1, 1), 86_400
FIRST, LAST = (date.min - EPOCH).days, (date.max - EPOCH).days
REACHES = {
    **{getattr(pa, f"int{n}")(): (-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)},
    **{getattr(pa, f"uint{n}")(): (0, 2**n - 1) for n in (8, 16, 32, 64)},
    pa.float32(): (-(2**24), 2**24),
    pa.float64(): (-(2**53), 2**53),
    pa.date32(): (FIRST, LAST),
    pa.date64(): (FIRST * DAY * 1000, LAST * DAY * 1000),
    **{(pa.time32 if n < 10**6 else pa.time64)(u): (0, DAY * n - 1) for u, n in UNITS.items()},
    **{pa.timestamp(u): (FIRST * DAY * n, (LAST + 1) * DAY * n - 1) for u, n in UNITS.items()},
    **{
        pa.duration(u): (-timedelta.max.days * DAY * n, timedelta.max.days * DAY * n)
        for u, n in UNITS.items()
    },
}
DECIMALS = [
    pa.decimal32(9, 0),
    pa.decimal64(18, 4),
    pa.decimal128(6, 2),
    pa.decimal128(38, 0),
    pa.decimal256(76, 40),
    pa.decimal128(5, -2),
]


def outcome(folder, kind, text):
    """The value as an array of one, or None if it is refused."""
    path = put(folder, f'{{"m": null}}\n{{"m": [{{"v": {text}}}]}}\n'.encode())
    schema = pa.schema([("m", pa.list_(pa.struct([("v", kind)])))])
    try:
        (block,) = blocks_of(SafeJSONDatasource(path, schema=schema))
    except SchemaError as error:
        assert "a.jsonl, line 2 (byte 12): field 'm[].v'" in str(error)
        return None
    block.to_pylist()
    return block["m"].combine_chunks().flatten().field("v")


@pytest.mark.parametrize("kind", REACHES, ids=str)
def test_integers_at_the_edges(tmp_path, kind):
    low, high = REACHES[kind]
    if pa.types.is_temporal(kind):
        low, high = max(low, 1 - 2**63), min(high, 2**63 - 1)
    for number in {
        0,
        12_345,
        2**128 + 1,
        *(edge + step for edge in (low, high, 2**31, 2**63, -(2**63)) for step in (-1, 0, 1)),
    }:
        found = outcome(tmp_path, kind, number)
        assert (found is not None) == (
            low <= number <= high and not (kind == pa.date64() and number % (DAY * 1000))
        )
        if found is not None:
            counts = (
                found.view(getattr(pa, f"int{kind.bit_width}")())
                if pa.types.is_temporal(kind)
                else found
            )
            assert counts.to_pylist() == [number]


@settings(max_examples=300)
@given(
    st.sampled_from(DECIMALS),
    st.sampled_from([0, 2, 6, 9, 18, 38, 39, 76, 77]),
    st.sampled_from([-1, 0, 1, 2**128 + 1]),
    st.sampled_from([0, -2, -3, -4, -40, 2, 400]),
    st.booleans(),
    st.booleans(),
)
def test_decimals_at_the_edges(
    tmp_path_factory, kind, digits, step, exponent, is_negative, is_quoted
):
    text = f"{'-' * is_negative}{10**digits + step}" + f"e{exponent}" * bool(exponent)
    found = outcome(tmp_path_factory.mktemp("rows"), kind, json.dumps(text) if is_quoted else text)
    unscaled = Fraction(text) * Fraction(10) ** kind.scale
    assert (found is not None) == (unscaled.denominator == 1 and abs(unscaled) < 10**kind.precision)
    assert found is None or found.to_pylist() == [Decimal(text)]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("year", [0, 1, 1677, 1678, 2261, 2263, 9999])
def test_written_times_at_the_edges(tmp_path, unit, year):
    found = outcome(tmp_path, pa.timestamp(unit), f'"{year:04}-01-02T03:04:05"')
    assert (found is not None) == (1678 <= year <= 2261 if unit == "ns" else year > 0)
    assert found is None or found.to_pylist() == [datetime(year, 1, 2, 3, 4, 5)]


@pytest.mark.parametrize("count", [128, 129])
def test_a_dictionary_holds_as_many_values_as_its_index(tmp_path, count):
    rows = [
        {"tag": f"t{index}", "x": float("nan") if index == 5 else 1.0} for index in range(count)
    ]
    schema = pa.schema([("tag", pa.dictionary(pa.int8(), pa.string())), ("x", pa.float64())])
    if count == 128:
        assert [row["tag"] for row in read(put(tmp_path, rows), schema=schema)] == [
            r["tag"] for r in rows
        ]
    else:
        with pytest.raises(SchemaError, match=r"a\.jsonl, line 129 .*'tag'.*128 distinct"):
            read(put(tmp_path, rows), schema=schema)


@pytest.mark.parametrize(
    ("kind", "value", "why"),
    [
        ("timestamp[s]", 1714557600000, r"milliseconds: try timestamp\[ms\]"),
        ("timestamp[s]", "2024-05-01T10:00:00+02:00", "an offset, but the type has no zone"),
        ("timestamp[s, tz=UTC]", "2024-05-01T10:00:00", "no offset"),
        ("timestamp[s]", "2024-05-01T10:00:00.5", "more digits"),
        ("int8", "128", "out of range"),
        ("int8", "n/a", "a string"),
        ("float64", str(2**53 + 1), "rounded"),
        ("decimal128(4, 1)", 1.25, "rounded"),
    ],
)
def test_a_misfit_says_why(tmp_path, kind, value, why):
    with pytest.raises(SchemaError, match=why):
        read(put(tmp_path, [{"v": value}]), schema_overrides={"v": kind})


def test_overrides_take_what_warehouses_write(tmp_path):
    row = {
        "n": str(2**53 + 1),
        "u": str(2**64 - 1),
        "x": ["NaN", "-Infinity", "1.5", 2],
        "at": "2031-03-04 08:15:00.25 UTC",
    }
    overrides = {"n": "int64", "u": "uint64", "x[]": "float64", "at": "timestamp[us, tz=UTC]"}
    for found in read(put(tmp_path, [row] * 3), schema_overrides=overrides):
        assert (found["n"], found["u"], str(found["x"])) == (
            2**53 + 1,
            2**64 - 1,
            "[nan, -inf, 1.5, 2.0]",
        )
        assert found["at"] == datetime(2031, 3, 4, 8, 15, 0, 250_000, timezone.utc)


def test_a_stray_value_is_rescued_under_a_full_scan(tmp_path):
    path = put(tmp_path, [{"n": 1, "t": "a"}, {"n": "n/a", "t": "b"}])
    options = {"schema_overrides": {"n": "int32"}, "on_extra_fields": "rescue"}
    assert read(path, **options)[1] == {"n": None, "t": "b", "_rescued": {"n": "n/a"}}
    assert read(path, columns=["n"], **options)[0] == {"n": 1, "_rescued": None}


def test_a_path_that_means_two_fields_is_refused(tmp_path):
    path = put(tmp_path, [{"a.b": 1, "a": {"b": "42"}}, {"a.b": "s", "a": {"b": "7"}}])
    assert read(path, on_mixed_types="json")[0] == {"a.b": 1, "a": {"b": "42"}}
    with pytest.raises(OptionError, match=r'\("a\.b",\) or \("a", "b"\)'):
        read(path, schema_overrides={"a.b": "int8"})
    assert read(path, schema_overrides={("a", "b"): "int8"}, on_mixed_types="json")[1] == {
        "a.b": "s",
        "a": {"b": 7},
    }
    assert read(path, columns=["a.b"], on_mixed_types="json")[0] == {"a.b": 1}
    assert read(path, columns=[("a", "b")])[0] == {"a": {"b": "42"}}


def test_a_misspelt_override_is_pointed_out_under_a_sample(tmp_path, caplog):
    SafeJSONDatasource(
        put(tmp_path, [{"created": 1}]), infer="sample", schema_overrides={"craeted": "int8"}
    )
    assert "Did you mean 'created'" in caplog.text


def test_a_row_that_would_inflate_is_refused_before_it_is_built(tmp_path):
    row = {
        "m": {
            "items": [
                {f"g{a}": {f"k{b}": 1 for b in range(200)} for a in range(10)},
                *[{}] * 100_000,
            ]
        }
    }
    path, before = put(tmp_path, [{}, row]), pa.default_memory_pool().max_memory()
    with pytest.raises(DataError, match=r'line 2 .*max_row_bytes.*"m\.items": "json"'):
        read(path)
    assert pa.default_memory_pool().max_memory() <= max(before, 100 << 20)
    assert read(path, schema_overrides={"m.items": "json"})[1] == row


@pytest.mark.parametrize("key", ["é", '数"', "\x1b\xa0"])
def test_a_key_that_is_not_ascii_beside_one_that_needs_escapes(tmp_path, key):
    rows = [{f"{key}!": n, 'q"': [n]} for n in range(200)] + [{f"{key}!": 0.5, 'q"': "text"}]
    assert read(put(tmp_path, rows)) == rows

"""Every pair of types, through every caller of the type rules, against one oracle."""

import datetime
import itertools
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raysafe
from raysafe import SchemaError
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.row_keys import row_keys
from raysafe.udf.exchange import Exchange
from raysafe.udf.shuffled_types import with_typed_names, without_typed_names
from raysafe.udf.wrapping import wrap

NOON = datetime.datetime(2031, 3, 4, 12)
UTC_NOON = NOON.replace(tzinfo=datetime.timezone.utc)
COLUMNS = {
    "null": pa.nulls(1),
    "bool": pa.array([True]),
    "int8": pa.array([-7], pa.int8()),
    "int64": pa.array([7]),
    "wide": pa.array([2**53 + 1]),
    "uint64": pa.array([2**64 - 1], pa.uint64()),
    "float32": pa.array([1.5], pa.float32()),
    "float64": pa.array([0.1]),
    "cents": pa.array([Decimal("1.50")], pa.decimal128(3, 2)),
    "tenths": pa.array([Decimal("123.5")], pa.decimal128(4, 1)),
    "seconds": pa.array([NOON], pa.timestamp("s")),
    "millis": pa.array([NOON.replace(microsecond=1000)], pa.timestamp("ms")),
    "utc": pa.array([UTC_NOON], pa.timestamp("us", "UTC")),
    "string": pa.array(["a"], pa.large_string()),
    "words": pa.array(["b"], pa.large_string()).dictionary_encode(),
    "list": pa.array([[1]], pa.large_list(pa.int64())),
}
# The pairs that merge. Every other pair is a conflict.
ORACLE = {
    ("int8", "int64"): pa.int64(),
    ("int8", "wide"): pa.int64(),
    ("int8", "float32"): pa.float64(),
    ("int8", "float64"): pa.float64(),
    ("int64", "wide"): pa.int64(),
    ("int64", "uint64"): pa.uint64(),
    ("int64", "float32"): pa.float64(),
    ("int64", "float64"): pa.float64(),
    ("wide", "uint64"): pa.uint64(),
    ("float32", "float64"): pa.float64(),
    ("cents", "tenths"): pa.decimal128(5, 2),
    ("seconds", "millis"): pa.timestamp("ms"),
    ("string", "words"): pa.large_string(),
    **{("null", name): column.type for name, column in COLUMNS.items()},
}


SCALARS = {"bool": "boolean", "string": "string", "words": "string"}
SCALARS |= dict.fromkeys(["int8", "int64", "wide", "uint64", "float32", "float64"], "number")
QUESTION, JSON_TEXT = "question", "JSON text"


def expected_of(names):
    if (merged := ORACLE.get(names, ORACLE.get(names[::-1]))) is not None:
        return merged
    kinds = {SCALARS.get(name) for name in names}
    return QUESTION if None not in kinds and len(kinds) == 2 else JSON_TEXT


def by_a_function_that_yields_both(tables):
    function = wrap(lambda batch: iter(tables), Exchange.checked("pyarrow", None, 1 << 20))
    return pa.concat_tables(function(pa.table({"other": [0]})))


def by_a_shuffle(tables):
    named = map(with_typed_names, tables)
    return without_typed_names(pa.concat_tables(named, promote_options="default"))


def check(names, merge, expected):
    try:
        result = merge([pa.table({"x": COLUMNS[name]}) for name in names])
    except SchemaError:
        assert expected is QUESTION, names
        return
    if is_json_text(result.field("x")):
        assert expected is JSON_TEXT, names
    else:
        values = [COLUMNS[name][0].as_py() for name in names]
        assert not isinstance(expected, str) and result["x"].type == expected, names
        assert result["x"].to_pylist() in (values, values[::-1])


def test_every_pair_in_memory():
    for names in itertools.permutations(COLUMNS, 2):
        check(names, raysafe.concat_blocks, expected_of(names))


@pytest.mark.parametrize("merge", [by_a_function_that_yields_both, by_a_shuffle])
def test_a_conflict_within_one_step_asks_for_a_pin(merge):
    for names in itertools.permutations(COLUMNS, 2):
        expected = expected_of(names)
        check(names, merge, QUESTION if expected is JSON_TEXT else expected)


@pytest.mark.parametrize("appends", [False, True])
def test_every_pair_through_the_writer(site, appends):
    def merge(tables):
        own = site.another()
        for tasks in [[[each]] for each in tables] if appends else [[[each] for each in tables]]:
            own.write(tasks, mixed="error")
        return pa.concat_tables(pq.read_table(f"{own.top}/lake/{name}") for name in own.parts())

    stored = [name for name in COLUMNS if name not in ("null", "seconds", "words")]
    for names in [*itertools.combinations(stored, 2), ("seconds", "millis")]:
        expected = expected_of(names)  # A stored type never becomes JSON text unasked.
        check(names, merge, QUESTION if appends and expected is JSON_TEXT else expected)


@pytest.mark.parametrize("door", ["read", "convert"])
def test_every_pair_of_json_values(site, door):
    def merge(tables):
        own = site.another()
        own.put("logs/a.jsonl", [row for table in tables for row in table.to_pylist()])
        if door == "read":
            return pa.concat_tables(raysafe.Corpus(f"{own.top}/logs").blocks())
        own.convert()
        return pq.read_table(f"{own.top}/lake/{own.parts()[0]}")

    in_json = ["null", "bool", "int64", "wide", "uint64", "float64", "string", "list"]
    for names in itertools.combinations(in_json, 2):
        check(names, merge, expected_of(names))


@pytest.mark.parametrize(
    "columns",
    [
        [pa.array([NOON], pa.timestamp(unit)) for unit in ("s", "us", "ns")],
        [pa.array([UTC_NOON], pa.timestamp("us", tz)) for tz in ("UTC", "+00:00", "Asia/Tokyo")],
        [pa.array([Decimal("1.5")]), pa.array([Decimal("1.50")]), pa.array([1.5], pa.float32())],
        [pa.array([7], pa.uint64()), pa.array([Decimal("7.0")]), pa.array([7.0]), pa.array([7])],
        [pa.array([NOON.date()], kind) for kind in (pa.date32(), pa.date64())],
        [pa.array([NOON.time()], kind) for kind in (pa.time32("s"), pa.time64("ns"))],
        [pa.array([1], pa.duration("s")), pa.array([1000], pa.duration("ms"))],
        [pa.array([NOON], pa.timestamp("s")).dictionary_encode(), pa.array([NOON])],
        [pa.array([{"a": NOON}], pa.struct({"a": pa.timestamp(u)})) for u in ("s", "ns")],
    ],
)
def test_equal_values_have_one_key(columns):
    keys = {row_keys(pa.table({"x": column}), None, "").tobytes() for column in columns}
    assert len(keys) == 1


def test_other_values_have_other_keys():
    times = [pa.timestamp("ns"), pa.duration("ns"), pa.time64("ns")]
    columns = [*COLUMNS.values(), pa.array([Decimal("0.1")])]
    columns += [pa.array([count], kind) for kind in times for count in (7, 8)]
    keys = {row_keys(pa.table({"x": column}), None, "").tobytes() for column in columns}
    assert len(keys) == len(columns) - 1  # The decimal 1.50 is the float 1.5.


def test_an_append_keeps_what_others_have_noted_in_a_file(site):
    import datasets
    import pandas as pd

    features = datasets.Features({"id": datasets.ClassLabel(names=["no", "yes"])})
    datasets.Dataset.from_dict({"id": [1]}, features).to_parquet(f"{site.top}/lake/a.parquet")
    pd.DataFrame({"n": pd.array([1], "Int64")}).to_parquet(f"{site.top}/lake/b.parquet")
    site.write([[pa.table({"id": [0], "n": [0.5]})]])
    schema = pq.read_schema(f"{site.top}/lake/a.parquet")
    assert schema.names == ["id", "n"]
    assert datasets.Features.from_arrow_schema(schema)["id"] == features["id"]
    assert pd.read_parquet(f"{site.top}/lake/b.parquet")["n"].dtype == "float64"

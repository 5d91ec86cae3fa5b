"""Functions of one row, and `parse_json`, without Ray."""

import copy
import json
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysafe import SafeJSONDatasource, SchemaError, decode_json
from raysafe.blocks.json_text import is_json_text, json_text_field
from raysafe.blocks.to_json import json_lines
from raysafe.blocks.values import EVERY_FIELD
from raysafe.schema.merge import Merger, Part, facts_of_tables
from raysafe.schema.reconcile import reconciled
from raysafe.udf.exchange import Exchange
from raysafe.udf.pins import Pins
from raysafe.udf.rows import RowExchange, RowStep
from raysafe.udf.wrapping import wrap
from raysafe.write.formats.parquet import stored_schema
from tests.support.reading import assert_rows, blocks_of, put
from tests.support.rows import row_lists

TEXTS = ['{"a":  1.50}', '{"a":1.5}', '"42"', "0.12345678901234567890123", "[NaN]", None]
TABLE = pa.table(
    [TEXTS, [[{"args": text, "n": 1}] for text in TEXTS], range(6)],
    pa.schema(
        [
            json_text_field("v"),
            ("l", pa.large_list(pa.struct([json_text_field("args"), ("n", pa.int8())]))),
            ("id", pa.int16()),
        ]
    ),
)
TIMES = {
    pa.date32(): 19_000,
    pa.date64(): 86_400_000 * 19_000,
    **{pa.time32(unit): 3601 for unit in ("s", "ms")},
    **{pa.time64(unit): 3_600_123_456 for unit in ("us", "ns")},
    **{
        kind(u): 1_714_557_601
        for kind in (pa.timestamp, pa.duration)
        for u in ("s", "ms", "us", "ns")
    },
    pa.timestamp("ns", "Asia/Tokyo"): 1_714_557_600_123_456_789,
}


def by_row(fn, table=TABLE, kind="map", schema=None):
    return pa.concat_tables(
        wrap(fn, RowExchange(RowStep(kind), Pins.checked(schema), 1 << 20))(table)
    )


def by_batch(fn, table=TABLE, batch_format="numpy", **options):
    exchange = Exchange.checked(
        batch_format, options.get("schema"), 1 << 20, options.get("parse_json", False)
    )
    return pa.concat_tables(wrap(fn, exchange)(table))


def assert_same(found, expected):
    assert found.schema.equals(expected.schema, check_metadata=True)
    assert found.equals(expected)


@pytest.mark.parametrize("fn", [lambda row: row, copy.deepcopy])
def test_unchanged_values_keep_their_bytes_and_types(fn):
    assert_same(by_row(fn), TABLE)
    assert_same(
        by_row(lambda row: [fn(row)] * 2, kind="flat_map"), TABLE.take(np.arange(6).repeat(2))
    )
    assert_same(by_row(lambda row: row.pop("v") == "42", kind="filter"), TABLE[2:3])


@pytest.mark.parametrize("value", ["plain", "42", 42, True, {"b": [None]}, None])
def test_json_text_stays_json_text_whatever_is_put_there(value):
    def edit(row):
        row["l"][0]["args"] = row["v"] = value
        return row

    def edit_all(batch):
        batch["v"] = [value] * 6
        for items in batch["l"]:
            items[0]["args"] = value
        return batch

    for found in (
        by_row(edit),
        *(by_batch(edit_all, batch_format=f, parse_json=True) for f in ("numpy", "pandas")),
    ):
        assert found.schema.equals(TABLE.schema, check_metadata=True)
        assert decode_json(found)[0] == {"v": value, "l": [{"args": value, "n": 1}], "id": 0}


def test_an_edit_in_place_is_seen_even_if_it_compares_equal():
    def edit(row):
        row["v"]["a"] = True
        return row

    assert by_row(edit, pa.table([['{"a": 1}']], pa.schema([json_text_field("v")])))[
        "v"
    ].to_pylist() == ['{"a":true}']


@pytest.mark.parametrize("batch_format", ["numpy", "pandas"])
def test_parsed_batches_keep_the_bytes_of_the_rows_that_stay(batch_format):
    def reverse(batch):
        return batch[::-1] if batch_format == "pandas" else {k: v[::-1] for k, v in batch.items()}

    assert_same(by_batch(reverse, batch_format=batch_format, parse_json=True), TABLE[::-1])


@pytest.mark.parametrize(
    "values",
    [
        [1, "a"],
        [1.5, True],
        [2**70, 1],
        [{"a": 1}, [1]],
        [2**53 + 1, 0.5],
        [datetime(2024, 5, 1), 1],
        ["a", b"b"],
    ],
    ids=str,
)
def test_a_new_column_of_no_one_type_shows_the_pin(values):
    with pytest.raises(SchemaError, match=r'schema=\{"new": "json"\}'):
        by_row(lambda row: {"new": values[row["id"] % 2]})
    if not isinstance(values[1], bytes) and not isinstance(values[0], datetime):
        pin = {"new": "json"}
        for found in (
            by_row(lambda row: {"new": values[row["id"] % 2]}, schema=pin),
            by_batch(lambda _: {"new": values * 3}, schema=pin),
        ):
            assert is_json_text(found.schema.field("new"))
            assert json.dumps([row["new"] for row in decode_json(found)]) == json.dumps(values * 3)


def test_pins_and_columns_that_change_their_type():
    pins = {"ids": pa.fixed_shape_tensor(pa.int32(), [2]), "absent": "int8", "v": pa.string()}
    found = by_row(lambda row: {"id": row["id"] + 2**20, "ids": [1, 2], "v": "x"}, schema=pins)
    assert found.schema == pa.schema(
        {"id": pa.int64(), **pins, "v": pa.large_string(), "absent": pa.int8()}.items()
    ).remove(2).append(pa.field("absent", pa.int8()))
    assert not is_json_text(found.schema.field("v"))
    assert by_batch(lambda batch: {"n": [batch["ids"].shape]}, found)["n"].to_pylist() == [[6, 2]]


@given(
    st.sampled_from(list(TIMES)),
    st.lists(st.sampled_from(["struct", "list", "map"]), max_size=2),
    st.lists(st.sampled_from([0, 1, None]), min_size=1, max_size=5),
    st.sampled_from(["numpy", "pandas", "pyarrow", "rows"]),
    st.data(),
)
def test_dropping_rows_changes_no_time(kind, nesting, factors, way, data):
    array = pa.array(
        [f and f * TIMES[kind] for f in factors], getattr(pa, f"int{kind.bit_width}")()
    ).view(kind)
    for outer in nesting:
        offsets = range(len(array) + 1)
        array = {
            "struct": lambda a=array: pa.StructArray.from_arrays([a], ["t"]),
            "list": lambda a=array, o=offsets: pa.LargeListArray.from_arrays(o, a),
            "map": lambda a=array, o=offsets: pa.MapArray.from_arrays(
                o, pa.array(["k"] * len(a), pa.large_string()), a
            ),
        }[outer]()
    table = pa.table({"t": array, "id": range(len(array))})
    kept = np.array(
        [
            True,
            *data.draw(st.lists(st.booleans(), min_size=len(array) - 1, max_size=len(array) - 1)),
        ]
    )
    drops = {
        "numpy": lambda batch: {name: values[kept] for name, values in batch.items()},
        "pandas": lambda frame: frame[kept],
        "pyarrow": lambda batch: batch.filter(kept),
    }
    if way == "rows":
        found = by_row(lambda row: [row] * int(kept[row["id"]]), table, "flat_map")
    else:
        found = by_batch(drops[way], table, way)
    assert_same(found, table.filter(kept))


def test_times_are_written_with_all_their_digits():
    times = {
        "t": pa.array([3_600_123_456_789], pa.time64("ns")),
        "at": pa.array([1], pa.timestamp("ns")),
    }
    table = pa.table(
        {
            "m": pa.StructArray.from_arrays(times.values(), list(times)),
            "d": [date(2024, 5, 1)],
            "for": [timedelta(seconds=1.5)],
        }
    )
    assert json.loads(json_lines(table, table.schema, False)) == {
        "m": {"t": "01:00:00.123456789", "at": "1970-01-01T00:00:00.000000001"},
        "d": "2024-05-01",
        "for": 1.5,
    }


@given(st.lists(row_lists, min_size=2, max_size=3))
@pytest.mark.slow
def test_drifting_rows_through_map_merge_parquet_and_json(tmp_path_factory, groups):
    folder, groups = (
        tmp_path_factory.mktemp("rows"),
        [[{"id": 1} | row for row in rows] for rows in groups],
    )
    paths = [put(folder, rows, f"{index}.jsonl") for index, rows in enumerate(groups)]
    tables = [
        by_row(copy.deepcopy, block)
        for path in paths
        for block in blocks_of(SafeJSONDatasource(path))
    ]
    schema = stored_schema(Merger([Part(t.schema, facts_of_tables([t])) for t in tables]).schema)
    pq.write_table(
        pa.concat_tables(part for t in tables for part in reconciled(t, schema)), folder / "p"
    )
    table = pq.read_table(folder / "p")
    found = list(map(json.loads, json_lines(table, table.schema, EVERY_FIELD).splitlines()))
    assert_rows(found, [row for rows in groups for row in rows])


NESTED = pa.table({"meta": [{"year": None, "url": "u"}], "turns": [[{"role": "user"}]]})


@pytest.mark.parametrize("is_batch", [False, True])
def test_a_pin_may_name_a_nested_field(caplog, is_batch):
    def edit(row):
        return row | {"turns": [{"args": 1}, {"args": "a"}], "new": {"n": 1}, "a.b": 1}

    schema = {"meta.year": pa.int64(), "turns.args": "json", ("new", "n"): "int8", "a.b": "int8"}
    if is_batch:
        found = by_batch(
            lambda b: {k: [v] for k, v in edit({"meta": b["meta"][0]}).items()},
            NESTED,
            schema=schema,
        )
    else:
        found = by_row(edit, NESTED, schema=schema)
    assert found.column_names == ["meta", "turns", "new", "a.b"]
    assert found["meta"].type.field("year").type == pa.int64()
    assert (found["new"].type, found["a.b"].type) == (pa.struct({"n": pa.int8()}), pa.int8())
    assert decode_json(found) == [edit(NESTED.to_pylist()[0])]
    assert not caplog.text


def test_a_pin_that_no_row_has_is_warned_about(caplog):
    found = by_row(lambda row: row, NESTED, schema={"meta.yaer": pa.int64(), "scroe": pa.int64()})
    assert found.column_names == ["meta", "turns", "scroe"]
    assert "pins 'meta.yaer'" in caplog.text
    assert "pins 'scroe'" in caplog.text


@pytest.mark.parametrize("later", [b"a", 1, ["a"]], ids=repr)
@pytest.mark.parametrize("at", [5, 1 << 14])
def test_a_change_of_kind_is_the_same_error_wherever_it_lies(at, later):
    with pytest.raises(SchemaError, match="Output column 'v' fits no one Arrow type"):
        by_row(lambda _: [{"v": "a"}] * at + [{"v": later}], NESTED, "flat_map")


def test_each_row_is_taken_as_it_was_when_it_was_given():
    ids = np.zeros(1, np.int64)

    def prefixes(row):
        for number in range(3):
            row["turns"].append({"role": str(number)})
            ids[0] = number
            yield row | {"ids": ids}

    found = by_row(prefixes, NESTED, "flat_map").to_pylist()
    assert [(len(row["turns"]), row["ids"]) for row in found] == [(2, [0]), (3, [1]), (4, [2])]

    def reusing(row):
        ids[0] = row["n"]
        return {"n": ids}

    assert by_row(reusing, pa.table({"n": [1, 2]}))["n"].to_pylist() == [[1], [2]]

"""Each type comes back from every reader, or is refused with the `--type` that helps."""

import datetime
import decimal
import json

import pyarrow as pa
import pytest

import raysafe
from raysafe import SchemaError
from raysafe.blocks.json_text import json_text_paths
from raysafe.write.destinations.delta.types import delta_schema, own_schema
from tests.support.delta import address, append, files_of, ids_of, query, rows_of, table_of

UTC = datetime.timezone.utc
NOON = datetime.datetime(2031, 3, 4, 12)
MAP = pa.map_(pa.string(), pa.uint8())
# The declared type, a value in JSON, and what outside readers give.
HELD = [
    (None, 2**64 - 1, decimal.Decimal(2**64 - 1)),
    (None, [2**63], [decimal.Decimal(2**63)]),
    (None, {"a": [{"b": 2**63}]}, {"a": [{"b": decimal.Decimal(2**63)}]}),
    ("int8", -128, -128),
    ("uint8", 255, 255),
    ("uint16", 65535, 65535),
    ("uint32", 2**32 - 1, 2**32 - 1),
    ("float32", 0.5, 0.5),
    ("decimal64(9, 2)", "1.25", decimal.Decimal("1.25")),
    ("date32", "2031-03-04", NOON.date()),
    ("date64", "2031-03-04", NOON.date()),
    ("timestamp[s]", "2031-03-04T12:00:00", NOON),
    ("timestamp[ms, tz=Asia/Tokyo]", "2031-03-04T21:00:00+09:00", NOON.replace(tzinfo=UTC)),
    ("timestamp[us, tz=UTC]", "2031-03-04T12:00:00Z", NOON.replace(tzinfo=UTC)),
    ("list<float32, 2>", [1.0, 2.0], [1.0, 2.0]),
    ("list<list<json>>", [[1, "a"]], [["1", '"a"']]),
    ("json", "a", '"a"'),
    ("binary", "hi", b"hi"),
    (pa.dictionary(pa.int32(), pa.string()), "a", "a"),
    (MAP, {"a": 255}, [("a", 255)]),
]


@pytest.mark.parametrize(("kind", "value", "seen"), HELD, ids=lambda each: str(each)[:30])
def test_a_type_is_held_and_stays_through_appends_and_joins(site, kind, value, seen):
    options = {"schema_overrides": {"v": kind}} if kind else {}
    for day in range(4):
        site.put(f"logs/{day}.jsonl", [{"id": 2 * day, "v": value}, {"id": 2 * day + 1}])
        done = append(site, options)
        assert (done.rewritten_files, done.changed_fields) == (0, [])
    assert done.joined_files == 4
    site.convert("plain", options)
    assert rows_of(site) == site.rows("plain")
    assert query(site, "select v from t where id = 0")["v"].to_pylist() == [seen]


@pytest.mark.parametrize(
    ("kind", "value", "instead"),
    [
        ("timestamp[ns]", "2031-03-04T12:00:00.123456789", "string"),
        ("time32[s]", "12:00:00", "string"),
        ("duration[s]", 5, "int64"),
        ("decimal256(50, 0)", 10**45, "json"),
        (pa.list_(pa.struct([("a", pa.int64())]), 1), [{"a": 1}], "json"),
    ],
    ids=str,
)
def test_a_type_is_refused_with_one_that_helps(site, kind, value, instead):
    site.put("logs/a.jsonl", [{"id": 1, "m": {"v": value}}])
    with pytest.raises(SchemaError, match=r"cannot hold the field 'm\.v'") as raised:
        append(site, {"schema_overrides": {"m.v": kind}})
    assert site.names() == []
    options = dict(raised.value.cures)
    assert options == {"schema_overrides": {"m.v": instead}}
    append(site, options)
    assert rows_of(site) == [{"id": 1, "m": {"v": value}}]


def test_names_that_differ_only_by_case(site):
    site.put("logs/a.jsonl", [{"id": 1, "m": {"url": 1}}])
    append(site)
    site.put("logs/b.jsonl", [{"id": 2, "m": {"URL": 2}}])
    with pytest.raises(SchemaError, match=r"'m\.url' and 'm\.URL'") as raised:
        append(site)
    append(site, options := dict(raised.value.cures))
    assert [row["m"] for row in rows_of(site)] == [{"url": 1}, {"URL": 2}]

    site.put("logs/c.jsonl", [{"id": 3, "ID": 4}])
    with pytest.raises(SchemaError, match=r"'id' and 'ID'.*_rescued"):
        append(site, options)
    schema = pa.schema([("id", pa.int64()), ("m", pa.string())])
    append(site, options | {"schema": schema, "on_extra_fields": "rescue"})
    assert rows_of(site)[2]["_rescued"] == {"ID": 4}


def test_a_note_of_our_type_does_not_outlive_a_change_by_someone_else():
    (field,) = delta_schema(pa.schema([("v", pa.uint8())]))
    assert own_schema(pa.schema([field])).types == [pa.uint8()]
    assert own_schema(pa.schema([field.with_type(pa.int64())])).types == [pa.int64()]


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_each_reader_sees_new_fields_json_text_and_typed_partitions(site):
    import polars
    import ray

    first = {"id": 1, "k": "007", "n": 7, "x": "plain", "l": [1, "a"], "m": [{"a": 1}]}
    second = first | {"id": 2, "k": "a/b é%20", "n": None, "x": {"a": 1}}
    third = first | {"id": 3, "m": [{"b": True, "a": 2}], "new": {"c": 0.5}}
    site.put("logs/a.jsonl", [first, second])
    append(site, partition_by=["k", "n"])
    before = files_of(site)
    site.put("logs/b.jsonl", [third])
    append(site, partition_by=["k", "n"])
    assert before < files_of(site)

    widened = {"m": [{"a": 1, "b": None}], "new": None}
    expected = [first | widened, second | widened, third]
    as_text = [row | {"x": json.dumps(row["x"]), "l": ["1", '"a"']} for row in expected]
    for _ in range(2):
        assert rows_of(site) == expected
        assert polars.read_delta(address(site).uri).sort("id").to_dicts() == as_text
        ds = raysafe.protect(ray.data.read_delta(f"{site.top}/lake"))
        (batch,) = raysafe.iter_batches(ds.sort("id"), batch_format="pyarrow")
        assert json_text_paths(batch.schema) == [("x",), ("l", None)]
        assert raysafe.decode_json(batch) == expected
        table_of(site).optimize.compact()


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (None, [True, False]),
        (None, [0.5, 2, 1e300]),
        (None, [2**64 - 1, 0]),
        ("decimal128(9, 8)", ["0.00000001", "2"]),
        ("date32", ["2031-03-04", "0999-01-01"]),
        ("timestamp[ms, tz=Asia/Tokyo]", ["2031-03-04T01:00:00.5+09:00", "2031-03-04T00:00:00Z"]),
        ("timestamp[s]", ["2031-03-04T01:00:00", "1931-03-04T01:00:00"]),
    ],
    ids=str,
)
def test_partition_values_keep_their_type(site, kind, values):
    options = {"schema_overrides": {"k": kind}} if kind else {}
    values = [*values, None]
    for day in range(4):
        site.put(f"logs/{day}.jsonl", [{"id": day * 9 + at, "k": k} for at, k in enumerate(values)])
        append(site, options, partition_by=["k"])
    assert len(files_of(site)) == len(values)
    site.convert("plain", options)
    assert rows_of(site) == site.rows("plain")


def test_a_partition_column_follows_the_type_rules(site):
    for at, value in enumerate([None, 1, 0.5]):
        site.put(f"logs/{at}.jsonl", [{"id": at, "k": value}])
        append(site, partition_by=["k"])
    assert query(site, "select k from t order by id")["k"].to_pylist() == [None, 1.0, 0.5]
    site.put("logs/3.jsonl", [{"id": 3, "k": "one"}])
    with pytest.raises(SchemaError, match="'k' is double in the output") as raised:
        append(site, partition_by=["k"])
    append(site, dict(raised.value.cures), partition_by=["k"])
    assert rows_of(site)[3] == {"id": 3, "k": None, "_rescued": {"k": "one"}}


def test_a_later_timestamp_without_a_zone_leaves_the_table_readable(site):
    site.put("logs/a.jsonl", [{"id": 1, "at": "2031-03-04T12:00:00"}])
    append(site)
    append(site, {"schema_overrides": {"at": "timestamp[us]"}})
    assert rows_of(site) == [{"id": 1, "at": NOON}]


@pytest.mark.filterwarnings("ignore:The pyarrow engine")
def test_statistics_skip_files_and_hide_no_row(site):
    import polars
    import pyarrow.compute as pc

    late = "2031-03-04T12:00:00.000900Z"
    options = {"schema_overrides": {"at": "timestamp[us, tz=UTC]", "y": "binary"}}
    days = [
        [
            {"id": 1, "s": "a" * 40 + "z", "f": 1.0, "at": late, "m": {"n": 5}},
            {"id": 2, "m": None, "y": "ho"},
        ],
        [{"id": 3, "s": "b", "f": 3.5, "y": "hi", "h": 2**64 - 2, "b": True, "m": {"n": 6}}],
        [{"id": 4, "f": float("nan"), "h": 1, "b": False}, {"id": 5, "f": 2.0}],
    ]
    for day, rows in enumerate(days):
        site.put(f"logs/{day}.jsonl", rows)
        append(site, options)
    actions = pa.table(table_of(site).get_add_actions(flatten=True)).sort_by("min.id").to_pydict()
    assert actions["max.id"] == [2, 3, None]
    assert (actions["min.m.n"][:2], actions["null_count.m.n"][:2]) == ([5, 6], [1, 0])
    assert (actions["max.f"][:2], actions["max.h"][1]) == ([1.0, 3.5], 2**64 - 2)

    sought = {
        "s": ("a" * 40 + "z", 1),
        "f": (2.0, 5),
        "at": (datetime.datetime(2031, 3, 4, 12, 0, 0, 900, UTC), 1),
        "h": (decimal.Decimal(2**64 - 2), 3),
        "b": (True, 3),
    }
    lazy, dataset = polars.scan_delta(address(site).uri), table_of(site).to_pyarrow_dataset()
    for name, (value, found) in sought.items():
        literal = f"'{value}'" if name in ("s", "at") else value
        assert query(site, f'select id from t where "{name}" = {literal}')["id"].to_pylist() == [
            found
        ]
        assert lazy.filter(polars.col(name) == value).collect()["id"].to_list() == [found]
        assert dataset.to_table(filter=pc.field(name) == value)["id"].to_pylist() == [found]
        nulls = [row["id"] for rows in days for row in rows if name not in row]
        found = query(site, f'select id from t where "{name}" is null')["id"]
        assert sorted(found.to_pylist()) == nulls
        assert sorted(lazy.filter(polars.col(name).is_null()).collect()["id"]) == nulls
    assert ids_of(site) == [1, 2, 3, 4, 5]
    assert dataset.to_table(filter=pc.field("y") == b"hi")["id"].to_pylist() == [3]


@pytest.mark.parametrize("container", [pa.list_, lambda item: pa.map_(pa.string(), item)])
def test_a_new_field_inside_lists_of_containers_is_in_the_schema(site, container):
    is_map = pa.types.is_map(container(pa.int8()))
    fields = [("a", pa.int64()), ("b", pa.uint8())]
    for day, item in enumerate([{"a": 1}, {"a": 1, "b": 2}]):
        kind = pa.list_(container(pa.struct(fields[: day + 1])))
        site.put(f"logs/{day}.jsonl", [{"id": day, "v": [{"x": item} if is_map else [item]]}])
        append(site, {"schema": pa.schema([("id", pa.int64()), ("v", kind)])})
    items = [row["v"][0][0] for row in query(site).sort_by("id").to_pylist()]
    items = [item[1] for item in items] if is_map else items
    assert items == [{"a": 1, "b": None}, {"a": 1, "b": 2}]

"""Tables that other programs keep: their restores, their settings and their rules."""

import io
import json
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysafe import FileError, OptionError, SchemaError
from tests.support.delta import address, append, deltalake, ids_of, query, rows_of, table_of
from tests.support.outputs import failing_at


def add_days(site, days):
    """Returns the table's version after each day."""
    versions = []
    for day in days:
        site.put(f"logs/{day}.jsonl", [{"id": day}])
        append(site)
        versions.append(table_of(site).version())
    return versions


def last_actions(site, kind):
    text = site.get(f"lake/_delta_log/{table_of(site).version():020}.json")
    return [each[kind] for each in map(json.loads, text.splitlines()) if kind in each]


def their_table(site, fields, **more):
    """An empty table that another program has made."""
    schema = deltalake.Schema.from_arrow(pa.schema(fields))
    return deltalake.DeltaTable.create(address(site).uri, schema, **more)


@pytest.mark.parametrize("site", ["local", "s3"], indirect=True)
def test_a_run_that_a_restore_has_undone_is_done_again(site):
    first, _ = add_days(site, [0, 1])
    table_of(site).restore(first)
    assert append(site).rows == 1
    assert append(site).rows == 0
    assert ids_of(site) == [0, 1]


def test_a_restore_undoes_an_overwrite(site):
    _, second = add_days(site, [0, 1])
    site.delete("logs/0.jsonl")
    append(site, overwrites=True)
    table_of(site).restore(second)
    for day in (2, 3, 4):
        add_days(site, [day])
    assert ids_of(site) == [0, 1, 2, 3, 4]


def test_a_restore_of_someones_delete_needs_nothing(site):
    _, second = add_days(site, [0, 1])
    table_of(site).delete("id = 0")
    table_of(site).restore(second)
    add_days(site, [2])
    assert ids_of(site) == [0, 1, 2]


@pytest.mark.parametrize("way_out", ["restore", "overwrite"])
def test_a_restore_to_long_ago_is_refused_and_both_ways_out_work(site, way_out):
    first, _, last = add_days(site, [0, 1, 2])
    table_of(site).restore(first)
    with pytest.raises(FileError, match=f"restore the table to version {last}.*overwrite=True"):
        append(site)
    assert ids_of(site) == [0]
    if way_out == "restore":
        table_of(site).restore(last)
    else:
        append(site, overwrites=True)
    add_days(site, [3])
    assert ids_of(site) == [0, 1, 2, 3]


def test_a_restore_to_a_restore_is_followed_back(site):
    first, second = add_days(site, [0, 1])
    for version in (first, second, second + 1):
        table_of(site).restore(version)
    assert append(site).rows == 1
    assert ids_of(site) == [0, 1]


@pytest.mark.parametrize(("before", "after"), [([], ["k"]), (["k"], []), (["k"], ["id"])])
def test_an_overwrite_with_other_partitions_keeps_what_is_not_ours(site, before, after):
    rows = [{"id": 1, "k": "a", "v": [{"x": 1}]}, {"id": 2, "k": None, "v": None}]
    site.put("logs/a.jsonl", rows)
    append(site, partition_by=before)
    table_of(site).alter.set_table_name("events")
    table_of(site).alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    table_of(site).alter.set_column_metadata("id", {"comment": "The key."})

    def theirs():
        table = table_of(site)
        about, comment = table.metadata(), pa.schema(table.schema().to_arrow()).field("id").metadata
        return about.id, about.name, about.configuration, str(table.protocol()), comment

    expected = theirs()
    for step in range(4):
        with failing_at(step):
            append(site, partition_by=after, overwrites=True)
        assert rows_of(site) == rows
    assert table_of(site).metadata().partition_columns == after
    assert theirs() == expected
    site.put("logs/a.jsonl", rows[:1])
    append(site, partition_by=after, changed="replace")
    assert rows_of(site) == rows[:1]


def test_a_change_of_type_keeps_comments(site):
    inner = pa.field("a", pa.int64(), metadata={"comment": "Inner."})
    their_table(site, [pa.field("m", pa.struct([inner]), metadata={"comment": "Outer."})])
    for day, value in enumerate([{"a": 1}, {"b": 1}, {"a": 0.5}]):
        site.put(f"logs/{day}.jsonl", [{"id": day, "m": value}])
        append(site, overwrites=day == 0)
        outer = pa.schema(table_of(site).schema().to_arrow()).field("m")
        assert outer.metadata == {b"comment": b"Outer."}
        assert outer.type.field("a").metadata == {b"comment": b"Inner."}
    assert outer.type.field("a").type == pa.float64()


INVARIANT = json.dumps({"expression": {"expression": "v > 0"}})


@pytest.mark.parametrize(
    ("field", "rule"),
    [
        (pa.field("v", pa.int64(), metadata={"delta.generationExpression": "id * 2"}), "generated"),
        (pa.field("v", pa.int64(), metadata={"delta.invariants": INVARIANT}), "invariant on v"),
        (pa.field("v", pa.struct([pa.field("a", pa.int64(), False)])), "v.a NOT NULL"),
        (pa.field("v", pa.list_(pa.field("item", pa.int64(), False))), r"v\[\] NOT NULL"),
    ],
)
def test_rules_on_fields_are_refused(site, field, rule):
    their_table(site, [pa.field("id", pa.int64()), field])
    site.put("logs/a.jsonl", [{"id": 1}])
    with pytest.raises(FileError, match=rule):
        append(site, overwrites=True)
    assert table_of(site).version() == 0


def test_the_log_has_times_in_the_protocols_forms(site):
    site.put("logs/a.jsonl", [{"id": 1, "at": "2031-03-04T10:00:00.5+01:00"}])
    options = {"schema_overrides": {"at": pa.timestamp("us", "UTC")}}
    append(site, options, partition_by=["at"])
    (added,), (transaction,) = last_actions(site, "add"), last_actions(site, "txn")
    assert added["partitionValues"] == {"at": "2031-03-04T09:00:00.500000Z"}
    assert transaction["lastUpdated"] == pytest.approx(added["modificationTime"], abs=60_000)
    site.put("logs/a.jsonl", [{"id": 2, "at": "2031-03-04T09:00:00.5Z"}])
    append(site, options, partition_by=["at"], changed="replace")
    assert [(row["id"], row["at"].hour) for row in query(site).to_pylist()] == [(2, 9)]


def test_names_that_need_column_mapping_are_refused(site):
    site.put("logs/a.jsonl", [{"id": 1, "m": {"user name": "bob"}}])
    with pytest.raises(SchemaError, match="needs column mapping") as raised:
        append(site)
    append(site, dict(raised.value.cures))
    assert rows_of(site) == [{"id": 1, "m": {"user name": "bob"}}]


def test_such_a_name_that_the_table_has_already_stays(site):
    their_table(site, [pa.field("id", pa.int64()), pa.field("user name", pa.string())])
    site.put("logs/a.jsonl", [{"id": 1, "user name": "bob"}])
    append(site, overwrites=True)
    assert rows_of(site) == [{"id": 1, "user name": "bob"}]


def test_the_names_of_the_change_data_feed_are_refused_where_it_is_on(site):
    add_days(site, [0])
    table_of(site).alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    site.put("logs/b.jsonl", [{"id": 1, "_change_type": "x"}])
    with pytest.raises(SchemaError, match="change data feed"):
        append(site)


def test_bad_lines_in_the_table_must_outlive_a_vacuum(site):
    site.put("logs/a.jsonl", b'{"id": 1}\noops\n')
    for inside in ("", "/bad", "/bad/_deeper", "/_change_data"):
        with pytest.raises(OptionError, match="vacuum"):
            append(site, {"on_bad_lines": "skip", "bad_lines_path": f"{site.top}/lake{inside}"})
    append(site, {"on_bad_lines": "skip", "bad_lines_path": f"{site.top}/lake/_bad_lines"})
    table_of(site).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert len(site.names("lake/_bad_lines")) == 1


def logged_by_another_program(site, path):
    """A table with the ids 1 and 2, in one file that the log spells as `path`."""
    their_table(site, [("id", pa.int64())])
    out = io.BytesIO()
    pq.write_table(pa.table({"id": [1, 2]}), out)
    site.put(f"lake/{unquote(path)}", out.getvalue())
    add = {"path": path, "size": len(out.getvalue())}
    add |= {"partitionValues": {}, "modificationTime": 0, "dataChange": True}
    site.put(f"lake/_delta_log/{1:020}.json", [{"add": add}])


@pytest.mark.parametrize("path", ["Zürich/a.parquet", "Z%c3%bcrich/a.parquet", "a%3Ab.parquet"])
def test_a_file_that_a_removal_would_miss_stops_the_write(site, path):
    logged_by_another_program(site, path)
    site.put("logs/a.jsonl", [{"id": 3}])
    before = site.snapshot()
    with pytest.raises(FileError, match="spelling that deltalake cannot remove"):
        append(site, overwrites=True)
    assert site.snapshot() == before
    assert ids_of(site) == [1, 2]


@pytest.mark.parametrize("path", ["Z%C3%BCrich/a%20b.parquet", "!$&'()+,-.:;=@_~%2A%25.parquet"])
def test_a_file_that_is_spelt_as_deltalake_spells_it_is_removed(site, path):
    logged_by_another_program(site, path)
    site.put("logs/a.jsonl", [{"id": 3}])
    append(site, overwrites=True)
    assert ids_of(site) == [3]


def test_a_new_type_is_refused_where_a_file_cannot_be_removed(site):
    add_days(site, [1])
    site.move(f"lake/{site.parts()[0]}", "lake/Zürich.parquet")
    (add,) = last_actions(site, "add")
    actions = [
        {"remove": add | {"deletionTimestamp": 0}},
        {"add": add | {"path": "Zürich.parquet"}},
    ]
    site.put(f"lake/_delta_log/{1:020}.json", actions)
    add_days(site, [2])
    with pytest.raises(FileError, match=r"Zürich.parquet.*Nothing was changed"):
        add_days(site, [2.5])
    assert ids_of(site) == [1, 2]

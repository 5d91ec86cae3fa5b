"""No append turns a stored field into JSON text, unless it is told to."""

import datetime
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysafe import SafeJSONDatasource, SchemaError
from raysafe.blocks.fields import walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_paths
from tests.support.commands import run
from tests.support.reading import assert_rows, blocks_of, canonical, put

RESCUE = {"on_mixed_types": "rescue"}
# The stored value; the new ones; what they become; what is rescued of each; the field's name.
CASES = {
    "a_number_among_strings": ("bob", [0, 0, "al"], [None, None, "al"], [0, 0, None], "v"),
    "an_object_among_strings": ("bob", [{"a": 1}], [None], [{"a": 1}], "v"),
    "an_empty_object_among_strings": ("bob", [{}], [None], [{}], "v"),
    "floats_still_widen": (1, [0.5, "x"], [0.5, None], [None, "x"], "v"),
    "a_wide_integer_among_floats": (0.5, [2**60, 3], [None, 3.0], [2**60, None], "v"),
    "a_float_beside_a_wide_integer": (1, [0.5, 2**60], [None, 2**60], [0.5, None], "v"),
    "a_huge_integer": (1, [2**70], [None], [2**70], "v"),
    "nested": ({"a": {"b": 1}}, [{"a": {"b": "x"}}], [{"a": {}}], [{"a": {"b": "x"}}], "v.a.b"),
    "an_item": ([1], [[2, "x"]], [[2, None]], [{"1": "x"}], "v[]"),
    "a_string_among_objects_that_gain_a_key": (
        {"a": 1, "late": None},
        ["x", {"a": 2, "late": 3, "new": [4]}],
        [None, {"a": 2, "late": 3, "new": [4]}],
        ["x", None],
        "v",
    ),
    "a_key_too_many": (
        {f"k{n}": n for n in range(255)},
        [{"k0": 1, "a": 2, "b": 3}],
        [{"k0": 1, "a": 2}],
        [{"b": 3}],
        "v",
    ),
}


def rows_of(values, first_id=1):
    return [{"id": id, "v": v} for id, v in enumerate(values, first_id)]


def by_convert(site, rows, policy):
    site.put(f"logs/{rows[0]['id']}.jsonl", rows)
    site.append(options={"on_mixed_types": policy})


def by_write_parquet(site, rows, policy):
    site.put("rows.jsonl", rows)
    source = SafeJSONDatasource(f"{site.top}/rows.jsonl", on_mixed_types="json")
    site.write([blocks_of(source)], mixed=policy)


def schema_of(site):
    return pq.read_schema(f"{site.top}/lake/{site.parts()[0]}")


@pytest.mark.parametrize("write", [by_convert, by_write_parquet])
@pytest.mark.parametrize("case", CASES)
def test_a_misfit_is_refused_or_rescued(site, case, write):
    old, new, fitted, rescued, name = CASES[case]
    write(site, rows_of([old]), "error")
    before = site.snapshot()
    with pytest.raises(SchemaError, match="nothing was changed") as caught:
        write(site, rows_of(new, 2), "error")
    assert f"'{name}'" in str(caught.value)
    assert [cure.value for cure in caught.value.cures] == ["rescue", "json"]
    assert site.snapshot() == before

    write(site, rows_of(new, 2), "rescue")
    assert json_text_paths(schema_of(site)) == [("_rescued",)]
    expected = [
        row | {"_rescued": None if misfit is None else {"v": misfit}}
        for row, misfit in zip(rows_of(fitted, 2), rescued, strict=True)
    ]
    assert_rows(site.rows(), [*rows_of([old]), *expected])


@pytest.mark.parametrize("write", [by_convert, by_write_parquet])
def test_json_text_is_there_for_the_asking(site, write):
    write(site, rows_of([{"a": 1}]), "error")
    write(site, rows_of([{"a": [2]}], 2), "json")
    assert json_text_paths(schema_of(site)) == [("v", "a")]


def test_the_run_says_where_the_first_misfit_is_and_how_many_it_rescued(tmp_path):
    command = ["convert", tmp_path / "logs", tmp_path / "lake", "--append", "--type", "m.at=date32"]
    rows = [{"user": "bob", "m": {"at": "2031-03-04", "n": 1}}]
    put(tmp_path, rows, "logs/a.jsonl")
    run(*command)
    rows += [*rows, {"user": 0, "m": 5}, {"user": 0, "m": {"at": "2031-03-05", "n": "x"}}]
    put(tmp_path, rows, "logs/a.jsonl")
    assert "'user' holds strings: 2 misfits, first at " in (text := run(*command, code=1).stderr)
    assert "a.jsonl, line 3\n" in text
    text = run(*command, "--on-mixed-types=rescue").stdout
    for field, count in (("user", "2 values"), ("m", "1 value"), ("m.n", "1 value")):
        assert f"Field '{field}': moved {count} into _rescued" in text
    found = pq.read_table(tmp_path / "lake")["m"].to_pylist()
    assert {"at": datetime.date(2031, 3, 5), "n": None} in found


def test_a_stored_time_is_kept_too(site):
    time = datetime.datetime(2031, 3, 4)
    site.put("logs/a.jsonl", [{"id": 1}])
    site.append()
    site.write([[pa.table({"id": [2], "v": [time]})]])
    site.write(
        [[pa.table({"id": [3], "v": [5]})], [pa.table({"id": [4], "v": [time]})]], mixed="rescue"
    )
    assert [row["v"] for row in site.rows()] == [None, time, None, time]
    site.put("logs/b.jsonl", [{"id": 5, "v": "soon"}])
    with pytest.raises(SchemaError, match="different types for v"):
        site.append(options=RESCUE)


def put_back(value, rescued):
    if rescued is None or value is None:
        return value if rescued is None else rescued
    if isinstance(value, list):
        return [put_back(item, rescued.get(str(at))) for at, item in enumerate(value)]
    return {key: put_back(value.get(key), rescued.get(key)) for key in {*value, *rescued}}


@pytest.mark.parametrize("write", [by_convert, by_write_parquet])
@pytest.mark.parametrize("seed", range(25))
def test_any_values_come_back_whole_and_no_type_is_lost(site, seed, write):
    rng, rows, plain = random.Random(seed), [], set()

    def value(depth):
        kind = rng.choice(["scalar", "object", "object", "array"]) if depth else "scalar"
        if kind == "scalar":
            return rng.choice([None, 1, -1, 0.5, 2**60, 2**63, "a", True])
        if kind == "array":
            return [value(depth - 1) for _ in range(rng.randint(0, 2))]
        return {key: value(depth - 1) for key in rng.sample("abc", rng.randint(0, 2))}

    for _ in range(5):
        new = rows_of([value(2) for _ in range(rng.choice([1, 1, 4]))], len(rows) + 1)
        write(site, new, "rescue")
        rows += new
        found = [put_back(row, row.pop("_rescued", None)) for row in site.rows()]
        assert canonical(found) == canonical(rows)
        fields = dict(walk_fields(schema_of(site)))
        assert not [path for path in plain if is_json_text(fields[path])]
        plain = {
            path
            for path, field in fields.items()
            if not is_json_text(field) and field.type != pa.large_string()
        }

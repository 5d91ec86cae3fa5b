"""`drop_duplicates`, `map_groups`, `iter_batches` and `join`."""

import random
from inspect import signature

import numpy as np
import pyarrow as pa
import pytest
import ray.data
from ray.data.context import ShuffleStrategy
from ray.data.expressions import col

import raysafe
from raysafe import OptionError
from raysafe.blocks.json_text import json_text_field
from raysafe.blocks.row_keys import row_keys
from raysafe.udf.groups import distinct_rows
from tests.support.reading import dataset_blocks, dataset_table, put

pytestmark = pytest.mark.usefixtures("local_ray")
BIG = 2**63 - 1
ROWS = [
    {"id": id, "n": n, "text": text, "m": {"url": url}, "l": [{"k": url}], "x": x}
    for id, (n, text, url, x) in enumerate(
        [
            (7, "a", "u", {"a": 1, "b": 2}),
            (None, "a", None, {"b": 2, "a": 1.0}),
            (BIG, "", "u", "a"),
            (BIG - 1, None, "v", None),
            (None, None, None, True),
            (7, "b", "v", 1),
        ]
    )
]


def rows_of(ds):
    return raysafe.decode_json(dataset_table(ds))


@pytest.fixture
def ds(tmp_path):
    return raysafe.read_json(put(tmp_path, ROWS), override_num_blocks=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "count"),
    [("n", 4), ("text", 4), ("m.url", 3), ("l[].k", 3), ("x", 5), (["n", "m"], 5), (None, 6)],
    ids=str,
)
def test_one_whole_row_stays_for_each_value(ds, columns, count):
    kept = raysafe.drop_duplicates(ds.union(ds), columns).materialize()
    rows = rows_of(kept)
    assert [repr(row) for row in rows] == [repr(ROWS[row["id"]]) for row in rows]
    assert len(rows) == count
    assert dataset_table(kept).schema.equals(ds.schema().base_schema, check_metadata=True)


def test_the_same_row_stays_in_any_order_and_blocks():
    rows, found = [{"id": id, "k": id % 7} for id in range(200)], []
    for blocks in (1, 5):
        random.Random(blocks).shuffle(rows)
        ds = ray.data.from_items(rows, override_num_blocks=blocks)
        found.append(rows_of(raysafe.drop_duplicates(ds, "k", num_partitions=blocks)))
    assert found[0] == found[1]
    assert sorted(row["k"] for row in found[0]) == list(range(7))


def test_keys_follow_the_values_and_not_the_types():
    def keys(values, field=None, **others):
        table = pa.table({"v": values, **others}, pa.schema([field]) if field else None)
        return row_keys(table, None, "").tolist()

    texts = ['"1"', "1.0", "true", "null", "NaN", '{"a":null}', "{}", "[]", '""', '"[]"', "-0.0"]
    as_text = keys(texts, json_text_field("v"))
    assert len(set(map(tuple, as_text))) == len(texts)
    assert keys(["1", None, ""]) == keys(pa.array(["1", None, ""]).dictionary_encode())
    assert [*keys(["1"]), *keys([1]), *keys([True]), *keys([None]), *keys([np.nan])] == as_text[:5]
    assert keys([{"a": 1, "b": None}]) == keys([{"a": 1.0}], w=[None])
    assert keys([0]) == as_text[-1:]
    assert keys(["a"], w=["b"]) != keys(["b"], w=["a"])


def test_a_block_sends_one_row_of_each_key_into_the_shuffle():
    table = pa.table({"text": ["same"] * 100_000, "id": range(100_000)})
    assert len(distinct_rows(table, row_keys(table, ["text"], ""), are_whole=False)) == 1


def test_no_rows_and_wrong_names(ds):
    assert raysafe.drop_duplicates(raysafe.filter(ds, lambda row: False), "n").count() == 0
    assert raysafe.drop_duplicates(raysafe.filter(ds, lambda row: row["id"] == 5), "n").count() == 1
    with pytest.raises(Exception, match="no field"):
        raysafe.drop_duplicates(ds, "m.ulr").count()
    with pytest.raises(OptionError, match="list of fields"):
        raysafe.drop_duplicates(ds, [])


@pytest.mark.parametrize("batch_format", ["numpy", "pandas", "pyarrow"])
def test_groups_pass_through_unchanged(ds, batch_format):
    found = raysafe.map_groups(ds, "m.url", lambda group: group, batch_format)
    assert repr(rows_of(found)) == repr(ROWS)


@pytest.mark.slow
def test_groups_take_classes_pins_and_parsed_json(ds):
    class Gather:
        def __init__(self, name):
            self.name = name

        def __call__(self, group):
            yield {
                "id": [min(group["id"])],
                "n": group["n"][:1],
                self.name: [list(group["x"])[-1:]],
            }

    found = raysafe.map_groups(
        ds.filter(expr=col("id") > 1),
        ["n"],
        Gather,
        schema={"last": "json"},
        parse_json=True,
        fn_constructor_args=["last"],
        compute=ray.data.ActorPoolStrategy(size=1),
        num_cpus=0.25,
    )
    assert rows_of(found) == [{"id": r["id"], "n": r["n"], "last": [r["x"]]} for r in ROWS[2:]]


def test_groups_that_give_different_kinds_are_refused():
    ds = ray.data.range(200)
    with pytest.raises(Exception, match="fits no one Arrow type"):
        raysafe.map_groups(
            ds, "id", lambda g: {"v": ["a" if g["id"][0] % 2 else b"a"]}, num_partitions=1
        ).count()


def test_batches_round_nothing(ds):
    ds.context.execution_options.preserve_order = True
    (batch,) = raysafe.iter_batches(ds, batch_size=6, parse_json=True)
    assert {name: list(batch[name]) for name in ("n", "x")} == {
        name: [row[name] for row in ROWS] for name in ("n", "x")
    }
    (frame,) = raysafe.iter_batches(
        ds.iterator(), batch_size=4, drop_last=True, batch_format="pandas"
    )
    assert (frame["n"][2], frame["x"][2]) == (BIG, "a")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["inner", "left_outer", "full_outer", "left_anti", "right_semi"])
def test_a_join_keeps_the_marks_and_types_of_both_sides(ds, tmp_path, how):
    scores = [{"id": 0, "x": "42", "s": 2**64 - 1, "w": [1]}, {"id": 2, "w": "a"}, {"id": 9}]
    right = raysafe.read_json(put(tmp_path, scores, "scores.jsonl"))
    joined = raysafe.join(ds, right, how, 2, right_suffix="_r").materialize()
    of_right = {r["id"]: {"x_r": r.get("x"), "s": r.get("s"), "w": r.get("w")} for r in scores}
    of_left, nulls = {row["id"]: row for row in ROWS}, dict.fromkeys([*ROWS[0], "x_r", "s", "w"])
    ids = {"inner": [0, 2], "left_outer": range(6), "full_outer": [*range(6), 9]}
    expected = [
        nulls | of_left.get(id, {"id": id}) | of_right.get(id, {}) for id in ids.get(how, ())
    ]
    if how == "left_anti":
        expected = [ROWS[id] for id in (1, 3, 4, 5)]
    if how == "right_semi":
        expected = [dict.fromkeys("xsw") | row for row in scores[:2]]
    assert rows_of(joined) == expected
    assert raysafe.map(joined, lambda row: row).count() == len(expected)
    own = ds.schema().base_schema
    for block in filter(len, dataset_blocks(joined)):
        assert how == "right_semi" or all(block.field(f.name).equals(f, True) for f in own)


@pytest.mark.slow
def test_a_join_on_strings_of_any_width_and_on_json_text(ds, tmp_path):
    small = ray.data.from_items([{"text": "b", "score": 1}])
    assert [row["id"] for row in rows_of(raysafe.join(ds, small, "inner", 1, ["text"]))] == [5]
    path = put(tmp_path, b'{"k": { "b":2,"a":1 }, "s": 1}\n{"k": "a", "s": 2}\n', "right.jsonl")
    found = rows_of(raysafe.join(ds, raysafe.read_json(path), "inner", 1, ["x"], ["k"]))
    assert [(row["x"], row["s"]) for row in found] == [(ROWS[0]["x"], 1)] * 2 + [("a", 2)]
    assert set(found[0]) == {*ROWS[0], "s"}


@pytest.mark.slow
def test_a_join_with_other_key_types_nulls_and_empty_blocks(ds):
    right = pa.table({"k": pa.array([7, None, 8], pa.int32()), "m": [[1], [2], [3]]})
    left = raysafe.filter(ds, lambda row: row["id"] < 2).select_columns(["id", "n", "m"])

    def join(how):
        found = raysafe.join(left, ray.data.from_arrow(right), how, 3, ["n"], ["k"], "_l", "_r")
        return sorted((list(row.items()) for row in found.take_all()), key=lambda row: str(row[-1]))

    assert join("inner") == [[("id", 0), ("n", 7), ("m_l", {"url": "u"}), ("m_r", [1])]]
    assert [dict(row)["k"] for row in join("right_outer")] == [7, None, 8]
    assert [dict(row)["n"] for row in join("full_outer")] == [None, 7, None, 8]


@pytest.mark.slow
@pytest.mark.skipif(
    "condition" not in signature(ray.data.Dataset.join).parameters, reason="a later Ray has it"
)
def test_a_join_takes_a_condition(ds):
    limits = ray.data.from_items([{"id": 0, "least": 9}, {"id": 5, "least": 7}])
    found = raysafe.join(ds, limits, "inner", 1, condition=col("n") == col("least"))
    assert rows_of(found) == [ROWS[5] | {"least": 7}]


@pytest.mark.slow
def test_with_a_sorting_shuffle_and_with_blocks_of_other_types(ds):
    ds.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
    assert raysafe.drop_duplicates(ds, "text").count() == 4
    late = raysafe.map(
        ray.data.range(4, override_num_blocks=4), lambda r: {"v": r["id"] // 2 or None}
    )
    assert raysafe.drop_duplicates(late, num_partitions=1).count() == 2

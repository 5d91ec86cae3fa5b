"""Absent keys stay absent through the helpers, and no null that anyone wrote is dropped."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
import ray.data

import raysafe
from tests.support.reading import put

pytestmark = pytest.mark.usefixtures("local_ray")

ROWS = [
    {"id": 0, "name": "a", "traj": [{"content": "hi"}], "inner": {"name": None}},
    {"id": 1, "traj": [{"content": ["x"], "tool": "t"}], "inner": {"name": "b"}},
    {"id": 2, "name": "c", "traj": [{"content": "42"}], "inner": {"name": None}},
    {"id": 3, "traj": [{"tool": "u"}, {"content": {"a": None}}], "inner": {"name": None}},
]
RENAMED = [{"id": row["id"], "messages": row["traj"]} for row in ROWS]


def written(ds, folder):
    raysafe.write_json(ds, folder)
    lines = [line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]
    return sorted(map(json.loads, lines), key=lambda row: row["id"])


def renamed(ds, **arguments):
    def rename(row):
        return {"id": row["id"], "messages": row["traj"]}

    return raysafe.map(ds, rename, omit_nulls=True, **arguments)


@pytest.fixture
def ds(tmp_path):
    return raysafe.read_json(put(tmp_path, ROWS), override_num_blocks=2)


def test_a_null_that_is_lifted_to_the_top_stays(ds, tmp_path):
    lifted = raysafe.flat_map(ds, lambda row: [row["inner"] | {"id": row["id"]}])
    assert written(lifted, tmp_path / "out") == [r["inner"] | {"id": r["id"]} for r in ROWS]


def test_a_null_that_is_added_before_a_union_stays(ds, tmp_path):
    labelled = raysafe.map(ds, lambda row: {"id": row["id"] + 4, "name": None})
    expected = [*ROWS, *({"id": id, "name": None} for id in range(4, 8))]
    assert written(raysafe.union(ds, labelled), tmp_path / "ours") == expected
    united = ds.union(labelled)
    assert written(united.materialize(), tmp_path / "rays") == expected
    assert len(united.take_all()) == 8 and written(united, tmp_path / "again") == expected


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: renamed(ds),
        lambda ds: renamed(ds, batch_size=1),
        lambda ds: renamed(ds).materialize(),
        lambda ds: raysafe.filter(renamed(ds).materialize(), lambda row: True),
        lambda ds: raysafe.map_batches(renamed(ds), lambda frame: frame, "pandas"),
        lambda ds: raysafe.drop_duplicates(renamed(ds), "id", num_partitions=1),
    ],
)
def test_a_renamed_column_gets_no_null_keys(ds, tmp_path, step):
    assert written(step(ds), tmp_path / "out") == RENAMED


@pytest.mark.parametrize(
    "join",
    [
        lambda ds: ds.repartition(1),
        lambda ds: ds.sort("id"),
        lambda ds: ds.sort("id").materialize(),
        lambda ds: ds.random_shuffle().split_at_indices([4])[0],
        lambda ds: raysafe.map_batches(ds, lambda batch: batch, batch_size=8),
    ],
)
@pytest.mark.parametrize("source", ["step", "union"])
def test_a_null_stays_where_ray_joins_blocks(tmp_path, join, source):
    absent, null = [{"id": 0, "x": 1}, {"id": 1}], [{"id": 2, "x": None}, {"id": 3, "x": 1}]
    if source == "union":
        first = raysafe.read_json(put(tmp_path, absent), override_num_blocks=1)
        ds = first.union(raysafe.read_json(put(tmp_path, null, "b.jsonl"), override_num_blocks=1))
    else:
        numbers = ray.data.range(4, override_num_blocks=2)
        ds = raysafe.map(numbers, lambda row: [*absent, *null][row["id"]]).materialize()
    ds.context.execution_options.preserve_order = True
    assert written(join(ds), tmp_path / "out")[2:] == null


def test_a_null_stays_where_a_task_first_gave_absent_keys(tmp_path):
    rows = [{"id": 0, "x": 1}, {"id": 1}, {"id": 2, "x": None}, {"id": 3, "x": 1}]
    numbers = ray.data.range(4, override_num_blocks=1)
    ds = raysafe.map(numbers, lambda row: rows[row["id"]], batch_size=2)
    assert written(ds, tmp_path / "fused")[2:] == rows[2:]
    assert written(ds.materialize(), tmp_path / "apart")[2:] == rows[2:]


def test_a_column_that_a_batch_function_sets_to_null_is_written(tmp_path):
    ds = raysafe.read_json(put(tmp_path, ROWS), columns=["id", "name"])
    ds = raysafe.map_batches(ds, lambda frame: frame.assign(name=None), "pandas", batch_size=1)
    assert written(ds, tmp_path / "out") == [{"id": id, "name": None} for id in range(4)]


def test_a_join_changes_nothing_for_its_sides(ds, tmp_path):
    other = raysafe.read_json(put(tmp_path, [{"id": 9, "name": None}], "other.jsonl"))
    joined = raysafe.join(ds, other, "left_outer", 1, right_suffix="_r")
    assert written(joined, tmp_path / "joined") == [row | {"name_r": None} for row in ROWS]
    assert written(ds, tmp_path / "out") == ROWS


def test_writes_in_threads_leave_the_output_of_the_program_alone(ds, tmp_path):
    before = sys.stdout
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda name: written(ds.limit(9), tmp_path / name), "ab"))
    assert found == [ROWS, ROWS] and sys.stdout is before


def test_the_mark_is_not_stored(tmp_path):
    source = raysafe.SafeJSONDatasource(put(tmp_path, ROWS))
    raysafe.save_schema(source.schema, tmp_path / "schema.json")
    raysafe.write_parquet(ray.data.read_datasource(source), tmp_path / "out")
    assert b"raysafe.absent" in source.schema.serialize().to_pybytes()
    assert "absent" not in (tmp_path / "schema.json").read_text()
    assert b"absent" not in pq.read_table(tmp_path / "out").schema.serialize().to_pybytes()


def _with_label(row):
    return {"id": row["id"], "messages": row["messages"]} | ({"k": 1} if row["id"] % 3 else {})


def _reversed(row):
    return {"id": row["id"], "messages": row["messages"][::-1]}


def _twice(row):
    return [{"id": 2 * row["id"] + at, "messages": row["messages"]} for at in (0, 1)]


def _is_kept(row):
    return row["id"] % 5 != 0


# Each step as a helper runs it, and as plain Python does.
STEPS = [
    (lambda ds: raysafe.map(ds, _with_label, omit_nulls=True), lambda r: [_with_label(r)]),
    (lambda ds: raysafe.map(ds, _reversed, omit_nulls=True), lambda r: [_reversed(r)]),
    (lambda ds: raysafe.flat_map(ds, _twice, omit_nulls=True), _twice),
    (lambda ds: raysafe.filter(ds, _is_kept), lambda r: [r] * _is_kept(r)),
    (lambda ds: raysafe.map_batches(ds, lambda batch: batch), lambda r: [r]),
    (lambda ds: ds.materialize(), lambda r: [r]),
]


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_gives_the_same_values_for_any_number_of_blocks(tmp_path, seed):
    rng = random.Random(seed)
    messages = [message for row in ROWS for message in row["traj"]]
    rows = [{"id": id, "messages": rng.sample(messages, rng.randint(1, 3))} for id in range(12)]
    path, chain = put(tmp_path, rows), rng.choices(STEPS, k=4)
    for _, in_python in chain:
        rows = [made for row in rows for made in in_python(row)]
    for blocks in (1, 3, 12):
        ds = raysafe.read_json(path, override_num_blocks=blocks)
        for helper, _ in chain:
            ds = helper(ds)
        assert written(ds, tmp_path / f"out-{blocks}") == rows

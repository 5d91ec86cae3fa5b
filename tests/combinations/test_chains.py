"""A drawn chain of helpers and of Ray's steps gives what the same chain gives on lists of dicts."""

import json
import os
import random
from collections import Counter

import pyarrow.parquet as pq
import pytest
import ray.data
from ray.data.expressions import col

import raysafe
from tests.combinations.test_reads import assert_same_rows
from tests.support.reading import dataset_blocks, put, read

pytestmark = pytest.mark.usefixtures("local_ray")

QUICK, SLOW = 12, 48 * int(os.environ.get("RAYSAFE_TEST_DRAWS", "1"))
OTHER = [{"id": 100, "text": "other", "stars": 2**60 + 1}, {"id": 101, "text": "42"}]


def draw_rows(rng):
    """Every step keeps the column `id`, which has no nulls."""
    rows = [{"id": 0, "q": "hi", "big": 2**60 + 1, "meta": {"at": [1]}, "any": [1]}]
    rows += [{"id": 1, "q": '"quoted"', "any": {"k": None}}, {"id": 2, "q": None, "any": "hi"}]
    return rows + [rng.choice(rows) | {"id": rng.randrange(9)} for _ in range(rng.randrange(30))]


def _with_text(row):
    return {"id": row["id"], "text": f"{row.get('q')}"}


def _twice(row):
    return [row, row | {"id": row["id"] + 10}]


def _doubled(batch):
    return batch | {"id": batch["id"] * 2}


def _distinct(rows):
    return list({json.dumps(row, sort_keys=True): row for row in rows}.values())


def _kept(names, rows):
    return [{name: row.get(name) for name in names} for row in rows]


def map_rows(ds, rows, other):
    return raysafe.map(ds, _with_text), list(map(_with_text, rows))


def flat_map(ds, rows, other):
    return raysafe.flat_map(ds, _twice), [each for row in rows for each in _twice(row)]


def filter_rows(ds, rows, other):
    return raysafe.filter(ds, lambda row: row["id"] != 1), [r for r in rows if r["id"] != 1]


def map_batches(ds, rows, other):
    return raysafe.map_batches(ds, _doubled), list(map(_doubled, rows))


def map_frames(ds, rows, other):
    stepped = raysafe.map_batches(ds, lambda frame: frame[frame["id"] != 2], "pandas")
    return stepped, [row for row in rows if row["id"] != 2]


def drop_duplicates(ds, rows, other):
    plain = [{key: value for key, value in row.items() if value is not None} for row in rows]
    return raysafe.drop_duplicates(ds, num_partitions=2), _distinct(plain)


def map_groups(ds, rows, other):
    def count(group):
        return {"id": group["id"][:1], "rows": [len(group["id"])]}

    counts = Counter(row["id"] for row in rows)
    expected = [{"id": key, "rows": count} for key, count in counts.items()]
    return raysafe.map_groups(ds, "id", count, num_partitions=2), expected


def union_first(ds, rows, other):
    return raysafe.union(ds, other), rows + OTHER


def union_second(ds, rows, other):
    return raysafe.union(other, ds), OTHER + rows


def union_of_itself(ds, rows, other):
    return raysafe.union(ds, ds), rows + rows


def protect(ds, rows, other):
    return raysafe.protect(ds), rows


def select_columns(ds, rows, other):
    names = [name for name in ("id", "q", "text", "meta") if name in ds.columns()]
    return ds.select_columns(names), _kept(names, rows)


def rename_columns(ds, rows, other):
    """Ray's step drops the mark of JSON text, so the manual's cure follows it."""
    names = ds.columns()
    old = next((name for name in ("q", "rows", "big") if name in names), None)
    if old is None:
        return ds, rows
    new = f"{old}{len(names)}"
    renamed = [{new if key == old else key: value for key, value in row.items()} for row in rows]
    texts = ["any"] if "any" in names else []
    return raysafe.protect(ds.rename_columns({old: new}), json_fields=texts), renamed


def rays_filter(ds, rows, other):
    return ds.filter(expr=col("id") != 4), [row for row in rows if row["id"] != 4]


def repartition(ds, rows, other):
    return ds.repartition(3), rows


def random_shuffle(ds, rows, other):
    return ds.random_shuffle(seed=0), rows


def sort(ds, rows, other):
    return ds.sort("id"), rows


def materialize(ds, rows, other):
    return ds.materialize(), rows


def limit(ds, rows, other):
    return ds.limit(10_000), rows


STEPS = [
    *(map_rows, flat_map, filter_rows, map_batches, map_frames, drop_duplicates, map_groups),
    *(union_first, union_second, union_of_itself, protect),
    *(select_columns, rename_columns, rays_filter, repartition, random_shuffle, sort),
    *(materialize, limit),
]


def open_dataset(rng, path):
    blocks = rng.choice([1, 3])
    if rng.random() < 0.5:
        return raysafe.read_json(path, override_num_blocks=blocks)
    return ray.data.read_datasource(raysafe.SafeJSONDatasource(path), override_num_blocks=blocks)


def rows_at_the_end(rng, ds, out):
    ending = rng.choice(["blocks", "json", "parquet"])
    if ending == "json":
        raysafe.write_json(ds, out)
        return read(out, on_mixed_types="json")
    if ending == "parquet":
        raysafe.write_parquet(ds, out)
        return raysafe.decode_json(pq.read_table(out))
    return [row for block in dataset_blocks(ds) for row in raysafe.decode_json(block)]


def run_chain(rng, steps, top):
    print("The steps:", *(step.__name__ for step in steps))
    rows = draw_rows(rng)
    ds = open_dataset(rng, put(top, rows))
    other = open_dataset(rng, put(top, OTHER, "other.jsonl"))
    for step in steps:
        ds, rows = step(ds, rows, other)
    assert_same_rows(rows_at_the_end(rng, ds, top / "out"), rows)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= QUICK)) for n in range(QUICK + SLOW)]
)
def test_any_chain(tmp_path, seed):
    rng = random.Random(seed)
    run_chain(rng, rng.choices(STEPS, k=rng.choice([2, 3])), tmp_path)


@pytest.mark.parametrize("step", [map_rows, select_columns, rename_columns])
def test_a_union_after_a_step_that_changes_the_columns(tmp_path, step):
    run_chain(random.Random(1), [step, union_first], tmp_path)


def test_strings_that_look_like_json_are_grouped_as_strings(tmp_path):
    rows = [{"id": 1, "text": "42", "any": [1]}, {"id": 1, "text": "[]", "any": {"k": 1}}]
    grouped, expected = map_groups(raysafe.read_json(put(tmp_path, rows)), rows, None)
    assert grouped.take_all() == expected

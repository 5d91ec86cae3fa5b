"""A job that comes from Ray's reader: epochs, checkpoints, arguments and expressions."""

import gzip
import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data
from ray.data import FileShuffleConfig
from ray.data.datatype import DataType
from ray.data.expressions import col

import raysafe
from raysafe import OptionError, SafeJSONDatasource
from tests.support.reading import jsonl, put, read
from tests.unpack.test_archives import archive

ROWS = [{"id": n, "text": np.random.default_rng(n).bytes(300).hex()} for n in range(3000)]
FORMS = {
    "a.jsonl": lambda: jsonl(ROWS[:9]) + b"oops\n" + jsonl(ROWS[9:]),
    "a.json": lambda: json.dumps(ROWS, indent=1).encode(),
    "a.jsonl.gz": lambda: b"".join(gzip.compress(jsonl([row])) for row in ROWS),
    "a.zip": lambda: archive(
        "zip", {f"{n:02}.jsonl": jsonl(ROWS[n * 100 :][:100]) for n in range(30)}
    ),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.slow
def test_shuffled_blocks_give_every_row_once_with_its_own_id(tmp_path, name):
    path = put(tmp_path, FORMS[name](), name)
    options = {"on_bad_lines": "skip", "include_row_id": True, "shuffle": "blocks"}
    orders = set()
    for tasks in [1, 3, 7] * 3:
        rows = read(path, tasks, **options)
        orders.add(tuple(row["id"] for row in rows))
        assert sorted(rows, key=lambda row: row["id"]) == [r | {"_row_id": r["id"]} for r in ROWS]
    assert len(orders) > 1


@pytest.mark.usefixtures("local_ray")
def test_each_epoch_has_a_new_order(tmp_path):
    def epochs(shuffle):
        ds = ray.data.read_datasource(SafeJSONDatasource(path, shuffle=shuffle))
        ds.context.execution_options.preserve_order = True
        return [[n for batch in ds.iter_batches() for n in batch["id"]] for _ in range(2)]

    path = put(tmp_path, ROWS)
    first, second = epochs("blocks")
    assert first != second
    assert sorted(first) == sorted(second) == list(range(len(ROWS)))
    if hasattr(FileShuffleConfig, "small_chunks_shuffle"):
        first, second = epochs(FileShuffleConfig(1, small_chunks_shuffle=True))
        assert [first, second] == epochs(FileShuffleConfig(1, small_chunks_shuffle=True))
        assert first != second
        first, second = epochs(FileShuffleConfig(1, False, small_chunks_shuffle=True))
        assert first == second != sorted(first)


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}, {"columns": ["id"]}], ids=str)
def test_row_ids_do_not_depend_on_the_order_of_the_paths(tmp_path, options):
    paths = [put(tmp_path, ROWS[n * 5 :][:5], f"{n}.jsonl") for n in (2, 0, 1)]
    rows = read(paths, 2, include_row_id="row", **options)
    assert [row["row"] for row in rows] == [row["id"] for row in rows]
    with pytest.raises(OptionError, match='include_row_id="row"'):
        read(paths, include_row_id="id")


JOB = """
import os, pathlib, signal, sys, time
import ray, raysafe
from ray.data.checkpoint import CheckpointConfig

folder, dies = pathlib.Path(sys.argv[1]), sys.argv[2] == "dies"
ray.init(sys.argv[3])
ray.data.DataContext.get_current().checkpoint_config = CheckpointConfig(
    id_column="_row_id", checkpoint_path=str(folder / "checkpoints")
)
driver = os.getpid()

def infer(batch):
    if dies and len(list(folder.glob("out/*.parquet"))) >= 9:
        time.sleep(5)  # The other task finishes its file.
        os.kill(driver, signal.SIGKILL)
        time.sleep(60)
    return batch | {"was_first_run": [dies] * len(batch["id"])}

source = raysafe.SafeJSONDatasource(folder / "a.jsonl", include_row_id=True, shuffle="blocks")
ds = ray.data.read_datasource(source, override_num_blocks=12 if dies else 5)
raysafe.map_batches(ds, infer, batch_size=None).write_parquet(str(folder / "out"))
"""


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_killed_job_goes_on_from_its_checkpoint(tmp_path):
    put(tmp_path, ROWS)
    for fate, code in (("dies", -9), ("ends", 0)):
        command = [sys.executable, "-c", JOB, tmp_path, fate, ray.get_runtime_context().gcs_address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=140)
        assert done.returncode == code, done.stderr
    table = pq.read_table(tmp_path / "out").sort_by("id")
    assert table["id"].to_pylist() == list(range(len(ROWS)))
    assert len(ROWS) // 2 < sum(table["was_first_run"].to_pylist()) < len(ROWS)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("override_num_blocks", r"read_datasource\(source, override_num_blocks="),
        ("parse_options", "schema= or schema_overrides="),
        ("colums", "Did you mean columns"),
    ],
)
def test_a_misplaced_argument_is_given_its_place(tmp_path, name, place):
    with pytest.raises(OptionError, match=place) as caught:
        SafeJSONDatasource(tmp_path, **{name: 1})
    assert isinstance(caught.value, TypeError)


def expressions():
    """One for each of Ray's string and list functions."""
    given = {
        "width": 5,
        "n": 2,
        "start": 0,
        "stop": 1,
        "index": 0,
        "replacement": "b",
        "pattern": "a",
    }
    special = {"str.extract": ["(?P<x>a)"], "str.slice": [0, 1], "list.slice": [0, 1]}
    for space, column in (("str", "q"), ("list", "lists")):
        functions = getattr(col(column), space)
        for name in (name for name in dir(functions) if not name.startswith("_")):
            if f"{space}.{name}" == "list.sort":
                function = col("words").list.sort
            else:
                function = getattr(functions, name)
            parameters = inspect.signature(function).parameters.values()
            needed = [given[p.name] for p in parameters if p.name in given and p.default is p.empty]
            yield f"{space}.{name}", function(*special.get(f"{space}.{name}", needed))
    yield from {"eq": col("q") == "a b", "lt": col("q") < "b", "in": col("q").is_in(["a"])}.items()


@pytest.mark.usefixtures("local_ray")
def test_rays_expressions_work_but_for_joining_strings(tmp_path):
    path = put(tmp_path, [{"q": "a b", "words": ["b", "a"], "lists": [["x"], ["y"]]}])
    results = []
    for ds in (ray.data.read_json(str(path)), raysafe.read_json(path)):
        for name, expression in expressions():
            ds = ds.with_column(name, expression)
        results.append(ds.take_batch(1, batch_format="pyarrow").to_pylist())
    assert results[0] == results[1]
    assert len(results[0][0]) > 45

    ds, small = raysafe.read_json(path), col("q").cast(DataType.string())
    for failing, cure, expected in (
        (col("q") + "x", small + "x", "a bx"),
        ("x" + col("q"), "x" + small, "xa b"),
        (col("q") + col("q"), small + small, "a ba b"),
    ):
        with pytest.raises(Exception, match="no kernel"):
            ds.with_column("z", failing).take(1)
        assert ds.with_column("z", cure).take(1)[0]["z"] == expected
    guide = (Path(__file__).parents[2] / "docs/migration.md").read_text()
    assert 'col("q").cast(DataType.string()) + "x"' in guide


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_decode_json_takes_what_ray_gives(tmp_path):
    rows = [
        {"id": 1, "v": "a", "m": [{"k": [1]}, {"k": "b"}], "s": {"t": {}}},
        {"id": 2, "v": [1], "m": [], "s": None},
        {"id": 3, "v": None, "m": None, "s": None},
    ]
    source = SafeJSONDatasource(put(tmp_path, rows))
    ds, names = ray.data.read_datasource(source).sort("id"), source.report.json_text_fields
    for taken in (
        ds.take(3),
        ds.take_batch(3),
        ds.take_batch(3, batch_format="pandas"),
        ds.to_pandas(),
    ):
        assert repr(raysafe.decode_json(taken, json_fields=names)) == repr(rows)
    assert raysafe.decode_json(ds.take(3)[1:], names) == rows[1:]
    for wrong in (None, ["w"], ["s.x"]):
        with pytest.raises(OptionError, match="json_fields"):
            raysafe.decode_json(ds.take(3), wrong)


@pytest.mark.usefixtures("local_ray")
def test_embeddings_are_a_matrix_and_are_written_with_their_own_digits(tmp_path):
    rows = [{"v": [0.1, 3.4028235e38]}, {"v": [1e-8, 2.5]}]
    schema = pa.schema([("v", pa.list_(pa.float32(), 2))])

    def flip(batch):
        assert (batch["v"].shape, batch["v"].dtype) == ((2, 2), np.float32)
        return {"v": batch["v"][::-1]}

    ds = raysafe.read_json(put(tmp_path, rows), schema=schema, override_num_blocks=1)
    flipped = raysafe.map_batches(ds, flip, batch_size=None)
    assert flipped.take_batch(1, batch_format="pyarrow").schema.types == schema.types
    raysafe.write_json(flipped, tmp_path / "out")
    assert read(tmp_path / "out") == rows[::-1]

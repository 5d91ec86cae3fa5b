"""`raysafe.read_json` beside `ray.data.read_json` on clean data, argument by argument."""

import gzip
import inspect

import fsspec
import pyarrow as pa
import pyarrow.json as pj
import pytest
import ray.data
from pyarrow import fs
from ray.data.datasource import Partitioning, PathPartitionFilter

import raysafe
from tests.support.reading import dataset_table, jsonl, put

pytestmark = pytest.mark.usefixtures("local_ray")
NARROW = pa.schema([("id", pa.int32())])
CASES = [
    {},
    {"lines": True},
    {"filesystem": fs.LocalFileSystem()},
    {"filesystem": fsspec.filesystem("file")},
    {"parallelism": 2},
    {"override_num_blocks": 3},
    {"concurrency": 1},
    {"num_cpus": 0.5, "num_gpus": 0, "memory": 1 << 20},
    {"ray_remote_args": {"max_retries": 1}},
    {"arrow_open_stream_args": {"buffer_size": 4096}},
    {"partitioning": None},
    {"partitioning": Partitioning("hive", field_types={"year": int})},
    {"partition_filter": PathPartitionFilter.of(lambda values: values["year"] == "2023")},
    {"include_paths": True},
    {"ignore_missing_paths": True},
    {"shuffle": "files"},
    {"shuffle": ray.data.FileShuffleConfig(seed=1)},
    {"file_extensions": ["json"]},
    {"read_options": pj.ReadOptions(block_size=1 << 16, use_threads=False)},
    {"parse_options": pj.ParseOptions(newlines_in_values=True)},
    {"parse_options": pj.ParseOptions(explicit_schema=NARROW)},
    {"parse_options": pj.ParseOptions(explicit_schema=NARROW, unexpected_field_behavior="ignore")},
]


def rows(start):
    return [{"id": i, "text": f"é{i}", "m": {"l": [i + 0.5]}} for i in range(start, start + 9)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    put(folder, rows(0), "year=2023/a.json")
    put(folder, rows(10), "year=2024/b.jsonl")
    put(folder, gzip.compress(jsonl(rows(20))), "year=2024/c.jsonl.gz")
    return folder


def assert_same(paths, **arguments):
    theirs = ray.data.read_json(paths, **arguments)
    ours = raysafe.read_json(paths, **arguments)
    assert sorted(ours.input_files()) == sorted(theirs.input_files())
    if arguments.get("lines"):  # Ray gives pandas blocks.
        assert sorted(ours.take_all(), key=str) == sorted(theirs.take_all(), key=str)
    else:
        assert dataset_table(ours).equals(raysafe.promote(dataset_table(theirs)))


@pytest.mark.parametrize("arguments", CASES, ids=lambda case: "+".join(case) or "default")
@pytest.mark.slow
def test_argument(folder, arguments):
    missing = [str(folder / "gone.json")] if "ignore_missing_paths" in arguments else []
    assert_same([str(folder), *missing], **arguments)


def test_directory_partitioning_and_a_named_codec(tmp_path):
    put(tmp_path, gzip.compress(jsonl(rows(0))), "de/a.json")
    partitioning = Partitioning("dir", base_dir=str(tmp_path), field_names=["lang"])
    stream = {"compression": "gzip"}
    assert_same(str(tmp_path), partitioning=partitioning, arrow_open_stream_args=stream)


def test_every_argument_of_rays_is_taken_with_its_default(folder):
    parameters = inspect.signature(ray.data.read_json).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    assert raysafe.read_json(folder, **defaults).count() == 27


def test_a_seed_fixes_the_order_of_files(tmp_path):
    for index in range(20):
        put(tmp_path, [{"id": index}], f"{index:02}.jsonl")

    def order():
        ds = raysafe.read_json(tmp_path, shuffle=ray.data.FileShuffleConfig(seed=3))
        ds.context.execution_options.preserve_order = True
        return [row["id"] for row in ds.take_all()]

    first = order()
    assert first == order() != sorted(first) == list(range(20))


def test_a_misspelt_argument(folder):
    with pytest.raises(raysafe.OptionError, match="Did you mean include_paths"):
        raysafe.read_json(folder, include_path=True)

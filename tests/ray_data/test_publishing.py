"""Outputs that others load."""

import gzip
import json
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import raysafe
from raysafe import OptionError
from tests.support.commands import run
from tests.support.reading import put, read

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.mark.parametrize("shape", [[6], [2, 3]], ids=str)
def test_datasets_loads_a_tensor_also_beside_one_that_an_earlier_release_wrote(tmp_path, shape):
    import datasets

    kind, out = pa.fixed_shape_tensor(pa.int32(), shape), tmp_path / "out"
    out.mkdir()
    old = pa.ExtensionArray.from_storage(kind, pa.array([[9] * 6], kind.storage_type))
    pq.write_table(pa.table({"id": [-1], "t": old}), out / "old.parquet")
    ds = raysafe.map(
        ray.data.range(2), lambda r: r | {"t": np.arange(6) + r["id"]}, schema={"t": kind}
    )
    raysafe.write_parquet(ds, out, mode="append")
    loaded = datasets.Dataset.from_parquet(f"{out}/*.parquet", cache_dir=str(tmp_path / "hf"))
    expected = [np.full(6, 9), np.arange(6), np.arange(6) + 1]
    assert list(loaded.sort("id")["t"]) == [each.reshape(shape).tolist() for each in expected]
    assert pa.types.is_fixed_size_list(pq.read_table(out)["t"].type)


def test_rows_per_file_and_per_row_group(tmp_path):
    ds = ray.data.range(250, override_num_blocks=1)
    raysafe.write_json(ds, tmp_path / "json", max_rows_per_file=100, compression="gzip")
    files = sorted((tmp_path / "json").iterdir())
    assert [gzip.decompress(file.read_bytes()).count(b"\n") for file in files] == [100, 100, 50]
    assert read(tmp_path / "json") == ds.take_all()
    raysafe.write_parquet(ds, tmp_path / "parquet", max_rows_per_file=100, row_group_size=40)
    footers = map(pq.read_metadata, sorted((tmp_path / "parquet").iterdir()))
    groups = [[f.row_group(at).num_rows for at in range(f.num_row_groups)] for f in footers]
    assert groups == [[40, 40, 20], [40, 40, 20], [40, 10]]
    with pytest.raises(OptionError, match="max_rows_per_file"):
        raysafe.write_json(ds, tmp_path / "none", max_rows_per_file=0)


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bz2", "xz", "lz4", "brotli", "none"])
def test_convert_packs_jsonl_and_can_still_join_and_replace_its_files(tmp_path, codec):
    command = ["convert", tmp_path / "logs", tmp_path / "out", "--append", "--to=jsonl"]
    for name, id in ((0, 0), (1, 1), (2, 2), (3, 3), (1, 4)):
        put(tmp_path, [{"id": id}], f"logs/{name}.jsonl")
        run(*command, "--compression", codec, "--on-changed-source=replace")
    assert sorted(row["id"] for row in read(tmp_path / "out")) == [0, 2, 3, 4]
    assert all((f.suffix == ".jsonl") == (codec == "none") for f in tmp_path.glob("out/part-*"))


def test_convert_takes_a_codec_for_parquet(tmp_path):
    path = put(tmp_path, [{"id": 1}])
    run("convert", path, tmp_path / "out", "--compression=snappy")
    footer = pq.read_metadata(next(tmp_path.glob("out/part-*")))
    assert footer.row_group(0).column(0).compression == "SNAPPY"
    assert "takes zstd" in run("convert", path, tmp_path / "xz", "--compression=xz", code=2).stderr


def test_profile_names_the_flags_that_keep_chats_whole(tmp_path):
    call = {"role": "assistant", "tool_calls": [{"name": "add", "arguments": {"a": 1}}]}
    rows = [
        {
            "messages": [{"role": "user", "content": "Hi"}, call],
            "tools": [{"p": {key: 1}}],
            "same": [{"a": 1}],
        }
        for key in "ab"
    ]
    path = put(tmp_path, rows)
    fields = json.loads(run("profile", path, "--json").stdout)["fields"]
    flags = [field["as_json"] for field in fields if field["as_json"]]
    assert flags == ["--type 'messages[]=json'", "--type 'tools[]=json'"]
    assert flags[0] in run("profile", path).stdout
    run("convert", path, tmp_path / "out", *shlex.split(" ".join(flags)))
    assert raysafe.decode_json(pq.read_table(tmp_path / "out")) == rows

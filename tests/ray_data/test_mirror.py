"""`mirror=True`, `read_remaining` and `read_parquet`, on a running Ray."""

import gzip
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import raysafe
from raysafe import FileError, OptionError, SchemaError
from raysafe.blocks.json_text import json_text_paths
from raysafe.ray_data import lineage
from tests.support.outputs import failing_at
from tests.support.reading import dataset_blocks, jsonl, put

pytestmark = pytest.mark.usefixtures("local_ray")

INPUTS = {
    "a.jsonl": [
        {"id": n, "score": 76.84989369206122, "v": [n] if n % 2 else {}} for n in range(90)
    ],
    "lang=en/b.json.gz": [{"id": n, "v": "text"} for n in range(100, 160)],
    "web/2031/c.jsonl.gz": [{"id": 301}],
}
OUTPUTS = ["a.jsonl", "lang=en/b.jsonl.gz", "web/2031/c.jsonl.gz"]


@pytest.fixture
def documents(tmp_path):
    for name, rows in INPUTS.items():
        put(tmp_path / "in", gzip.compress(jsonl(rows)) if ".gz" in name else rows, name)
    return tmp_path / "in"


def lines_in(folder):
    found = {}
    for path in sorted(folder.rglob("*.jsonl*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        found[str(path.relative_to(folder))] = list(map(json.loads, data.splitlines()))
    return found


def expected(step):
    made = ([new for row in rows for new in step(row)] for rows in INPUTS.values())
    return dict(zip(OUTPUTS, made, strict=True))


def even(row):
    return [row] if row["id"] % 2 == 0 else []


def test_each_input_gets_its_own_file_with_its_rows_in_order(documents, tmp_path):
    source = raysafe.SafeJSONDatasource(documents, include_row_id=True)
    ds = ray.data.read_datasource(source, override_num_blocks=5)
    kept = raysafe.filter(ds, lambda row: row["id"] % 2 == 0).random_shuffle(seed=0)
    raysafe.write_json(kept, tmp_path / "out", mirror=True)
    assert lines_in(tmp_path / "out") == expected(even)
    assert (tmp_path / "out" / OUTPUTS[2]).stat().st_size > 0


def test_the_rows_of_a_flat_map_keep_their_order(documents, tmp_path):
    ds = raysafe.read_json(documents, include_row_id="n", override_num_blocks=4)
    ds = raysafe.flat_map(ds, lambda row: [row | {"k": k} for k in range(3)])
    raysafe.write_json(ds, tmp_path / "out", mirror=True)
    nulls = {"score": None, "v": None}
    wanted = expected(lambda row: [nulls | row | {"k": k} for k in range(3)])
    assert lines_in(tmp_path / "out") == wanted


@pytest.mark.slow
def test_after_actors_and_duplicates(documents, tmp_path):
    class Same:
        def __call__(self, batch):
            return batch

    ds = raysafe.read_json(documents, include_row_id=True)
    ds = raysafe.map_batches(ds, Same, compute=ray.data.ActorPoolStrategy(size=1), num_cpus=0.5)
    raysafe.write_json(raysafe.drop_duplicates(ds, "id"), tmp_path / "o", mirror=True)
    assert lines_in(tmp_path / "o") == expected(lambda row: [row])


def test_rounds_of_parquet_end_in_one_schema(documents, tmp_path):
    out, rounds = tmp_path / "out", 0
    for ds in raysafe.read_remaining(documents, out, round_bytes=1):
        ds = raysafe.flat_map(ds, lambda r: [r | {"new": r["id"] / 2}] if r["id"] > 99 else [])
        raysafe.write_parquet(ds, out, mirror=True, mode="append")
        rounds += 1
    tables = [pq.ParquetFile(path).read() for path in sorted(out.rglob("*.parquet"))]
    assert (rounds, list(map(len, tables))) == (3, [0, 60, 1])
    assert [table.schema.names for table in tables] == [["id", "score", "v", "new"]] * 3
    assert tables[1]["id"].to_pylist() == list(range(100, 160))


def run_job(documents, out, **options):
    for ds in raysafe.read_remaining(documents, out, **options):
        kept = raysafe.filter(ds, lambda row: row["id"] % 2 == 0)
        raysafe.write_json(kept, out, mirror=True, mode="append")


def test_a_rerun_does_only_what_is_left(documents, tmp_path):
    out = tmp_path / "out"
    run_job(documents, out)
    assert list(raysafe.read_remaining(documents, out)) == []
    os.utime(documents / "a.jsonl")
    assert list(raysafe.read_remaining(documents, out)) == []
    (out / "a.jsonl").unlink()
    assert [ds.count() for ds in raysafe.read_remaining(documents, out)] == [90]
    run_job(documents, out)
    assert lines_in(out) == expected(even)


@pytest.mark.slow
@pytest.mark.parametrize("site", ["local", "s3"], indirect=True)
def test_a_kill_at_any_step_of_a_commit(site):
    for name, rows in INPUTS.items():
        site.put(f"in/{name.replace('.gz', '')}", rows)
    results, step, was_killed = [], 0, True
    while was_killed:
        arguments = f"{site.top}/in", f"{site.top}/out{step}"
        for attempt in (failing_at(step), failing_at(10**6)):
            with attempt as has_failed:
                for ds in raysafe.read_remaining(*arguments, filesystem=site.filesystem):
                    raysafe.write_json(
                        ds, arguments[1], mirror=True, mode="append", filesystem=site.filesystem
                    )
            results.append(has_failed())
        was_killed = results[-2]
        found = {n: data for n, data in site.snapshot(f"out{step}").items() if n[0] != "."}
        assert [list(map(json.loads, data.splitlines())) for data in found.values()] == list(
            INPUTS.values()
        )
        step += 1
    assert step > 4


def test_lines_that_are_added_during_a_round_are_noticed(tmp_path):
    path, out = put(tmp_path, [{"id": 0}], "in/a.jsonl"), tmp_path / "out"
    for ds in raysafe.read_remaining(path.parent, out, include_paths=True):
        ds = ds.materialize()
        put(tmp_path, [{"id": 0}, {"id": 2}], "in/a.jsonl")
        raysafe.write_json(ds, out, mirror=True, mode="append")
    with pytest.raises(FileError, match="has changed"):
        raysafe.read_remaining(path.parent, out, include_paths=True)
    with pytest.raises(OptionError, match="made with include_paths"):
        raysafe.read_remaining(path.parent, out, on_changed_source="replace")
    run_job(path.parent, out, include_paths=True, on_changed_source="replace")
    assert [row["id"] for row in lines_in(out)["a.jsonl"]] == [0, 2]


def test_a_round_can_only_be_appended(documents, tmp_path):
    out = tmp_path / "out"
    ds = next(raysafe.read_remaining(documents, out, round_bytes=1))
    for dataset, mode, mirror in (
        (ds, "overwrite", True),
        (ds, "error", True),
        (ds.materialize(), "overwrite", False),
    ):
        with pytest.raises(OptionError, match="A round of read_remaining"):
            raysafe.write_json(dataset, out, mirror=mirror, mode=mode)
    raysafe.write_json(ds, out, mirror=True, mode="append")
    with pytest.raises(FileError, match="is a mirror"):
        raysafe.write_json(ds, out, mode="append")
    with pytest.raises(OptionError, match="another omit_nulls"):
        for later in raysafe.read_remaining(documents, out):
            raysafe.write_json(later, out, mirror=True, mode="append", omit_nulls=False)
    assert list(lines_in(out)) == ["a.jsonl"]


def test_a_part_of_the_input_keeps_the_names_that_the_mirror_gave(documents, tmp_path):
    run_job(documents, out := tmp_path / "out", exclude="web")
    ds = raysafe.read_json(documents / "web", include_row_id=True)
    raysafe.write_json(ds, out, mirror=True, mode="append")
    assert list(lines_in(out)) == OUTPUTS


def test_after_a_split_each_row_is_checked_against_its_file(tmp_path):
    a, b = (put(tmp_path, [{"id": n} for n in range(8)], f"{name}/x.jsonl") for name in "ab")

    def read(path):
        return raysafe.read_json(path, include_row_id=True, include_paths=True)

    mixed = read(a).union(read(b).materialize()).train_test_split(0.25)[0]
    with pytest.raises(OptionError, match=r"a/x\.jsonl, but .*b/x\.jsonl in its column path"):
        raysafe.write_json(mixed, tmp_path / "out", mirror=True)
    train = read(a).train_test_split(0.25)[0]
    with pytest.raises(OptionError, match="nothing in its column path"):
        raysafe.write_json(train.drop_columns(["path"]), tmp_path / "out", mirror=True)
    raysafe.write_json(train, tmp_path / "out", mirror=True)
    assert lines_in(tmp_path / "out") == {"x.jsonl": [{"id": n, "path": str(a)} for n in range(6)]}


def test_rays_plan_shows_where_a_column_comes_from(documents):
    """The contract with Ray: its private plan has the steps, their inputs and their schemas."""
    ds = raysafe.read_json(documents, include_row_id=True)
    (read,) = lineage.reads_behind(raysafe.protect(ds.limit(5).union(ds)))
    stars, ids = (ray.data.from_arrow(pa.table({name: [1]})) for name in ("id", "_row_id"))
    for dataset, is_shown in (
        (ds.union(ds).random_shuffle(), True),
        (raysafe.join(ds, stars, "inner", 1), True),
        (raysafe.join(ds, ids, "inner", 1, on=["_row_id"]), False),
        (ds.union(stars), False),
        (ds.materialize(), False),
    ):
        assert lineage.has_column_only_from(dataset, read, "_row_id") == is_shown


def test_refusals(documents, tmp_path):
    out, ds = tmp_path / "out", raysafe.read_json(documents, include_row_id=True)
    other = raysafe.read_json(documents / "a.jsonl", include_row_id=True)
    for dataset, folder, arguments, message in (
        (raysafe.read_json(documents), out, {}, "include_row_id=True"),
        (ds.select_columns(["id"]), out, {}, "let every step keep that column"),
        (raysafe.map(ds, lambda row: {"id": 1}), out, {}, "let every step keep that column"),
        (raysafe.map(ds, lambda row: row | {"_row_id": 999}), out, {}, "did not give"),
        (ds.union(other), out, {}, "union of several"),
        (ds.materialize().union(other.materialize()), out, {}, "include_paths=True"),
        (ds.union(other.materialize()).train_test_split(0.25)[0], out, {}, "include_paths=True"),
        (ds, documents / "clean", {}, "lies inside the input"),
        (ds, out, {"partition_cols": ["id"]}, "does not go with partition_cols"),
        (ds, out, {"max_bytes_per_file": 9}, "does not go with max_bytes_per_file"),
    ):
        with pytest.raises(OptionError, match=message):
            raysafe.write_parquet(dataset, folder, mirror=True, **arguments)
        assert not folder.exists()
    with pytest.raises(SchemaError, match="'lang' came from the folder"):
        raysafe.write_json(raysafe.map(ds, lambda r: r | {"lang": "de"}), out, mirror=True)
    raysafe.write_json(other, out, mirror=True)
    with pytest.raises(FileError, match=r"output of a\.jsonl already"):
        raysafe.write_json(ds, out, mirror=True, mode="append", compression="zstd")


@pytest.mark.slow
def test_a_union_is_refused_behind_other_steps(documents, tmp_path):
    ds = raysafe.read_json(documents, include_row_id=True, columns=["id"]).materialize()
    other = raysafe.read_json(documents / "a.jsonl", include_row_id=True, columns=["id"])
    other, stars = other.materialize(), raysafe.from_arrow(pa.table({"id": [2], "stars": [5]}))
    united = [
        ds.union(other).join(stars, "inner", 1),
        raysafe.join(ds.union(other), stars, "inner", 1),
        ds.union(other).materialize(),
        raysafe.filter(ds.union(other).materialize(), lambda row: True),
        raysafe.union(ds, other).materialize().split(1)[0],
    ]
    if hasattr(ds, "mix"):
        united += [ds.mix(other), ds.mix(other).materialize()]
    for dataset in united:
        with pytest.raises(OptionError, match="union of several"):
            raysafe.write_json(dataset, tmp_path / "out", mirror=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_join_is_no_union(documents, tmp_path):
    ds = raysafe.filter(raysafe.read_json(documents, include_row_id=True), lambda row: True)
    ds = raysafe.join(ds, raysafe.from_arrow(pa.table({"id": [2, 100]})), "left_semi", 1)
    raysafe.write_json(ds, tmp_path / "out", mirror=True)
    assert lines_in(tmp_path / "out") == expected(lambda row: [row] * (row["id"] in (2, 100)))


@pytest.mark.slow
def test_read_parquet_merges_every_footer(tmp_path):
    tables = {
        "k=1/a": pa.table({"id": [1], "s": [{"p": 1}], "j": pa.array(['"x"'], pa.json_())}),
        "k=1/b": pa.table({"id": [2], "s": [{"q": ["late"]}], "mix": ["hi"], "n": [1]}),
        "k=__HIVE_DEFAULT_PARTITION__/c": pa.table({"id": [3], "mix": [[1]], "n": [0.5]}),
    }
    for name, table in tables.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(table, tmp_path / f"{name}.parquet")
    blocks = dataset_blocks(raysafe.read_parquet(tmp_path))
    table = pa.concat_tables(blocks).sort_by("id")
    assert set(json_text_paths(table.schema)) == {("j",), ("mix",)}
    assert table.schema.field("s").type["q"].type == pa.large_list(pa.large_string())
    assert [(r["j"], r["mix"], r["n"], r["k"]) for r in raysafe.decode_json(table)] == [
        ("x", None, None, "1"),
        (None, "hi", 1, "1"),
        (None, [1], 0.5, None),
    ]


@pytest.mark.slow
def test_read_parquet_takes_columns_and_asks_about_mixed_scalars(tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "v": ["a", "b"]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": [3], "v": [7], "late": [True]}), tmp_path / "b.parquet")
    with pytest.raises(SchemaError, match="on_mixed_types"):
        raysafe.read_parquet(tmp_path)
    ds = raysafe.read_parquet(tmp_path, columns=["late", "v", "_rescued"], on_mixed_types="rescue")
    rows = raysafe.decode_json(pa.concat_tables(dataset_blocks(ds)).sort_by("v"))
    assert [list(row.values()) for row in rows] == [
        [None, "a", None],
        [None, "b", None],
        [True, None, {"v": 7}],
    ]


def test_read_parquet_of_many_schemas(tmp_path):
    kinds = [pa.int8(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.null()]
    for number, kind in enumerate(kinds):
        values = pa.array([None if kind == pa.null() else number], kind)
        pq.write_table(pa.table({"id": [number], "n": values}), tmp_path / f"{number}.parquet")
    ds = raysafe.read_parquet(tmp_path, include_paths=True)
    table = pa.concat_tables(dataset_blocks(ds)).sort_by("id")
    assert table["n"].to_pylist() == [0, 1, 2, 3, 4, None]
    assert table["path"][5].as_py().endswith("5.parquet")

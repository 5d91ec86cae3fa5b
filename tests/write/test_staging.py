"""Files of bounded size, and Hive's folders."""

import random

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from raysafe import OptionError, convert_json
from raysafe.stores.paths import resolve
from raysafe.write import staging
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats.jsonl import JsonLines
from raysafe.write.formats.parquet import Parquet
from raysafe.write.mode import Mode
from raysafe.write.partitioning import sorting
from tests.support.reading import put

NULL = "__HIVE_DEFAULT_PARTITION__"


def folders(site):
    return sorted({name.rpartition("/")[0] for name in site.parts()})


def read_back(site, key):
    partitioning = pa.dataset.partitioning(pa.schema([(key, pa.string())]), flavor="hive")
    table = pq.read_table(f"{site.top}/lake", partitioning=partitioning)
    return table.sort_by("id")[key].to_pylist()


@pytest.mark.parametrize("to", [Parquet(), JsonLines()], ids=["parquet", "jsonl"])
def test_no_file_grows_past_the_limit(site, monkeypatch, to):
    monkeypatch.setattr(staging, "MAX_FILE_BYTES", 100_000)
    rows = [{"id": n, "v": random.Random(n).randbytes(5000).hex()} for n in range(100)]
    site.write([[pa.Table.from_pylist([row]) for row in rows]], to)
    assert len(site.parts()) > 2
    assert max(map(len, site.snapshot().values())) < 220_000
    assert site.rows() == rows


@pytest.mark.parametrize(("spilled", "files"), [(1 << 30, 300), (1, 900)])
def test_a_task_writes_one_file_for_each_partition(site, monkeypatch, spilled, files):
    monkeypatch.setattr(sorting, "HELD_BYTES", 1)
    monkeypatch.setattr(sorting, "SPILLED_BYTES", spilled)
    tables = [pa.table({"id": range(n, n + 300), "k": range(300)}) for n in (0, 300, 600)]
    site.write([tables], partition_by=["k"])
    assert len(site.parts()) == files
    assert read_back(site, "k") == [str(n % 300) for n in range(900)]


def test_partition_values_cannot_leave_the_folder(site):
    values = ["../../up", "a/b", "%2F", "=", "..", "\0\n", "é", "a b+", None]
    site.write([[pa.table({"k": values, "id": range(len(values))})]], partition_by=["k"])
    assert [name.count("/") for name in site.names()] == [1] * len(values)
    assert read_back(site, "k") == values
    with pytest.raises(OptionError, match="is partitioned by k"):
        site.write([[pa.table({"id": [1]})]])
    site.write([[pa.table({"id": [1]})]], mode=Mode.OVERWRITE)
    assert len(site.plain.get_file_info(pa.fs.FileSelector(f"{site.top}/lake"))) == 1


@pytest.mark.parametrize("key", ["user id", "@timestamp", "é"])
def test_only_what_hive_escapes_is_escaped(site, key):
    site.write([[pa.table({key: [f"{key}:1"], "id": [1]})]], partition_by=[key])
    assert folders(site) == [f"{key}={key}%3A1"]


def test_an_empty_string_goes_to_the_null_folder_with_a_warning(site, caplog):
    site.write([[pa.table({"k": ["", "", None], "id": range(3)})]], partition_by=["k"])
    assert folders(site) == [f"k={NULL}"]
    assert "'k' is an empty string in 2 rows" in caplog.text


def test_folders_that_are_there_keep_their_spelling(site):
    old = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": [0]}), old)
    before = ["user%20id=", "user%20id=%C3%A9", "user%20id=1.0"]
    for folder in before:
        site.put(f"lake/{folder}/part-0.parquet", old.getvalue().to_pybytes())
    tables = [pa.table({"user id": [value], "id": [1]}) for value in ("", "é", 1, "new one")]
    site.write([tables], partition_by=["user id"])
    assert folders(site) == [*before, "user%20id=new one"]


def test_a_number_has_one_folder_whatever_comes_with_it(site):
    for values in ([1], [1.0, 0.5]):
        site.write([[pa.table({"k": values, "id": values})]], partition_by=["k"])
    assert folders(site) == ["k=0.5", "k=1"]


def test_a_block_may_lack_the_partition_column_or_have_no_other(site):
    blocks = [pa.table({"k": ["a", "b", "a"]}), pa.table({"id": [1]})]
    site.write([blocks[:1]], partition_by=["k"])
    assert len(site.rows()) == 3
    site.write([blocks, blocks[::-1]], partition_by=["k"])
    assert folders(site) == [f"k={NULL}", "k=a", "k=b"]
    assert site.rows() == [{"id": None}] * 9 + [{"id": 1}] * 2


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"k": ["007"]}, 'strings such as "007"'),
        ({"k": ["7"]}, 'strings such as "7"'),
        ({"k": ["a"], "ID": [1]}, "differ only by case: id and ID"),
        ({"k": ["a"], "K": [1]}, "differ only by case: k and K"),
        ({"k": ["a"], "m": [{"X": 1, "x": 2}]}, "differ only by case: m.X and m.x"),
        ({"k": [7]}, None),
    ],
)
def test_a_warning_where_readers_will_get_it_wrong(site, caplog, columns, warning):
    site.write([[pa.table({"id": [1]} | columns)]], partition_by=["k"])
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("seed", range(24))
def test_a_parquet_file_passes_its_cap_by_a_quarter_at_most(tmp_path, seed):
    """Runs of rows that pack well and badly, in few or many columns."""
    rng = random.Random(seed)
    cap, width = rng.choice([60_000, 300_000]), rng.choice([1, 1, 40])
    rows = []
    for _ in range(4):
        size, packs_well = rng.choice([20, 500, 4000]) // width + 1, rng.random() < 0.5
        for _ in range(min(cap * (30 if packs_well else 2) // (size * width), 3000)):
            values = (b"x" * size if packs_well else rng.randbytes(size) for _ in range(width))
            rows.append({f"c{at}": value for at, value in enumerate(values)})
    whole, step = pa.Table.from_pylist(rows), rng.choice([50, 10**6])
    limits = staging.FileLimits(max_bytes_per_file=cap, row_group_size=rng.choice([None, 700]))
    store, (path,), _ = resolve(tmp_path)
    with Folder(store, path, Parquet()) as folder:
        stager = staging.Stager(store, folder.placement, Parquet(), limits=limits)
        files = stager.stage(whole.slice(at, step) for at in range(0, len(rows), step))
        assert [row for f in files for row in pq.read_table(f.path).to_pylist()] == rows
    assert max(file.size for file in files) <= 1.25 * cap
    assert all(file.size > 0.8 * cap for file in files[:-1])


def test_a_row_past_the_cap_gets_a_parquet_file_of_its_own(tmp_path):
    rows = [{"v": random.Random(size).randbytes(size).hex()} for size in (10, 50_000, 10)]
    convert_json(put(tmp_path, rows), tmp_path / "out", max_bytes_per_file=10_000)
    files = sorted(tmp_path.glob("out/*.parquet"))
    assert [pq.read_table(file).to_pylist() for file in files] == [[row] for row in rows]

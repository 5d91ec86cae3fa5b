"""The parts of a mirror that need no Ray: names, and putting spilled rows back in order."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysafe import OptionError, SafeJSONDatasource, SchemaError
from raysafe.policies import Policies
from raysafe.stores.paths import resolve
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats.parquet import Parquet
from raysafe.write.mirror import assembling, layout, names, spilling
from raysafe.write.mirror.output import Mirror, plan_for
from raysafe.write.mode import Mode
from raysafe.write.transaction import Transaction
from tests.support.reading import put


def mirror(tmp_path, tasks):
    """Write these tasks' tables as the mirror of two files of 200 rows."""
    for name in ("a", "b"):
        put(tmp_path, [{"text": "x" * 50}] * 200, f"in/{name}.jsonl")
    read = SafeJSONDatasource(tmp_path / "in", include_row_id=True)._read
    numbered = layout.NumberedRead.unpacked(read.packed_files)
    store, (path,), _ = resolve(tmp_path / "out")
    with Folder(store, path, Parquet(), is_mirror=True) as folder:
        plan = plan_for(folder, Mode.ERROR, numbered.inputs, Policies(), list)
        output = Mirror(folder, Parquet(), Mode.ERROR, map, plan)
        made = output.files_to_make(numbered.inputs)
        files = layout.MirrorLayout(made, numbered.sections, "_row_id", [])
        transaction = Transaction(output.stored)
        spilled = [spilling.spill_rows(transaction.stager, files, tables) for tables in tasks]
        transaction.commit(assembling.assemble(transaction, files, spilled, map, None))
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.parquet", "b.parquet"]
    return pa.concat_tables(pq.read_table(tmp_path / f"out/{name}.parquet") for name in "ab")


@pytest.mark.parametrize("seed", range(12))
def test_rows_in_any_order_and_any_memory_come_out_sorted(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(layout, "SECTION_BYTES", rng.choice([3000, 1 << 30]))
    monkeypatch.setattr(spilling, "HELD_BYTES", rng.choice([100, 1 << 30]))
    monkeypatch.setattr(assembling, "SORTED_BYTES", rng.choice([2000, 1 << 30]))
    ids = rng.choices(range(400), k=500)
    if seed % 3 == 0:
        ids.sort()
    rows = [{"_row_id": each, "id": each, "order": at} for at, each in enumerate(ids)]
    tables = [pa.Table.from_pylist(rows[at : at + 25]) for at in range(0, 500, 25)]
    found = mirror(tmp_path, [tables[at : at + 4] for at in range(0, 20, 4)])
    assert list(zip(*found.to_pydict().values(), strict=True)) == sorted(
        (row["id"], row["order"]) for row in rows
    )


def test_blocks_of_one_file_merge_by_the_type_rules(tmp_path):
    def table(row_id, **values):
        return pa.Table.from_pylist([{"_row_id": row_id, **values}])

    found = mirror(tmp_path, [[table(2, v=1), table(0, v=0.5, w="x")], [table(1, v=None)]])
    assert found.to_pydict() == {"v": [0.5, None, 1], "w": ["x", None, None]}
    with pytest.raises(SchemaError, match="on_mixed_types"):
        mirror(tmp_path / "other", [[table(0, v=1)], [table(1, v="x")]])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["a.jsonl", "a.json.gz"], "would share one output"),
        (["x.zip/../../a.jsonl"], "outside of its folder"),
        (["_a.jsonl"], "would be hidden"),
    ],
)
def test_names_that_cannot_be_mirrored(inputs, message):
    with pytest.raises(OptionError, match=message):
        names.require_own_names(inputs)


@pytest.mark.parametrize(
    ("path", "output", "is_apart"),
    [
        ("data", "data-clean", True),
        ("data/a.jsonl", "data/clean", True),
        ("data/*.jsonl", "data/clean", True),
        ("data/**/*.jsonl", "data/clean", False),
        ("data/*", "data/clean", False),
        ("data/in", "data", False),
    ],
)
def test_an_output_must_lie_apart_from_the_input(tmp_path, path, output, is_apart):
    location = resolve(tmp_path / path)
    try:
        names.InputPlace.of(location).require_apart(location.store, str(tmp_path / output))
    except OptionError:
        assert not is_apart
    else:
        assert is_apart

import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import raysafe
from raysafe import OptionError

TEXTS = [f"{index:099}" for index in range(20_000)]


def test_helpers_work_without_importing_ray():
    code = (
        "import sys, pyarrow as pa, raysafe;"
        "raysafe.decode_json(raysafe.sort_block(raysafe.promote(pa.table({'a': ['x']})), 'a'));"
        "assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_split_follows_skewed_rows_and_copies_nothing():
    table = pa.table({"t": ["a"] * 100_000 + ["b" * 30_000] * 50 + ["c" * 200_000]})
    parts = list(raysafe.split_block(table, 100_000))
    assert sum(map(len, parts)) == len(table)
    assert all(part.nbytes <= 100_000 for part in parts[:-1])
    assert len(parts[-1]) == 1
    assert len(parts) <= 24
    address = table["t"].chunk(0).buffers()[2].address
    assert {part["t"].chunk(0).buffers()[2].address for part in parts} == {address}


@pytest.mark.parametrize(
    "column",
    [
        pa.array(TEXTS),
        pa.array(TEXTS, pa.string_view()),
        pa.array(TEXTS).dictionary_encode(),
        pa.array([{"t": [text]} for text in TEXTS]),
        pa.array([[text] for text in TEXTS], pa.list_view(pa.string())),
        pa.array([{text: 1} for text in TEXTS], pa.map_(pa.string(), pa.int8())),
        pa.array(TEXTS, pa.json_()),
    ],
    ids=lambda column: str(column.type),
)
def test_a_copy_of_2_kb_pickles_to_about_2_kb(column):
    table = pa.table({"x": column})
    copy = raysafe.slice_block(table, 7000, 7020, copy=True)
    assert copy.to_pylist() == table[7000:7020].to_pylist()
    assert len(pickle.dumps(copy)) < 4000 < 2_000_000 < len(pickle.dumps(table[7000:7020]))


@pytest.mark.slow
def test_100_000_chunks_become_a_few():
    table = pa.table({"t": pa.chunked_array([pa.array(["0123456789"])] * 100_000)})
    assert raysafe.combine_chunks(table)["t"].num_chunks == 1
    bounded = raysafe.combine_chunks(table, max_chunk_bytes=500_000)
    assert bounded["t"].num_chunks == 3
    assert bounded.equals(table)


def test_dictionaries_too_large_for_their_indices_stay_apart():
    kind = pa.dictionary(pa.int8(), pa.string())
    chunks = [pa.array(TEXTS[start : start + 100], kind) for start in (0, 100, 200)]
    table = pa.table({"d": pa.chunked_array(chunks)})
    assert raysafe.combine_chunks(table)["d"].to_pylist() == TEXTS[:300]
    assert raysafe.take_rows(table, range(299, -1, -1))["d"].to_pylist() == TEXTS[299::-1]


def test_concat_unifies_at_any_depth():
    rows = [
        {"m": {"a": None, "tags": []}, "n": 1},
        {"m": {"a": "x", "tags": [{"k": 1}], "late": True}},
        {"m": {"tags": [{"j": "y"}]}, "n": 0.5},
    ]
    result = raysafe.concat_blocks(pa.Table.from_pylist([row]) for row in rows)
    result.validate(full=True)
    assert result.to_pylist() == [
        {"m": {"a": None, "tags": [], "late": None}, "n": 1.0},
        {"m": {"a": "x", "tags": [{"k": 1, "j": None}], "late": True}, "n": None},
        {"m": {"a": None, "tags": [{"k": None, "j": "y"}], "late": None}, "n": 0.5},
    ]


@pytest.mark.parametrize(
    ("left", "right"), [(1, "1"), ([1], {"a": 1}), (True, 1), (2**53 + 1, 0.5)]
)
def test_concat_reports_a_conflict_that_becomes_json_text(left, right, caplog):
    parts = [pa.table({"m": [{"v": [value]}]}) for value in (left, right)]
    rows = raysafe.decode_json(raysafe.concat_blocks(parts))
    assert rows == [{"m": {"v": [left]}}, {"m": {"v": [right]}}]
    assert "m.v[], so that becomes JSON text" in caplog.text


def test_sort_is_stable_with_nulls_last():
    keys = pa.chunked_array([["b", None], ["a", "b"]]).dictionary_encode()
    table = pa.table({"k": keys, "id": range(4)})
    assert raysafe.sort_block(table, "k")["id"].to_pylist() == [2, 0, 3, 1]
    both = raysafe.sort_block(table, ["k", ("id", "descending")])
    assert both["id"].to_pylist() == [2, 3, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: raysafe.split_block(t, 0), "max_bytes"),
        (lambda t: raysafe.take_rows(t, [2]), "Row 2 is outside"),
        (lambda t: raysafe.take_rows(t, [-1]), "Row -1 is outside"),
        (lambda t: raysafe.take_rows(t, [0.5]), "integers"),
        (lambda t: raysafe.sort_block(t, "b"), "The columns are a"),
        (lambda t: raysafe.concat_blocks([]), "at least one"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(OptionError, match=message):
        call(pa.table({"a": [1, 2]}))


def _datasets_array(*shape):
    import datasets

    feature = {2: datasets.Array2D, 3: datasets.Array3D}[len(shape)](shape, "int32")
    rows = [np.full((index % 4 + 1, *shape[1:]), index) for index in range(30)]
    return datasets.Dataset.from_dict({"x": rows}, datasets.Features(x=feature)).data.table


def _ray_tensors(ragged):
    from ray.data.extensions import ArrowTensorArray

    rows = [np.full((index % 4 * ragged + 1, 3), index) for index in range(30)]
    return pa.table({"x": ArrowTensorArray.from_numpy(rows if ragged else np.stack(rows))})


EXTENSIONS = {
    "Array2D": lambda: _datasets_array(None, 3),
    "Array3D": lambda: _datasets_array(None, 2, 3),
    "ray tensor": lambda: _ray_tensors(False),
    "ray ragged tensor": lambda: _ray_tensors(True),
    "fixed_shape_tensor": lambda: pa.table(
        {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(180).reshape(30, 2, 3))}
    ),
    "json": lambda: pa.table({"x": pa.array([f"[{index}]" for index in range(30)], pa.json_())}),
}


@pytest.mark.parametrize("name", EXTENSIONS)
def test_extension_types_survive_every_helper(name):
    def stored(table):
        table.validate(full=True)
        assert table["x"].type.extension_name == whole["x"].type.extension_name
        assert table.schema.metadata == whole.schema.metadata
        return [row for chunk in table["x"].chunks for row in chunk.storage.to_pylist()]

    whole = EXTENSIONS[name]()
    table, rows = pa.concat_tables([whole[:7], whole[7:]]), stored(whole)
    assert stored(raysafe.combine_chunks(table)) == rows
    assert stored(pa.concat_tables(raysafe.split_block(table, 200))) == rows
    assert stored(raysafe.copy_block(table[5:9])) == rows[5:9]
    assert stored(raysafe.take_rows(table, [29, 0, 8])) == [rows[29], rows[0], rows[8]]
    assert stored(raysafe.concat_blocks([table, raysafe.promote(table)])) == rows * 2


def test_datasets_takes_back_a_combined_array2d():
    import datasets

    table = _datasets_array(None, 3)
    taken = raysafe.take_rows(raysafe.combine_chunks(pa.concat_tables([table] * 2)), [32, 1])
    assert datasets.Dataset(taken)[:]["x"] == [[[2] * 3] * 3, [[1] * 3] * 2]


@pytest.mark.parametrize(
    "helper",
    [
        raysafe.promote,
        raysafe.copy_block,
        raysafe.combine_chunks,
        raysafe.decode_json,
        lambda data: list(raysafe.split_block(data, 9)),
        lambda data: raysafe.slice_block(data, 1, 2),
        lambda data: raysafe.take_rows(data, [1, None]),
        lambda data: raysafe.sort_block(data, "t"),
        lambda data: raysafe.concat_blocks([data, data]),
    ],
)
def test_a_record_batch_is_taken_as_a_table(helper):
    table = pa.table({"t": ["b", "a"], "n": [1, 2]})
    assert helper(table.to_batches()[0]) == helper(table)

"""Blocks and tasks."""

import gzip
import pickle

import pytest

from raysafe import SafeJSONDatasource
from tests.support.reading import assert_rows, blocks_of, jsonl, put, rows_of

LIMIT = 256 << 10
INPUTS = {
    "skewed": [{"t": "x" * (40_000 if i % 500 > 480 else 5)} for i in range(3000)],
    "sparse and wide": [{f"k{i % 300}": i} for i in range(1500)],
    "sparse list items": [{"l": [{f"k{(i + j) % 200}": j} for j in range(9)]} for i in range(200)],
    "short numbers": [{"l": [1] * 500} for _ in range(400)],
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_whole_task_stays_within_max_block_bytes(tmp_path, name):
    source = SafeJSONDatasource(put(tmp_path, INPUTS[name]), max_block_bytes=LIMIT)
    sizes = [sum(block.nbytes for block in task()) for task in source.get_read_tasks(1)]
    assert len(sizes) > 3
    assert max(sizes) <= LIMIT
    assert_rows(rows_of(source), INPUTS[name])


@pytest.mark.parametrize("name", INPUTS)
def test_blocks_of_compressed_input_stay_within_it(tmp_path, name):
    path = put(tmp_path, gzip.compress(jsonl(INPUTS[name]), 1), "a.jsonl.gz")
    blocks = blocks_of(SafeJSONDatasource(path, max_block_bytes=LIMIT))
    assert max(block.nbytes for block in blocks) <= LIMIT
    assert sum(map(len, blocks)) == len(INPUTS[name])


def test_a_larger_row_is_a_block_of_its_own(tmp_path):
    rows = [{"t": "a"}, {"t": "é" * 3_000_000}, {"t": "z"}]
    source = SafeJSONDatasource(put(tmp_path, rows), max_block_bytes=LIMIT)
    assert [len(block) for block in blocks_of(source)] == [1, 1, 1]
    assert rows_of(source) == rows


def test_no_task_is_empty_around_long_rows(tmp_path):
    put(tmp_path, b"\n" * 5000 + jsonl([{"t": "x" * 100_000}] * 2))
    put(tmp_path, b"", "empty.jsonl")
    tasks = SafeJSONDatasource(tmp_path).get_read_tasks(50)
    assert [task.metadata.num_rows for task in tasks] == [1, 1]


def test_one_file_is_cut_and_small_files_are_packed(tmp_path):
    big = put(tmp_path, [{"id": index} for index in range(5000)], "big.jsonl")
    assert len(SafeJSONDatasource(big).get_read_tasks(7)) == 7
    for index in range(300):
        put(tmp_path / "small", [{"id": index}], f"{index:03}.jsonl")
    source = SafeJSONDatasource(tmp_path / "small")
    tasks = source.get_read_tasks(3)
    assert [len(task.metadata.input_files) for task in tasks] == [100] * 3
    assert b"299.jsonl" not in pickle.dumps(tasks[0])
    assert rows_of(source, 3) == [{"id": index} for index in range(300)]


def test_per_task_row_limit(tmp_path):
    source = SafeJSONDatasource(put(tmp_path, [{"id": index} for index in range(1000)]))
    for task in source.get_read_tasks(2, per_task_row_limit=5):
        assert sum(map(len, task())) == task.metadata.num_rows == 5


def test_an_input_without_rows_has_no_tasks(tmp_path):
    source = SafeJSONDatasource(put(tmp_path, b"\n"))
    assert (source.report.rows, source.get_read_tasks(2)) == (0, [])


def test_small_files_of_any_form_are_read_together(tmp_path):
    forms = [b'{"id": %d}', b'\xef\xbb\xbf{"id": %d}\r\n', b'[{"id":\n%d}]', b'{"id": %d}\noops']
    for index in range(40):
        put(tmp_path, forms[index % 4] % index, f"part={index // 10}/{index:02}.json")
    expected = [{"id": index, "part": str(index // 10)} for index in range(40)]
    assert rows_of(SafeJSONDatasource(tmp_path, on_bad_lines="skip")) == expected


def test_windows_parsed_on_threads_give_the_same_blocks_every_time(tmp_path):
    rows = [{"id": i, "x": float("nan") if i % 1500 == 0 else 0.5} for i in range(15_000)]
    rows = [row | {"t": "x" * 1000} for row in rows]
    path = put(tmp_path, gzip.compress(jsonl(rows), 1), "a.jsonl.gz")
    source = SafeJSONDatasource(path, max_block_bytes=5 << 20)
    first, *others = ([len(block) for block in blocks_of(source)] for _ in range(4))
    assert len(first) > 2
    assert others == [first] * 3
    assert_rows(rows_of(source), rows)

"""How the tables of windows become blocks."""

import pyarrow as pa

from raysafe.read.packing import as_blocks

LIMIT = 64 << 20


def window(index):
    ids = range(100 * index, 100 * index + 100)
    meta = [{"tags": [str(i)]} if i % 7 else None for i in ids]
    return pa.table({"id": ids, "text": [f"{i:5000}" for i in ids], "meta": meta})


def addresses(column):
    return [chunk.buffers()[-1].address for chunk in column.chunks]


def test_narrow_columns_are_joined_and_wide_ones_are_not_copied():
    tables = [window(index) for index in range(5)]
    (block,) = as_blocks(tables, LIMIT)
    whole = pa.concat_tables(tables)
    assert block.equals(whole)
    assert [column.num_chunks for column in block.columns] == [1, 5, 1]
    assert addresses(block["text"]) == addresses(whole["text"])


def test_dictionaries_too_full_to_join_stay_apart():
    kind = pa.dictionary(pa.int8(), pa.string())
    words = [[f"{part}-{i}" for i in range(100)] for part in range(3)]
    (block,) = as_blocks((pa.table({"w": pa.array(w, kind)}) for w in words), LIMIT)
    assert block["w"].type == kind
    assert block["w"].to_pylist() == [word for part in words for word in part]


def test_nulls_that_share_a_buffer_count_in_full():
    sparse = pa.table({f"c{n}": pa.nulls(400, pa.large_string()) for n in range(30)})
    assert sparse.get_total_buffer_size() < 20_000 < sparse.nbytes
    blocks = list(as_blocks([sparse] * 3, 20_000))
    assert max(block.nbytes for block in blocks) <= 20_000
    assert sum(map(len, blocks)) == 1200

"""Pack the tables of single windows into the blocks that a task yields."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from raysafe.blocks.copy import combined, copy_block
from raysafe.blocks.layout import make_table
from raysafe.blocks.split import split_block

_BLOCK_BYTES = 16 << 20  # Ray joins a task's blocks, so larger ones would only delay rows.
_SMALL_CHUNK_BYTES = 256 << 10  # Ray takes longer to serialize such a chunk than a copy takes.


def as_blocks(tables: Iterable[pa.Table], max_bytes: int) -> Iterator[pa.Table]:
    """Cut what is too large and join what is small."""
    held: list[pa.Table] = []
    held_bytes = 0
    for table in tables:
        # A slice holds more than it counts, and nulls count more, since their buffers are one.
        size = max(table.get_total_buffer_size(), table.nbytes)
        if held and held_bytes + size > min(max_bytes, _BLOCK_BYTES):
            yield _joined(held)
            held, held_bytes = [], 0
        if size > max_bytes and table.num_rows > 1:
            yield from map(copy_block, split_block(table, max_bytes))
        elif table.num_rows:
            held.append(table)
            held_bytes += size
    if held:
        yield _joined(held)


def _joined(tables: list[pa.Table]) -> pa.Table:
    block = pa.concat_tables(tables)
    columns = [combined(c) if _is_fragmented(c) else c.chunks for c in block.columns]
    return make_table(block.schema, columns, block.num_rows)


def _is_fragmented(column: pa.ChunkedArray) -> bool:
    chunks = column.num_chunks
    return bool(chunks > 1 and column.get_total_buffer_size() < chunks * _SMALL_CHUNK_BYTES)

"""Rows with their keys on the way through a shuffle: one of each key, or each key's group."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from raysafe.blocks.row_keys import KEY_COLUMNS, row_keys, sorted_runs
from raysafe.blocks.take import take_rows
from raysafe.udf.exchange import Exchange
from raysafe.udf.shuffled_types import with_typed_names, without_typed_names

BUCKET = "raysafe.bucket"  # All rows of a key are in one bucket, and Ray groups by that.


def with_keys(table: pa.Table, keys: np.ndarray, buckets: int) -> pa.Table:
    table = with_typed_names(table)
    for name, half in zip(KEY_COLUMNS, keys.T, strict=True):
        table = table.append_column(name, pa.array(half))
    return table.append_column(BUCKET, pa.array(keys[:, 0] % buckets))


def without_keys(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    keys = np.column_stack([table[name].to_numpy() for name in KEY_COLUMNS])
    return without_typed_names(table.drop_columns([*KEY_COLUMNS, BUCKET])), keys


def distinct_rows(table: pa.Table, keys: np.ndarray, are_whole: bool) -> np.ndarray:
    """The positions of one row for each key, in their order.

    Of rows with one key, that with the lowest hash of all its values stays. So the choice depends
    neither on their order nor on the blocks. `are_whole`: the keys are such hashes already.
    """
    if not len(keys):
        return np.arange(0)
    order, bounds = sorted_runs(keys)
    sizes = np.diff(bounds)
    if not are_whole and (sizes > 1).any():
        is_repeated = np.repeat(sizes > 1, sizes)
        repeated = np.sort(order[is_repeated])
        ranks = np.zeros(len(keys), np.int64)
        ranks[repeated] = row_keys(take_rows(table, repeated), None, "")[:, 0]
        order = np.lexsort((ranks, keys[:, 1], keys[:, 0]))
    return np.sort(order[bounds[:-1]])


@dataclass(frozen=True)
class GroupExchange:
    """How a bucket becomes a function's groups, and its results become blocks."""

    inner: Exchange

    @property
    def max_block_bytes(self) -> int:
        return self.inner.max_block_bytes

    def groups(self, bucket: pa.Table) -> Iterator[pa.Table]:
        table, keys = without_keys(bucket)
        order, bounds = sorted_runs(keys)
        if len(bounds) > 2:
            table = take_rows(table, order)
        return (table.slice(start, stop - start) for start, stop in pairwise(bounds.tolist()))

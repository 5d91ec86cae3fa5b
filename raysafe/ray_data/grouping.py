"""`drop_duplicates` and `map_groups`, on Ray's shuffle.

Ray groups only by a small integer, the bucket of each row's hash. So it never compares the values
themselves, which may be long, nested or null.
"""

from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
from ray.data import Dataset
from ray.data.context import ShuffleStrategy

from raysafe.blocks.absence import with_marks
from raysafe.blocks.row_keys import row_keys
from raysafe.blocks.take import take_rows
from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.options import FieldName, field_names, is_field_name, positive_int
from raysafe.ray_data.context_notes import reads_in, watch_of_step
from raysafe.ray_data.datasets import ready_for_shuffle
from raysafe.ray_data.functions import Pinned
from raysafe.ray_data.lineage import seals_for
from raysafe.ray_data.mapper import cluster_cpus
from raysafe.ray_data.sizing import block_bytes
from raysafe.udf.exchange import Exchange
from raysafe.udf.groups import BUCKET, GroupExchange, distinct_rows, with_keys, without_keys
from raysafe.udf.wrapping import wrap

_SORTING = (ShuffleStrategy.SORT_SHUFFLE_PULL_BASED, ShuffleStrategy.SORT_SHUFFLE_PUSH_BASED)
_PARTITION_BYTES = 64 << 20
_BUCKETS_PER_PARTITION = 16  # So that Ray's hash of them fills the partitions about evenly.


def drop_duplicates(
    ds: Dataset,
    columns: Iterable[FieldName] | None = None,
    *,
    num_partitions: int | None = None,
) -> Dataset:
    """Keep one whole row for each distinct value of some fields.

    Args:
        ds: Any dataset.
        columns: A field or several, such as "meta.url". Default: all columns.
        num_partitions: Of the shuffle. Each is held in memory by one task.

    Returns:
        A lazy dataset. The order of the rows is lost.

    Raises:
        OptionError: `columns` is not a field or a list of fields.

    Examples:
        >>> ds = raysafe.from_arrow(pa.table({"text": ["a", "b", "a"]}))
        >>> raysafe.drop_duplicates(ds, "text", num_partitions=1).count()
        2
    """
    names = None if columns is None else _checked_names("columns", columns)
    partitions, watch = _partition_count(ds, num_partitions), watch_of_step(ds.context)
    seals = seals_for(ds)

    def hash_rows(block: pa.Table) -> pa.Table:
        block = ready_for_shuffle(seals.opened(block), watch())
        keys = row_keys(block, names, "columns")
        kept = distinct_rows(block, keys, are_whole=names is None)
        return with_keys(_rows_at(block, kept), keys[kept], partitions * _BUCKETS_PER_PARTITION)

    def drop_duplicates(bucket: pa.Table) -> pa.Table:
        table, keys = without_keys(bucket)
        return seals.sealed(_rows_at(table, distinct_rows(table, keys, are_whole=names is None)))

    keyed = ds.map_batches(hash_rows, batch_format="pyarrow", batch_size=None)
    return _map_buckets(keyed, partitions, drop_duplicates, {})


def map_groups(
    ds: Dataset,
    keys: Iterable[FieldName],
    fn: Callable[..., Any],
    batch_format: str | None = "numpy",
    schema: Pinned = None,
    *,
    parse_json: bool | None = None,
    num_partitions: int | None = None,
    **ray_args: Any,
) -> Dataset:
    """Run `fn` on all rows of each key, with the conversions of `map_batches`.

    Args:
        ds: Any dataset.
        keys: A field or several. They are equal as for `drop_duplicates`.
        fn: A function, a generator or an actor class that takes one group as a batch.
        batch_format: "numpy", "pandas" or "pyarrow".
        schema: Types for the output fields that it names. "json" makes JSON text of any values.
        parse_json: By default, numpy and pandas batches have JSON text as Python values. With
            False they have its strings. A pyarrow batch has it as `pa.json_`.
        num_partitions: Of the shuffle. Each is held in memory by one task.
        **ray_args: For `GroupedData.map_groups`, such as `compute` or `fn_args`.

    Returns:
        A lazy dataset of what `fn` returns for all groups.

    Raises:
        OptionError: An argument is wrong, or `fn` is an `async def` function.
        SchemaError: A returned value fits no one type, or does not fit `schema`. This is raised
            when the dataset runs.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.map_groups(ds, "meta.at", lambda group: {"n": [len(group["id"])]}).max("n")
        1
    """
    names, partitions = _checked_names("keys", keys), _partition_count(ds, num_partitions)
    exchange = Exchange.checked(batch_format, schema, block_bytes(None, ds.context), parse_json)
    watch = watch_of_step(ds.context)
    for_bucket = wrap(fn, GroupExchange(exchange), watch, seals_for(ds))

    def hash_rows(block: pa.Table) -> pa.Table:
        block = ready_for_shuffle(with_marks(block, {}), watch())
        return with_keys(block, row_keys(block, names, "keys"), partitions * _BUCKETS_PER_PARTITION)

    keyed = ds.map_batches(hash_rows, batch_format="pyarrow", batch_size=None)
    return _map_buckets(keyed, partitions, for_bucket, ray_args)


def _map_buckets(
    keyed: Dataset, partitions: int, fn: Callable[..., Any], ray_args: dict[str, Any]
) -> Dataset:
    """`fn` gets one or more whole buckets."""
    if keyed.context.shuffle_strategy in _SORTING:
        grouped = keyed.groupby(BUCKET, partitions)
        return grouped.map_groups(fn, batch_format="pyarrow", **ray_args)
    # Ray's own map_groups would also sort, which copies all data and fails on an empty block.
    shuffled = keyed.repartition(partitions, keys=[BUCKET])
    return shuffled.map_batches(fn, batch_format="pyarrow", batch_size=None, **ray_args)


def _rows_at(table: pa.Table, positions: Any) -> pa.Table:
    return table if len(positions) == table.num_rows else take_rows(table, positions)


def _checked_names(option: str, names: Any) -> list[FieldName]:
    found = field_names(names) if isinstance(names, Iterable) else []
    if not found or not all(map(is_field_name, found)):
        raise OptionError(
            f"{option} must be a field or a list of fields, not {printable(repr(names))}."
        )
    return found


def _partition_count(ds: Dataset, asked: int | None) -> int:
    """By the size of the read, if that is known yet. Ray's default is slow on a small input."""
    if asked is not None:
        return positive_int("num_partitions", asked)
    reads = reads_in(ds.context)
    if not reads:
        return int(ds.context.default_hash_shuffle_parallelism)
    return max(-(-sum(read.size for read in reads) // _PARTITION_BYTES), 2 * cluster_cpus())

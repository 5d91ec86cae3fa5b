"""Ray's join, with the marks and types of both sides kept."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import ray.data
from ray.data import Dataset

from raysafe.blocks.layout import make_table
from raysafe.blocks.row_keys import KEY_COLUMNS
from raysafe.errors import OptionError
from raysafe.options import names_of, positive_int
from raysafe.ray_data import context_notes
from raysafe.ray_data.datasets import ready_for_shuffle
from raysafe.ray_data.join_sides import Side, Unpacking, packed, padding
from raysafe.ray_data.lineage import seals_for

_MAY_LACK_LEFT = ("right_outer", "full_outer")
_MAY_LACK_RIGHT = ("left_outer", "full_outer")


def join(
    ds: Dataset,
    other: Dataset,
    join_type: str,
    num_partitions: int,
    on: Sequence[str] = ("id",),
    right_on: Sequence[str] | None = None,
    left_suffix: str | None = None,
    right_suffix: str | None = None,
    **ray_args: Any,
) -> Dataset:
    """Join two datasets as `ds.join(other, ...)` does, and keep the marks and types of both.

    Args:
        ds: The left side.
        other: The right side.
        join_type: Such as "inner", "left_outer", "full_outer", "left_semi" or "left_anti".
        num_partitions: Of the shuffle. Each is held in memory by one task.
        on: The key columns. They are equal as for `drop_duplicates`, but null matches nothing.
        right_on: Those of the right side, if they have other names.
        left_suffix: For the left one of two columns with one name.
        right_suffix: For the right one.
        **ray_args: For `Dataset.join`.

    Returns:
        A lazy dataset with the columns of both sides.

    Raises:
        OptionError: A key is missing, or both sides have a column and no suffix tells them apart.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> stars = raysafe.from_arrow(pa.table({"id": [2], "stars": [5]}))
        >>> [row["text"] for row in raysafe.join(ds, stars, "inner", 1).take_all()]
        ['second row']
    """
    if not isinstance(ds, Dataset) or not isinstance(other, Dataset):
        raise OptionError("join takes two Ray datasets.")
    left_keys, right_keys = names_of("on", on), names_of("right_on", right_on or on)
    if len(left_keys) != len(right_keys):
        raise OptionError("on and right_on must name as many columns as each other.")
    has_condition = ray_args.get("condition") is not None
    count = positive_int("num_partitions", num_partitions)
    left = _packed(ds, Side.LEFT, left_keys, has_condition, count, join_type in _MAY_LACK_LEFT)
    right = _packed(
        other, Side.RIGHT, right_keys, has_condition, count, join_type in _MAY_LACK_RIGHT
    )
    # These suffixes go to the copies that a condition looks at, which are dropped.
    joined = left.join(
        right, join_type, num_partitions, KEY_COLUMNS, KEY_COLUMNS, ".left", ".right", **ray_args
    )
    context_notes.note_json_text(joined.context, ())
    unpacking = Unpacking(join_type, left_keys, right_keys, left_suffix, right_suffix)

    seals = seals_for(ds)

    def unpack_sides(block: pa.Table) -> pa.Table:
        return seals.sealed(context_notes.watch_in_task().vouched(unpacking.unpacked(block)))

    return joined.map_batches(unpack_sides, batch_format="pyarrow", batch_size=None)


def _packed(
    ds: Dataset,
    side: Side,
    keys: Sequence[str],
    has_condition: bool,
    partitions: int,
    may_be_null: bool,
) -> Dataset:
    """With `may_be_null`, the result has this side's columns also where it has none of its rows."""
    watch, seals = context_notes.watch_of_step(ds.context), seals_for(ds)

    def pack_side(block: pa.Table) -> pa.Table:
        block = ready_for_shuffle(seals.opened(block), watch())
        return packed(block, side, keys, has_condition)

    lazy = ds.map_batches(pack_side, batch_format="pyarrow", batch_size=None)
    schema = context_notes.schema_of(ds) if may_be_null or has_condition else None
    empty = None if schema is None else pack_side(make_table(schema, [[] for _ in schema], 0))
    padded = lazy.union(ray.data.from_arrow(padding(side, partitions, empty)))
    return padded.materialize() if has_condition else padded  # A condition needs the schema.

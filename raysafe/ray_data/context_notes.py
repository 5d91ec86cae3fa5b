"""What a read knows of its fields. It travels in the dataset's context, which all steps keep.

`raysafe.read_json` puts it there at once. A bare datasource is first shown the context when its
dataset runs, which is still before any task gets a copy.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import pyarrow as pa
from ray.data import DataContext, Dataset

from raysafe.blocks.fields import FieldPath
from raysafe.decode.row_spec import unpack
from raysafe.schema.lost_marks import Watch
from raysafe.schema.merge import Facts

_READS, _STATED = "raysafe.reads", "raysafe.json_text"
_sources: WeakKeyDictionary[Dataset, Dataset] = WeakKeyDictionary()


class Read(NamedTuple):
    """One of the reads that a dataset comes from."""

    id: str
    packed_schema: bytes
    facts: Facts
    is_scanned: bool
    size: int  # About how many bytes it has in Arrow.
    packed_files: bytes | None  # A read with row ids has a `NumberedRead`.
    round_of: str | None = None  # For a round of `read_remaining`, the real path of its mirror.

    @property
    def schema(self) -> pa.Schema:
        return unpack(self.packed_schema)


def reads_in(context: DataContext) -> tuple[Read, ...]:
    """The dataset's own read comes first, and then those that it was joined or united with."""
    return tuple(context.get_config(_READS, ()))


def note_read(context: DataContext, read: Read) -> None:
    reads = reads_in(context)
    if all(each.id != read.id for each in reads):
        context.set_config(_READS, (*reads, read))


def note_selection(selected: Dataset, source: Dataset) -> None:
    """Note that a step only leaves out rows, and so keeps the schema even if no row is left."""
    _sources[selected] = source


def schema_of(ds: Dataset) -> pa.Schema | None:
    """The schema of the first block. Ray gives a block without rows no schema."""
    while ds in _sources:
        ds = _sources[ds]
    for block in ds.limit(1).iter_batches(batch_size=None, batch_format="pyarrow"):
        return pa.table(block).schema
    return schema_if_known(ds)


def schema_if_known(ds: Dataset) -> pa.Schema | None:
    """The schema, if that takes no run of the dataset."""
    while ds in _sources:
        ds = _sources[ds]
    schema = getattr(ds.schema(fetch_if_missing=False), "base_schema", None)
    return schema if isinstance(schema, pa.Schema) else None


def note_json_text(context: DataContext, paths: Iterable[FieldPath]) -> None:
    """Note that a step of ours has settled which fields are JSON text."""
    context.set_config(_STATED, frozenset(context.get_config(_STATED, ())) | frozenset(paths))


def is_settled(context: DataContext) -> bool:
    """Whether a step of ours has dealt with any dispute between the reads."""
    return context.get_config(_STATED, None) is not None


def watch_for(context: DataContext) -> Watch:
    schemas = (read.schema for read in reads_in(context))
    return Watch.of(schemas, context.get_config(_STATED, ()))


def watch_in_task() -> Watch:
    return watch_for(DataContext.get_current())


def watch_of_step(context: DataContext) -> Callable[[], Watch]:
    """The watch for a step that is added to a dataset now. Call the result in its task.

    There, the context is that of the whole run. It may have heard of more reads, but also of a
    later union or join of ours, which says nothing of the rows that this step gets.
    """
    stated = context.get_config(_STATED, None)
    own = watch_for(context) if reads_in(context) else None

    def watch() -> Watch:
        current = DataContext.get_current()
        if own is not None and current.get_config(_STATED, None) != stated:
            return own
        return Watch.of((read.schema for read in reads_in(current)), stated or ())

    return watch

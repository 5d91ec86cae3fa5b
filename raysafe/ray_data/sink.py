"""A datasink whose tasks stage files and report them. Publishing is left to the caller."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from ray.data import DataContext, Datasink
from ray.data.block import BlockAccessor

from raysafe.blocks import absence
from raysafe.blocks.convert import with_schema
from raysafe.blocks.fields import FieldPath, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_field, marked
from raysafe.blocks.layout import text_array
from raysafe.blocks.take import take_rows
from raysafe.blocks.to_json import json_bytes
from raysafe.options import FieldName
from raysafe.ray_data import context_notes
from raysafe.schema.from_values import CANNOT_CONVERT
from raysafe.schema.tally import KIND_OF_VALUE, SCALARS, STRAYS_AT_MOST_ONE_IN, ValueKind
from raysafe.udf.from_python import to_arrow
from raysafe.udf.seals import Seals
from raysafe.write.staging import Stager


class _TaskResult(NamedTuple):
    """What one write task did."""

    task: int
    staged: Any  # What the sink's `stage` has returned.
    disputed: dict[FieldPath, bool]  # Whether all of its blocks had such a field as JSON text.
    ambiguous: set[FieldPath]  # The fields that it wrote which were both null and absent.


class StagingSink(Datasink[_TaskResult]):
    """After the write, `results` has what `stage` returned in each task, in their order.

    `json_fields` get their marks back. With None, no mark matters. With `seals`, the format is JSON
    lines, and it leaves out the nulls that stand for absent keys.
    """

    def __init__(
        self,
        stager: Stager,
        driver_only: bool,
        splits_kinds: bool,
        json_fields: Sequence[FieldName] | None,
        seals: Seals | None,
    ) -> None:
        self._stager, self._driver_only, self._splits_kinds = stager, driver_only, splits_kinds
        self._json_fields, self._seals = json_fields, seals
        self.ambiguous_fields: set[FieldPath] = set()  # Both null and absent in their source.
        self.results: list[Any] = []
        self.joined_fields: list[FieldPath] = []  # Strings in some read, but in no block.

    @property
    def supports_distributed_writes(self) -> bool:
        return not self._driver_only

    def get_name(self) -> str:
        return "SafeWrite"

    def write(self, blocks: Iterable[Any], ctx: Any) -> _TaskResult:
        context, disputed = DataContext.get_current(), dict[FieldPath, bool]()
        watch, ambiguous = context_notes.watch_for(context), set[FieldPath]()

        def checked(table: pa.Table) -> pa.Table:
            marks = absence.marks_of(table.schema)
            ambiguous.update(path for path, mark in marks.items() if mark == absence.AMBIGUOUS)
            if self._json_fields is None:
                return table
            if self._json_fields:
                table = with_schema(table, marked(table.schema, self._json_fields))
            watch.check(table)
            if watch.disputed and not context_notes.is_settled(context):
                for path, field in walk_fields(table.schema):
                    if path in watch.disputed:
                        disputed[path] = disputed.get(path, True) and is_json_text(field)
            return table

        def tables() -> Iterator[pa.Table]:
            for block in blocks:
                table = BlockAccessor.for_block(block).to_arrow()
                table = self._seals.checked(table) if self._seals else absence.with_marks(table, {})
                if table.num_rows:
                    yield from map(checked, plain_tables(table, self._splits_kinds))

        return _TaskResult(ctx.task_idx, self.stage(self._stager, tables()), disputed, ambiguous)

    def stage(self, stager: Stager, tables: Iterator[pa.Table]) -> Any:
        return stager.stage(tables)

    def on_write_complete(self, write_result: Any) -> None:
        disputed: dict[FieldPath, bool] = {}
        for report in sorted(write_result.write_returns, key=lambda report: report.task):
            self.results.append(report.staged)
            self.ambiguous_fields |= report.ambiguous
            for path, is_text in report.disputed.items():
                disputed[path] = disputed.get(path, True) and is_text
        self.joined_fields = [path for path, is_text in disputed.items() if is_text]


def plain_tables(block: pa.Table, splits_kinds: bool) -> list[pa.Table]:
    """The block without Ray's own types.

    Ray pickles a column of mixed scalars or with strays, which would become JSON text unseen. With
    `splits_kinds`, the rows of each kind are a table of their own, for the policy to decide about.
    """
    kinds_by_column = []
    for field, column in zip(block.schema, block.columns, strict=True):
        if splits_kinds and "pickled" in getattr(field.type, "extension_name", ""):
            kinds = [_kind(value) for value in column.to_pylist()]
            present = [kind for kind in kinds if kind is not None]
            others = len(present) - present.count(ValueKind.STRING)
            has_strays = others * STRAYS_AT_MOST_ONE_IN <= len(present)
            if len(set(present)) > 1 and (has_strays or set(present) <= SCALARS):
                kinds_by_column.append(kinds)
    if not kinds_by_column:
        return [without_rays_types(block)]
    rows_by_kinds = defaultdict(list)
    for row, row_kinds in enumerate(zip(*kinds_by_column, strict=True)):
        rows_by_kinds[row_kinds].append(row)
    return [without_rays_types(take_rows(block, rows)) for rows in rows_by_kinds.values()]


def _kind(value: Any) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is None else KIND_OF_VALUE.get(type(value), type(value))


def without_rays_types(table: pa.Table) -> pa.Table:
    """Ray's steps make tensors whose type varies by block, and pickle what Arrow does not take."""
    for at, field in enumerate(table.schema):
        name = getattr(field.type, "extension_name", "")
        if not name.startswith("ray.data."):
            continue
        chunks = table.column(at).chunks
        if "tensor" in name:
            values = [row for chunk in chunks for row in chunk.to_numpy(zero_copy_only=False)]
            valid = table.column(at).is_valid().to_pylist()
            values = [row if ok else None for row, ok in zip(values, valid, strict=True)]
        else:
            values = table.column(at).to_pylist()
        try:
            table = table.set_column(at, field.name, to_arrow(values))
        except CANNOT_CONVERT:
            texts = text_array([b"" if value is None else json_bytes(value) for value in values])
            table = table.set_column(at, json_text_field(field.name), texts)
    return table

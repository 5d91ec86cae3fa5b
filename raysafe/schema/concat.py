"""Stack tables under one schema, by the same rules as the writers merge files by."""

import sys
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa
from pyarrow import types

from raysafe.blocks import layout
from raysafe.blocks.absence import marks_of, remarked
from raysafe.blocks.convert import INPUT_BYTES
from raysafe.blocks.fields import FieldPath, map_fields, path_text, walk_fields
from raysafe.blocks.json_text import is_json_text, json_text_paths, with_json_text
from raysafe.blocks.split import bounded_runs
from raysafe.errors import OptionError, SchemaError
from raysafe.messages import printable
from raysafe.options import MixedTypesName, choice
from raysafe.policies import OnMixedTypes
from raysafe.schema.merge import Merger, Part, facts_of_tables
from raysafe.schema.reconcile import reconciled_array
from raysafe.schema.rescuing import with_kept_types
from raysafe.schema.settle import Case, settled
from raysafe.schema.tally import Tally, count_values


def concat_blocks(
    tables: Iterable[pa.Table | pa.RecordBatch], *, on_mixed_types: MixedTypesName = "error"
) -> pa.Table:
    """Stack tables under one schema. Chunks that already have their type are not copied.

    A field whose type is the same in all tables keeps it. Other fields are merged by the type
    rules: null goes with any type, a narrow number with a wider one that holds its values, and
    seconds with milliseconds. A missing field reads as null, and a conflict becomes JSON text.

    Args:
        tables: At least one table or record batch.
        on_mixed_types: For a column of mixed scalars, and for any field of strings with a few other
            values: "error", "rescue" all but the most frequent kind, or make it "json" text.

    Returns:
        One table with the rows of all, in their order.

    Raises:
        SchemaError: A field mixes kinds of value, and `on_mixed_types` does not say what to do.

    Examples:
        >>> raysafe.concat_blocks([pa.table({"t": [None]}), pa.table({"t": ["a"]})]).to_pydict()
        {'t': [None, 'a']}
    """
    tables = list(map(layout.as_table, tables))
    if not tables:
        raise OptionError("concat_blocks needs at least one table.")
    policy = choice("on_mixed_types", on_mixed_types, OnMixedTypes)

    def count(paths: Sequence[FieldPath]) -> Tally:
        tally = Tally(paths)
        for number, table in enumerate(tables, 1):
            tally.add_all(count_values(table, paths), f"first in table {number}")
        return tally

    differing = [piece for pieces in _by_column(tables) if _differ(pieces) for piece in pieces]
    answer = settled(Case(_parts(differing), policy), count)
    tables = [with_kept_types(table, answer.targets) for table in tables]
    return stack(tables, json_text_paths(answer.whole.schema))


def stack(tables: Sequence[pa.Table], texts: Collection[FieldPath] = ()) -> pa.Table:
    """As `concat_blocks`, but a conflict is a `SchemaError` unless its field is among `texts`."""
    fields, columns = [], []
    for pieces in _by_column(tables):
        field = joint_field(_parts(pieces), texts) if _differ(pieces) else pieces[0].field(0)
        fields.append(field)
        columns.append([chunk for piece in pieces for chunk in chunks_as(piece, field)])
    metadata = {k: v for t in reversed(tables) for k, v in (t.schema.metadata or {}).items()}
    rows = sum(table.num_rows for table in tables)
    return layout.make_table(pa.schema(fields, metadata or None), columns, rows)


def _differ(pieces: Sequence[pa.Table]) -> bool:
    return not all(each.field(0).equals(pieces[0].field(0), check_metadata=True) for each in pieces)


def _parts(tables: Iterable[pa.Table]) -> list[Part]:
    return [Part(table.schema, facts_of_tables([table])) for table in tables]


def joint_field(parts: Sequence[Part], texts: Collection[FieldPath] = ()) -> pa.Field:
    """The field for several parts of one column. Only the fields `texts` may become JSON text."""
    originals: dict[FieldPath, list[pa.Field]] = {}
    for part in parts:
        walked = list(walk_fields(part.schema))
        if len(dict(walked)) < len(walked):
            name = printable(part.schema.names[0])
            raise SchemaError(f"Fields of '{name}' differ, and some names occur twice.")
        for path, field in walked:
            originals.setdefault(path, []).append(field)

    def as_it_was(path: FieldPath, merged: pa.Field) -> pa.Field:
        typed = [each for each in originals.get(path, ()) if not types.is_null(each.type)]
        if not typed:
            return originals[path][0] if path in originals else merged
        if all(isinstance(each.type, pa.JsonType) for each in typed):
            merged = pa.field(merged.name, pa.json_(pa.large_string()))
        if all(each.equals(typed[0], check_metadata=True) for each in typed):
            return typed[0].with_nullable(True)
        alike = [each for each in typed if is_json_text(each) == is_json_text(merged)]
        noted = {k: v for each in reversed(alike) for k, v in (each.metadata or {}).items()}
        return merged.with_metadata(noted | (merged.metadata or {})) if noted else merged

    merged = with_json_text(Merger(parts, max_keys=sys.maxsize).schema, texts)
    schema = map_fields(merged, as_it_was)
    for part in parts:
        for path in part.encoded_in(schema):
            if path not in texts:
                raise _conflict(path, originals[path])
    # A null stands for an absent key only if it does so in every part that has the field.
    marks = marks_of(schema)
    for part in parts:
        own, fields = marks_of(part.schema), dict(walk_fields(part.schema))
        marks = {p: mark for p, mark in marks.items() if p not in fields or own.get(p) == mark}
    return remarked(schema, marks).field(0)


def _by_column(tables: Sequence[pa.Table]) -> list[list[pa.Table]]:
    """For each column, its piece of each table. Where a table lacks it, the piece is null."""
    names = tables[0].column_names
    if all(table.column_names == names for table in tables):
        return [[table.select([at]) for table in tables] for at in range(len(names))]
    pieces = []
    for table in tables:
        if len(set(table.column_names)) < table.num_columns:
            raise SchemaError("The tables' columns differ, and some names occur twice.")
        pieces.append({name: table.select([at]) for at, name in enumerate(table.column_names)})
    return [
        [
            own[name] if name in own else pa.table({name: pa.nulls(table.num_rows)})
            for own, table in zip(pieces, tables, strict=True)
        ]
        for name in dict.fromkeys(name for own in pieces for name in own)
    ]


def chunks_as(piece: pa.Table, field: pa.Field) -> list[pa.Array]:
    """The chunks of a table of one column, in the type that `joint_field` gave."""
    own = piece.field(0)
    chunks = [chunk for run in bounded_runs(piece[0].chunks, INPUT_BYTES) for chunk in run]
    if own.equals(field, check_metadata=True):
        return chunks
    return [reconciled_array(chunk, own, field, (field.name,)) for chunk in chunks]


def _conflict(path: FieldPath, fields: Sequence[pa.Field]) -> SchemaError:
    typed = (each for each in fields if not types.is_null(each.type))
    first, *others = dict.fromkeys("JSON text" if is_json_text(f) else str(f.type) for f in typed)
    return SchemaError(
        printable(
            f"Field '{path_text(path)}' is {first} in one table and {' or '.join(others)} in "
            "another, and no one type holds all of its values.",
            600,
        )
    )

"""From the data's schema and the options to the schema of the blocks, and to what is decoded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, spellings, walk_fields
from raysafe.blocks.json_text import json_text_field, json_text_paths, with_json_text
from raysafe.decode.row_spec import ITEM, RowSpec, pack
from raysafe.options import FieldName, Options
from raysafe.policies import Infer, OnExtraFields
from raysafe.read import columns
from raysafe.scan.inference import Inference
from raysafe.schema.origin import Origin
from raysafe.schema.overrides import Overrides, apply_overrides
from raysafe.schema.rescued import RESCUED
from raysafe.schema.selection import is_wanted, select, wanted_keys


def observed_columns(options: Options) -> tuple[FieldName, ...] | None:
    """What a scan or sample looks at. To rescue unknown keys, a sample must know all others."""
    if options.schema is not None:
        return ()
    return (
        None
        if options.on_extra_fields is OnExtraFields.RESCUE and options.infer is Infer.SAMPLE
        else options.columns
    )


class Schemas:
    """The schemas of a read: that of the data, and that of the blocks with their added columns."""

    def __init__(
        self,
        found: Inference,
        options: Options,
        overrides: Overrides,
        partitions: Mapping[str, columns.FolderValues],
        has_rows: bool,
        may_lack_fields: bool,
    ) -> None:
        self._found, self._options = found, options
        rescues = options.rescues
        own = [field for field in found.schema if not (rescues and field.name == RESCUED)]
        names = {field.name for field in own}
        from_paths = [
            f for f in columns.partition_fields(partitions.values()) if f.name not in names
        ]
        self._is_whole = found.origin is Origin.DECLARED and options.columns != ()
        self._is_whole |= observed_columns(options) is None
        if not self._is_whole and isinstance(overrides, Mapping):
            wanted = wanted_keys(options.columns)
            overrides = {name: f for name, f in overrides.items() if is_wanted(name, wanted)}
        schema = pa.schema([*own, *from_paths], found.schema.metadata)
        if (may_lack_fields or not has_rows) and isinstance(overrides, Mapping):
            overrides = {name: f for name, f in overrides.items() if _has(schema, name)}
        schema, self.overridden = apply_overrides(schema, overrides, found.origin)
        self._check_partitions(schema, partitions)
        skipped = {
            field.name
            for field in from_paths
            if found.origin is Origin.SCANNED or (field.name,) not in self.overridden
        }
        self._data = {field.name: field for field in schema if field.name not in skipped}

        if name := options.path_column:
            if any(field.name == name for field in from_paths):
                raise columns.path_clash(name)
            schema = columns.with_path_field(schema, name, found.origin is Origin.DECLARED)
        unread = found.unread_keys if options.columns else ()
        added = [json_text_field(RESCUED)] if rescues else []
        added += columns.record_fields(options, [*schema.names, *unread])
        schema = pa.schema([*schema, *added], schema.metadata)
        self._partial: frozenset[FieldPath] = frozenset()
        if options.columns is not None and has_rows:
            asked = (name for name in options.columns if not may_lack_fields or _has(schema, name))
            kept = [*filter(None, [options.path_column]), *(field.name for field in added)]
            chosen = dict.fromkeys([*asked, *kept])
            schema, self._partial = select(schema, list(chosen), found.unread_keys)
        self.chosen = schema
        self.output = with_a_column(schema) if has_rows else schema

    def _check_partitions(
        self, schema: pa.Schema, partitions: Mapping[str, columns.FolderValues]
    ) -> None:
        for field in (field for field in schema if (field.name,) in self.overridden):
            for value, path in {
                each.get(field.name): path for path, each in partitions.items()
            }.items():
                columns.constant(field, value, path.partition("?")[0])

    def select(self, names: Sequence[str], schema: pa.Schema) -> pa.Schema:
        return select(schema, names, self._found.unread_keys)[0]

    def row_spec(self, output: pa.Schema, partial: frozenset[FieldPath] = frozenset()) -> RowSpec:
        """How to decode the rows for `output`, which has only a part of the fields `partial`."""
        found, options, partial = self._found, self._options, self._partial | partial
        wanted = {field.name: field for field in output if field.name in self._data}
        needs_all = found.wraps_rows or options.rescues
        fields = [
            wanted[name] if name in wanted and (name,) in partial else field
            for name, field in self._data.items()
            if needs_all or name in wanted or list(self._data) == [ITEM]
        ]
        fields = list(with_json_text(pa.schema(fields), json_text_paths(wanted.values())))
        has_others = len(fields) < len(self._data) or not self._is_whole
        partial = frozenset(path for path in partial if path[0] in wanted)
        if found.wraps_rows and not fields:
            fields = [json_text_field(ITEM)]
        return RowSpec(
            pack(pa.schema(fields)),
            found.origin,
            self.overridden,
            options.on_extra_fields,
            partial | ({()} if has_others else set()),
            found.wraps_rows,
            # The data's own `_rescued` has no column, so it is rescued too.
            (found.rescued | {(RESCUED,)}) if options.rescues else frozenset(),
        )

    def judging_spec(self) -> RowSpec:
        """Tells bad lines from rows, and builds as little as it can."""
        fields = [json_text_field(ITEM)] if self._found.wraps_rows else []
        spec = RowSpec(pack(pa.schema(fields)), Origin.DECLARED, partial=frozenset({()}))
        return replace(spec, wraps_rows=self._found.wraps_rows)


def _has(schema: pa.Schema, name: FieldName) -> bool:
    return bool(spellings(name, [path for path, _ in walk_fields(schema)]))


def with_a_column(schema: pa.Schema) -> pa.Schema:
    """Arrow loses the row count of a table without columns, so such rows get one of nulls."""
    return schema if len(schema) else pa.schema([(ITEM, pa.large_string())])

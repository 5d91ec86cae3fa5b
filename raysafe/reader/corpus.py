"""A set of files with its schema and plan: all that a datasource needs, without Ray."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from raysafe.blocks.json_text import json_text_field, json_text_paths
from raysafe.errors import OptionError
from raysafe.io.pieces import MAX_RANGE_BYTES
from raysafe.io.store import File, Store
from raysafe.messages import listed
from raysafe.options import BadLineOptions, FormatOptions, SchemaOptions
from raysafe.reader import inference, revisit
from raysafe.reader import plan as unit
from raysafe.reader.bad_lines import Keeper
from raysafe.reader.jobs import Mapper
from raysafe.reader.path_columns import add_path_fields
from raysafe.reader.plan import Part, Plan, unscanned_units
from raysafe.reader.report import warn_about
from raysafe.reader.row_spec import ITEM, RESCUED, RowSpec, pack
from raysafe.reader.scanner import ScanSpec
from raysafe.reader.survey import Survey
from raysafe.reader.task import ReadSpec, read_blocks
from raysafe.reader.widths import widths_of
from raysafe.schema.declared import apply_overrides, checked_overrides

_FEWEST_SEGMENTS = 512  # So that a small input can still be cut into many tasks.
_MIN_SEGMENT_BYTES = 32


@dataclass(frozen=True)
class Request:
    """What the user asked to read."""

    store: Store
    files: Sequence[File]
    format: FormatOptions
    bad_lines: BadLineOptions
    schema: SchemaOptions
    partitions: Mapping[str, Mapping[str, Any]]  # By file path.
    include_paths: bool
    keeper: Keeper | None
    max_block_bytes: int | None  # Only if the user set it.
    scan_cache: bool
    progress: bool


class Corpus:
    def __init__(self, request: Request, mapper: Mapper) -> None:
        self._request = request
        options = request.schema
        checked_overrides(options.schema_overrides)
        scan = self._scan_spec()
        if options.schema is not None:
            found = inference.declared(options.schema, request.files)
        elif options.scans:
            survey = Survey(scan, request.bad_lines, mapper)
            found = inference.scanned(
                survey, scan, request.files, request.scan_cache, request.progress
            )
        else:
            found = inference.sampled(scan, request.files, request.bad_lines)
        self._found = found
        self._data, self._overridden = self._data_schema(scan.columns)
        self.schema = self._output_schema()
        kept = json_text_paths(self.schema)
        reasons = {p: why for p, why in found.report.json_text_fields.items() if p in kept}
        self.report = replace(found.report, json_text_fields=reasons)
        warn_about(replace(self.report, json_text_fields=self._unasked(reasons)))
        self.plan = self._plan(scan, mapper)

    def sizes(self, plan: Plan, schema: pa.Schema | None = None) -> np.ndarray:
        """Each unit's Arrow size: an upper bound if it was scanned under `max_block_bytes`."""
        units, request = plan.units, self._request
        if plan.rows is None:
            return units[:, unit.TEXT_BYTES]
        widths = widths_of(schema or self.schema)
        row = widths.row
        if request.include_paths or request.partitions:
            row += 2 * max(len(file.path.encode(errors="replace")) for file in plan.files)
        slots = plan.rows * row + units[:, unit.ITEMS] * widths.item + widths.table
        return units[:, unit.TEXT_BYTES] + np.ceil(slots).astype(np.int64)

    @property
    def tasks_bound_blocks(self) -> bool:
        """Whether every task can be made small enough for `max_block_bytes`."""
        rows, limit = self.plan.rows, self._request.max_block_bytes
        return rows is not None and bool(((self.sizes(self.plan) <= limit) | (rows == 1)).all())

    def select(self, names: Sequence[str], schema: pa.Schema) -> pa.Schema:
        fields = {field.name: field for field in schema}
        if unknown := [name for name in names if name not in fields]:
            known = listed([*schema.names, *self._found.unread_keys], 50)
            raise OptionError(f"Unknown columns: {listed(unknown)}. The columns include {known}.")
        return pa.schema([fields[name] for name in names], schema.metadata)

    def read_spec(self, output: pa.Schema, max_block_bytes: int) -> ReadSpec:
        """How to read the columns of `output`."""
        request, found = self._request, self._found
        options, wanted = request.schema, set(output.names)
        mode = options.on_extra_fields
        parse_all = found.wraps_rows or mode == "rescue" or self._data.names == [ITEM]
        parsed = pa.schema([field for field in self._data if parse_all or field.name in wanted])
        has_others = len(parsed) < len(self._data) or self._scanned_columns() is not None
        rows = RowSpec(
            pack(parsed), found.origin, self._overridden, mode, has_others, found.wraps_rows
        )
        return ReadSpec(
            request.store,
            request.format,
            request.bad_lines,
            rows,
            pack(output),
            max_block_bytes,
            request.include_paths,
            None if options.scans else request.keeper,
        )

    def task(self, spec: ReadSpec, part: Part, row_limit: int | None) -> "Task":
        known = self._request.partitions
        paths = (file.path for file in part.files.values()) if known else ()
        return Task(spec, part, {path: known[path] for path in paths if path in known}, row_limit)

    def _scanned_columns(self) -> tuple[str, ...] | None:
        options = self._request.schema
        is_whole = options.on_extra_fields == "rescue" or options.schema is not None
        return None if is_whole else options.columns

    def _scan_spec(self) -> ScanSpec:
        request, limit = self._request, self._request.max_block_bytes
        share = sum(file.size for file in request.files) // _FEWEST_SEGMENTS
        segment = min(max(share, _MIN_SEGMENT_BYTES), MAX_RANGE_BYTES)
        return ScanSpec(
            request.store,
            request.format,
            self._scanned_columns(),
            request.schema.max_struct_keys,
            request.bad_lines.allowed,
            segment_bytes=segment if limit is None else min(segment, max(limit // 8, 1)),
            counts_items=limit is not None,
        )

    def _data_schema(self, scanned: tuple[str, ...] | None) -> tuple[pa.Schema, frozenset[str]]:
        options, schema = self._request.schema, self._found.schema
        if options.on_extra_fields == "rescue":
            schema = pa.schema([f for f in schema if f.name != RESCUED], schema.metadata)
        overrides = options.schema_overrides
        if scanned is not None and isinstance(overrides, Mapping):
            prefixes = tuple(name + mark for name in scanned for mark in ".[")
            overrides = {p: k for p, k in overrides.items() if f"{p}.".startswith(prefixes)}
        return apply_overrides(schema, overrides, may_add=not options.scans)

    def _output_schema(self) -> pa.Schema:
        request, options = self._request, self._request.schema
        schema = add_path_fields(self._data, request.partitions.values(), request.include_paths)
        extras = [RESCUED] * (options.on_extra_fields == "rescue")
        if extras:
            schema = schema.append(json_text_field(RESCUED))
        if options.columns is not None and self._may_have_rows():
            return self.select(list(dict.fromkeys([*options.columns, *extras])), schema)
        return with_a_column(schema) if self._may_have_rows() else schema

    def _may_have_rows(self) -> bool:
        return self._found.report.rows != 0

    def _unasked(self, reasons: dict[str, str]) -> dict[str, str]:
        return {path: why for path, why in reasons.items() if path not in self._overridden}

    def _plan(self, scan: ScanSpec, mapper: Mapper) -> Plan:
        request, found, limit = self._request, self._found, self._request.max_block_bytes
        if found.units is None:
            most = None if limit is None else max(limit // 2, 1024)
            return Plan(request.files, unscanned_units(request.files, request.format, most), None)
        rows_column = unit.OTHERS if found.wraps_rows else unit.OBJECTS
        plan = Plan(request.files, found.units, rows_column, found.odd_lines)
        if request.keeper and self.report.bad_lines:
            spec = self.read_spec(pa.schema([]), MAX_RANGE_BYTES)
            revisit.keep_all_bad_lines(plan, replace(spec, keeper=request.keeper), mapper)
        if limit is not None:
            plan = revisit.refine(plan, self.sizes, limit, scan, mapper)
        return replace(plan, units=plan.units[plan.units[:, rows_column] > 0])


def with_a_column(schema: pa.Schema) -> pa.Schema:
    """Arrow loses the row count of a table without columns, so such rows get one of nulls."""
    return schema if len(schema) else pa.schema([(ITEM, pa.large_string())])


@dataclass(frozen=True, slots=True)
class Task:
    """One read task. It carries plain values, and its own files only."""

    spec: ReadSpec
    part: Part
    partitions: Mapping[str, Mapping[str, Any]]
    row_limit: int | None

    __name__ = "read_json_task"  # Ray names a task's function in its warnings.

    def __call__(self) -> Iterator[pa.Table]:
        return read_blocks(self.spec, self.part.pieces(), self.partitions, self.row_limit)

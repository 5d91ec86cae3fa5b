"""Settle the data's schema: by a full scan, from a sample, or as declared."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from raysafe.errors import DataError, OptionError
from raysafe.io.store import File
from raysafe.messages import counted, place, printable
from raysafe.options import BadLineOptions
from raysafe.reader.findings import Findings
from raysafe.reader.odd_lines import ByFile, collecting
from raysafe.reader.plan import scanned_units
from raysafe.reader.report import Report
from raysafe.reader.row_spec import ITEM
from raysafe.reader.sample import sample
from raysafe.reader.scanner import ScanSpec
from raysafe.reader.schema_file import load_schema
from raysafe.reader.survey import Survey
from raysafe.schema.declared import normalize
from raysafe.schema.resolve import resolve
from raysafe.schema.shape import Place


@dataclass(frozen=True)
class Inference:
    schema: pa.Schema
    origin: str
    report: Report
    wraps_rows: bool = False
    unread_keys: Sequence[str] = ()
    units: np.ndarray | None = None
    odd_lines: ByFile = field(default_factory=dict)


def declared(schema: object, files: Sequence[File]) -> Inference:
    if isinstance(schema, str | os.PathLike):
        schema = load_schema(schema)
    if not isinstance(schema, pa.Schema) or not len(schema):
        raise OptionError(
            "schema must be a pyarrow.Schema with at least one field, or the path of a saved "
            f"schema, not {printable(repr(schema))}."
        )
    return Inference(normalize(schema), "declared", Report(len(files), _size(files)))


def sampled(spec: ScanSpec, files: Sequence[File], bad_lines: BadLineOptions) -> Inference:
    found = sample(spec, files, bad_lines)
    schema, reasons = _resolve(found, spec, lambda at: printable(files[at[0]].name))
    report = Report(len(files), _size(files), json_text_fields=reasons)
    return Inference(schema, "sampled", report, _wraps(found), found.unread_keys)


def scanned(
    survey: Survey, spec: ScanSpec, files: Sequence[File], use_cache: bool, progress: bool
) -> Inference:
    odd: dict[int, np.ndarray] = {}
    units = scanned_units(enumerate(collecting(survey.run(files, use_cache, progress), odd)))
    found = survey.total
    schema, reasons = _resolve(found, spec, lambda at: place(files[at[0]].name, at[1]))
    report = Report(
        files=len(files),
        bytes=_size(files),
        rows=found.rows,
        longest_row=found.longest_row,
        json_text_fields=reasons,
        bad_lines=found.bad_total,
        first_bad_lines=tuple(found.first_bad_lines()),
        repairs=found.repairs,
        cached_files=survey.cached_files,
    )
    return Inference(schema, "scanned", report, _wraps(found), found.unread_keys, units, odd)


def _size(files: Sequence[File]) -> int:
    return sum(file.size for file in files)


def _wraps(found: Findings) -> bool:
    return found.others > 0 and not found.objects


def _resolve(
    found: Findings, spec: ScanSpec, describe: Callable[[Place], str]
) -> tuple[pa.Schema, dict[str, str]]:
    if found.bad_count and not found.rows:
        count = counted(found.bad_count, "bad line")
        raise DataError(f"No line is a JSON row ({count}). The first: {found.bad_lines[0]}.")
    columns = {ITEM: found.other_shape} if _wraps(found) else found.object_shape.keys
    return resolve(columns, spec.max_keys, describe)

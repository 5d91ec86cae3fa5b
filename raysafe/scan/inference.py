"""From findings to the data's schema."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from raysafe.advice import cure, cures_in
from raysafe.blocks.absence import AMBIGUOUS, OF_READ
from raysafe.blocks.fields import FieldPath
from raysafe.decode.row_spec import ITEM
from raysafe.errors import DataError
from raysafe.framing.causes import Cause
from raysafe.framing.structure import inner_rows_advice
from raysafe.framing.text import Texts
from raysafe.messages import counted, printable
from raysafe.scan.findings import Findings
from raysafe.scan.range_scan import ScanSpec
from raysafe.schema.origin import Origin
from raysafe.schema.rescued import RESCUED
from raysafe.schema.resolve import resolve
from raysafe.schema.shape import ARRAY, CROWDED, Place, Shape, walk_shapes, with_shapes
from raysafe.stores.files import File

logger = logging.getLogger("raysafe")

_ADVISED_BYTES = 1 << 20


@dataclass(frozen=True)
class Inference:
    """The schema of an input, and where it came from."""

    schema: pa.Schema
    origin: Origin
    wraps_rows: bool = False
    reasons: dict[FieldPath, str] = field(default_factory=dict)  # Why a field is JSON text.
    shapes: dict[str, Shape] = field(default_factory=dict)  # Of the columns.
    unread_keys: Sequence[str] = ()
    rescued: frozenset[FieldPath] = frozenset()  # Misfits in these fields go into `_rescued`.
    # The marks of the fields that some row lacks. Only a full scan knows them.
    absence: dict[FieldPath, bytes] = field(default_factory=dict)

    def with_shapes(self, new: Mapping[FieldPath, Shape], max_keys: int) -> "Inference":
        """Values that do not fit these shapes are then rescued."""
        shapes = with_shapes(self.shapes, new)
        schema, texts = resolve(shapes, max_keys, lambda _: "a new row")
        reasons = {path: self.reasons.get(path, why) for path, why in texts.items()}
        rescued = self.rescued | new.keys()
        return replace(
            self, schema=schema, reasons=reasons, shapes=shapes, rescued=frozenset(rescued)
        )


def wraps_rows(found: Findings) -> bool:
    return found.others > 0 and not found.has_objects


def require_rows(found: Findings) -> None:
    if found.bad_count and not found.rows:
        first = found.bad_lines[0]
        advice = ""
        if found.bad_count == 1 and first.kind is Cause.CUT_SHORT:
            advice = (
                f" If the file is a cut array or indented JSON, {cure(on_bad_files='salvage')} "
                "keeps its complete records."
            )
        count = counted(found.bad_count, "bad line")
        raise DataError(f"No line is a JSON row ({count}). The first: {first}.{advice}")


def infer(
    found: Findings, origin: Origin, max_keys: int, describe: Callable[[Place], str]
) -> Inference:
    shapes = {ITEM: found.other_shape} if wraps_rows(found) else found.object_shape.keys
    schema, reasons = resolve(shapes, max_keys, describe)
    inferred = Inference(schema, origin, wraps_rows(found), reasons, shapes, found.unread_keys)
    if origin is not Origin.SCANNED:
        return inferred
    rows = Shape(keys=shapes) if wraps_rows(found) else found.object_shape
    return replace(inferred, absence=_marks_of_absence(rows))


def _marks_of_absence(rows: Shape) -> dict[FieldPath, bytes]:
    """In {"a": null} and {"b": 1}, `a` is ambiguous, and `b` is only absent."""
    marks: dict[FieldPath, bytes] = {(RESCUED,): OF_READ}
    for path, shape in [((), rows), *walk_shapes(rows.keys)]:
        for key in shape.keys.keys() - set(shape.keys if shape.always is None else shape.always):
            marks[(*path, key)] = AMBIGUOUS if shape.keys[key].has_null else OF_READ
    return marks


def advise_on_inner_rows(found: Findings, spec: ScanSpec, files: Sequence[File]) -> None:
    """Where each file is one row, that row may be an envelope around the real ones."""
    if spec.options.has_inner_rows or found.objects != len(files):
        return
    if any(file.skipped.text_bytes for file in files):
        return
    if orient := _orient_of_pandas(found.object_shape):
        logger.warning(
            '%s is read as one row. It looks like a table that pandas wrote with orient="%s". '
            'Write it again by pandas.read_json(path, orient="%s").to_json(out, '
            'orient="records", lines=True).',
            printable(files[0].name),
            orient,
            orient,
        )
        return
    if not _has_arrays(found.object_shape):
        return
    file = files[0]
    try:
        with Texts(spec.store, spec.options).open(file, _ADVISED_BYTES) as stream:
            head = stream.read(_ADVISED_BYTES)
    except DataError:
        return
    advice = inner_rows_advice(head)
    if any(each.option == "record_path" for each in cures_in(advice)):
        logger.warning("%s is read as one row. %s.", printable(file.name), advice)


def _orient_of_pandas(row: Shape) -> str | None:
    """By default, pandas writes {"a": {"0": 1, "1": 2}}: each column, keyed by the row's index."""
    if {"columns", "data"} <= row.keys.keys() <= {"columns", "index", "data", "name"}:
        return "split" if all(shape.kinds == ARRAY for shape in row.keys.values()) else None

    def is_keyed_by_index(column: Shape) -> bool:
        return bool(column.kinds & CROWDED or (column.keys and all(map(str.isdigit, column.keys))))

    return "columns" if row.keys and all(map(is_keyed_by_index, row.keys.values())) else None


def _has_arrays(shape: Shape) -> bool:
    return bool(shape.kinds & ARRAY) or any(map(_has_arrays, shape.keys.values()))

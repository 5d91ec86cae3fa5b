"""`raysafe profile`"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import click
import numpy as np
import pyarrow as pa

from raysafe.advice import cure, field_name
from raysafe.blocks.fields import FieldPath, path_text, walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.cli import flags
from raysafe.cli.output import show
from raysafe.cli.session import session
from raysafe.cli.tree import type_name
from raysafe.inspect.profile import KINDS, FieldProfile, profile_of
from raysafe.messages import counted, place, printable

_TYPES = {bool: "bool", int: "int64", float: "float64", str: "string"}
_SPREAD = {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


@click.command(cls=flags.Command)
@flags.paths
@flags.takes(
    *flags.INPUT, *flags.SKIPPING, "schema_overrides", "max_struct_keys", *flags.STORED_SCANS
)
@flags.address
@flags.workers
@flags.as_json
def profile(
    paths: Sequence[str], address: str | None, workers: int | None, as_json: bool, **given: Any
) -> None:
    """Count the kinds of value in each field, and find the rare ones.

    \b
    Examples:
      raysafe profile corpus/
      raysafe profile corpus/ --column meta --json
    """
    with session(address, workers, hidden=["json_text"]) as this:
        reader = this.reader(
            paths, flags.options_from(given, on_mixed_types="json"), partitions=False
        )
        found = profile_of(reader)
    known = dict(walk_fields(reader.schema))
    fields = [
        _entry(path, known[path], tally, places)
        for path, tally, places in found.root.walk()
        if path in known
    ]
    sizes = _spread(found.sizes)
    spread = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    title = f"{counted(reader.report.rows or 0, 'row')} in {counted(reader.report.files, 'file')}"
    text = [f"{title}. Bytes a row: {spread}" if sizes else title, *_table(fields)]
    show(as_json, reader.report.to_dict() | {"row_bytes": sizes, "fields": fields}, "\n".join(text))


def _entry(path: FieldPath, field: pa.Field, tally: FieldProfile, places: int) -> dict[str, Any]:
    counts = dict(sorted(tally.counts.items(), key=lambda entry: -entry[1]))
    values = {kind: count for kind, count in counts.items() if kind is not type(None)}
    flag = None
    numbers = values.get(int, 0) + values.get(float, 0)
    usual = next(iter(values), None)
    if values and numbers >= max(values.values()):
        usual = float if float in values else int
    if type_name(field) == "json" and len(values) > 1 and usual in _TYPES:
        overrides = {field_name(path): _TYPES[usual]}
        flag = flags.with_flags(cure(schema_overrides=overrides, on_extra_fields="rescue"))
    return {
        "path": path_text(path),
        "keys": path,
        "type": type_name(field),
        "values": sum(values.values()),
        "absent": places - sum(counts.values()),
        "absent_or_null": 1 - sum(values.values()) / places if places else 0.0,
        "kinds": {KINDS[kind]: count for kind, count in counts.items()},
        "first": {
            KINDS[k]: dict(zip(("file", "line"), tally.firsts[k], strict=True)) for k in counts
        },
        "rescue": flag,
        "as_json": None if is_json_text(field) else _for_unlike_objects(path, tally),
    }


def _for_unlike_objects(path: FieldPath, tally: FieldProfile) -> str | None:
    """For the items of an outermost list: as structs, each would gain the others' keys as nulls."""
    if path[-1] is not None or None in path[:-1]:
        return None
    if all(sum(inner.counts.values()) == places for _, inner, places in tally.walk()):
        return None
    return flags.with_flags(cure(schema_overrides={field_name(path): "json"}))


def _spread(sizes: Counter[int]) -> dict[str, int]:
    """Each figure is the length of a real row."""
    if not sizes:
        return {}
    lengths = sorted(sizes)
    ranks = np.cumsum([sizes[length] for length in lengths])
    shares = _SPREAD.items()
    return {name: lengths[int(ranks.searchsorted(share * ranks[-1]))] for name, share in shares}


def _table(fields: list[dict[str, Any]]) -> list[str]:
    names = [printable(entry["path"], 60) for entry in fields]
    width = max(map(len, ["field", *names]))
    lines = []
    if fields:
        lines.append(f"{'field':{width}}  {'type':8} {'values':>13}  absent or null")
    for name, entry in zip(names, fields, strict=True):
        lines.append(
            f"{name:{width}}  {entry['type']:8} {entry['values']:13,}  "
            f"{entry['absent_or_null']:14.1%}"
        )
        kinds = {kind: count for kind, count in entry["kinds"].items() if kind != "null"}
        if len(kinds) > 1:
            for kind, count in kinds.items():
                lines.append(
                    f"    {count:,} {kind}, first at {place(*entry['first'][kind].values())}"
                )
        if entry["rescue"]:
            lines.append(f"    to keep the usual type: {entry['rescue']}")
        if entry["as_json"]:
            lines.append(
                f"    the objects differ in their keys; to keep each as it is: {entry['as_json']}"
            )
    return lines

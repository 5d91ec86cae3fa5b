"""The options that shape an output's rows, and how far they may change between appends."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import msgspec
import pyarrow as pa

from raysafe.advice import cure, option, options_in
from raysafe.blocks.json_text import is_json_text
from raysafe.convert.target import Target
from raysafe.corpus.request import Request
from raysafe.errors import OptionError, RaySafeError
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.policies import OnExtraFields
from raysafe.scan.schema_file import declared_schema
from raysafe.schema.declared import counts_epoch_seconds
from raysafe.schema.overrides import checked_overrides
from raysafe.schema.saved import schema_to_dict
from raysafe.write.manifest.entries import START_AFRESH
from raysafe.write.outputs import NO_CODEC, OutputKind

Settings = dict[str, Any]  # By option, as plain JSON values.

# These say where the records are, and not what becomes of their values.
_ABOUT_RECORDS = {
    "to",
    "compression",
    "encoding",
    "lines",
    "record_path",
    "key_column",
    "no_partitions",
}
# The first append of an output chooses these for good.
_FIXED_OPTIONS = {
    "partitioning",
    *(each.name for each in fields(Options) if each.metadata["shapes_rows"]),
} - {"schema", "schema_overrides", "on_extra_fields"}


def settings_of(request: Request, target: Target) -> Settings:
    """Defaults are left out, so that new options need no migration."""
    options = request.options
    values = {each.name: getattr(options, each.name) for each in fields(options)}
    if schema := declared_schema(options.schema):
        values["schema"] = schema_to_dict(schema)["fields"]
    overrides = checked_overrides(options.schema_overrides)
    if isinstance(overrides, Mapping):
        values["schema_overrides"] = {str(n): _type_name(f) for n, f in overrides.items()} or None
    settings = {
        each.name: values[each.name]
        for each in fields(options)
        if each.metadata["shapes_rows"] and values[each.name] != each.default
    }
    if target.to is not OutputKind.PARQUET:
        settings["to"] = target.to
    if target.to is OutputKind.JSONL and target.compression not in (None, NO_CODEC):
        settings["compression"] = target.compression  # A file that is rewritten keeps its suffix.
    if target.partition_by:
        settings["partition_by"] = target.partition_by
    if request.parse_partition is None:
        settings["no_partitions"] = True
    return dict(msgspec.json.decode(msgspec.json.encode(settings)))


def require_only_records(settings: Settings) -> None:
    """Refuse the options that shape values, since this format writes records as they are."""
    if unfit := settings.keys() - _ABOUT_RECORDS:
        raise OptionError(
            f"{cure(to=settings['to'])} writes the records as they are, so it takes no "
            f"{_spelt(min(unfit))}."
        )


def require_compatible(
    before: Settings, now: Settings, output: str, is_stored: Callable[[str], bool]
) -> None:
    """Older rows can be brought to what `now` declares. `is_stored` is asked of a field's name."""
    for name in before | now:
        if before.get(name) == now.get(name) or _may_follow(name, before, now, is_stored):
            continue
        flag = _spelt(name)
        was = (
            f"with {flag} {printable(json.dumps(before[name]))}"
            if name in before
            else f"without {flag}"
        )
        raise OptionError(
            f"{output} was converted {was}, and this run differs in that, so old and "
            f"new rows would not agree. Pass the same. {START_AFRESH}"
        )


@contextlib.contextmanager
def telling_what_is_fixed(output: str) -> Iterator[None]:
    """An error of the reader may advise an option that a later append cannot add. Say that."""
    try:
        yield
    except RaySafeError as error:
        fixed = sorted(options_in(error.template) & _FIXED_OPTIONS)
        if not fixed:
            raise
        names = " or ".join(map(option, fixed))
        raise type(error)(
            f"{error.template} {output} has rows already, so another {names} needs a new folder."
        ) from None


def _spelt(name: str) -> str:
    """The option that a setting comes from, for a message."""
    return cure(partitioning=None) if name == "no_partitions" else option(printable(name))


def _may_follow(
    name: str, before: Settings, now: Settings, is_stored: Callable[[str], bool]
) -> bool:
    if name == "schema_overrides":
        dropped = before.get(name, {}).keys() - now.get(name, {}).keys()
        return not any(map(is_stored, dropped))
    if name == "on_extra_fields":
        return now.get(name) == OnExtraFields.RESCUE.value
    return name == "schema" and name in now


def _type_name(field: pa.Field) -> str:
    if is_json_text(field):
        return "json"
    return f"{field.type} of epoch seconds" if counts_epoch_seconds(field) else str(field.type)

"""The options of a read that change its rows, as plain values that an output can record."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import msgspec
import pyarrow as pa

from raysafe.advice import cure, option
from raysafe.blocks.json_text import is_json_text
from raysafe.corpus.request import Request
from raysafe.messages import printable
from raysafe.scan.schema_file import declared_schema
from raysafe.schema.declared import counts_epoch_seconds
from raysafe.schema.overrides import checked_overrides
from raysafe.schema.saved import schema_to_dict

Settings = dict[str, Any]  # By option, as plain JSON values.


def row_options(request: Request) -> Settings:
    """Defaults are left out, so that new options need no migration."""
    options = request.options
    values = {each.name: getattr(options, each.name) for each in fields(options)}
    if schema := declared_schema(options.schema):
        values["schema"] = schema_to_dict(schema)["fields"]
    overrides = checked_overrides(options.schema_overrides)
    if not isinstance(overrides, Mapping):
        overrides = {field.name: field for field in overrides}
    values["schema_overrides"] = {str(n): _type_name(f) for n, f in overrides.items()} or None
    settings = {
        each.name: values[each.name]
        for each in fields(options)
        if each.metadata["shapes_rows"] and values[each.name] != each.default
    }
    if request.parse_partition is None:
        settings["no_partitions"] = True
    return dict(msgspec.json.decode(msgspec.json.encode(settings)))


def option_of(setting: str) -> str:
    """The option that a setting comes from, for a message."""
    return cure(partitioning=None) if setting == "no_partitions" else option(printable(setting))


def _type_name(field: pa.Field) -> str:
    if is_json_text(field):
        return "json"
    return f"{field.type} of epoch seconds" if counts_epoch_seconds(field) else str(field.type)

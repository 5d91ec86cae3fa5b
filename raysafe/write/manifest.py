"""Which source made which rows of a converted folder. docs/formats.md describes the file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import msgspec
import pyarrow as pa

from raysafe.blocks.json_text import is_json_text
from raysafe.errors import FileError, OptionError
from raysafe.io.files import File
from raysafe.io.store import Store
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.scan.schema_file import declared_schema
from raysafe.schema.overrides import checked_overrides
from raysafe.schema.saved import schema_to_dict
from raysafe.write.folder import MANIFEST, Folder
from raysafe.write.staging import Runs

_FORMAT, _VERSION = "raysafe-manifest", 1


class Source(msgspec.Struct):
    """A file as it was when all its rows were written."""

    size: int
    mtime_ns: int | None
    version: str | None

    def matches(self, store: Store, file: File) -> bool:
        if file.is_stream and not (file.size or file.mtime_ns or file.version):
            return False
        before = File(file.path, self.size, self.mtime_ns, self.version)
        return self.size == file.size and store.is_same(before, file)


class Manifest(msgspec.Struct):
    format: str
    version: int
    settings: dict[str, Any] = {}
    sources: dict[str, Source] = {}
    files: dict[str, Runs] = {}

    def encode(self) -> bytes:
        """Python's `json` also takes the names that are not UTF-8."""
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":")).encode()


def new_manifest(settings: dict[str, Any]) -> Manifest:
    return Manifest(_FORMAT, _VERSION, settings)


def load_manifest(folder: Folder, settings: dict[str, Any]) -> Manifest:
    """For an append with these settings. A folder without any files gets a new one."""
    there = folder.entries()
    if MANIFEST not in there:
        folder.require_empty(
            "It has no manifest that says where its rows came from, so nothing can be appended. "
            "Convert everything once with --overwrite, or name another folder."
        )
        return new_manifest(settings)

    try:
        saved = json.loads(folder.store.read_whole(f"{folder.path}/{MANIFEST}"))
        if (saved["format"], saved["version"]) != (_FORMAT, _VERSION):
            raise ValueError(f"it has version {saved['version']}; upgrade raysafe")
        manifest = msgspec.convert(saved, Manifest)
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        cause = printable(f"The manifest in {folder.name} is not usable ({error})")
        raise FileError(f"{cause}. Or convert everything again with --overwrite.") from None
    for flag in {**manifest.settings, **settings}:
        if (before := manifest.settings.get(flag)) != settings.get(flag):
            was = f"without {flag}" if before is None else f"with {flag} {json.dumps(before)}"
            raise OptionError(
                f"{folder.name} was converted {printable(was)}, and this run differs in that, so "
                "old and new rows would not agree. Pass the same, or convert everything again "
                "with --overwrite."
            )
    return manifest


def settings_of(
    options: Options, to: str, partition_by: Sequence[str], partitions: bool
) -> dict[str, Any]:
    """What shapes the rows, by flag. Defaults are left out, so new options need no migration."""
    values = {f.name: getattr(options, f.name) for f in fields(options)}
    schema = declared_schema(options.schema)
    values["schema"] = schema and schema_to_dict(schema)["fields"]
    overrides = checked_overrides(options.schema_overrides)
    if isinstance(overrides, Mapping):
        values["schema_overrides"] = {str(n): _type_name(f) for n, f in overrides.items()} or None
    settings = {
        each.metadata["flag"].name: values[each.name]
        for each in fields(options)
        if each.metadata["shapes_rows"] and values[each.name] != each.default
    }
    more = {
        "--to": to != "parquet" and to,
        "--partition-by": list(partition_by),
        "--no-partitions": not partitions,
    }
    settings |= {flag: value for flag, value in more.items() if value}
    return dict(msgspec.json.decode(msgspec.json.encode(settings)))


def _type_name(field: pa.Field) -> str:
    return "json" if is_json_text(field) else str(field.type)

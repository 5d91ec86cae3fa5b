"""Save a schema to a file, and load it again."""

import json
import os
import posixpath
from typing import Any

import pyarrow as pa

from raysafe.errors import FileError, OptionError
from raysafe.messages import printable
from raysafe.schema.declared import normalize
from raysafe.schema.saved import is_saved_schema, schema_from_bytes, schema_to_dict
from raysafe.stores.files import File
from raysafe.stores.output import put
from raysafe.stores.paths import PathLike, resolve

_MAX_SCHEMA_BYTES = 256 << 20


def save_schema(schema: pa.Schema, path: PathLike, *, filesystem: Any = None) -> None:
    """Write a schema as versioned JSON, which `schema=` and `load_schema` take back.

    Args:
        schema: Such as `SafeJSONDatasource.schema`.
        path: A path or URI. A file that is there must be a saved schema, or empty.
        filesystem: A pyarrow or fsspec filesystem, if the path does not say which.

    Raises:
        FileError: Another file is at `path`, or it cannot be written.

    Examples:
        >>> raysafe.save_schema(raysafe.Corpus("corpus/").schema, "schema.json")
        >>> raysafe.read_json("corpus/", schema="schema.json").count()
        2
    """
    text = json.dumps(schema_to_dict(schema), indent=2, ensure_ascii=False) + "\n"
    check_replaceable(path, filesystem)
    store, (plain,), _ = resolve([path], filesystem)
    store.make_folder(posixpath.dirname(plain))
    put(store, plain, text.encode())


def check_replaceable(path: PathLike, filesystem: Any = None) -> None:
    store, (plain,), _ = resolve([path], filesystem)
    there = store.find(plain)
    if not isinstance(there, File) or not there.size:
        return
    if there.size > _MAX_SCHEMA_BYTES or not is_saved_schema(store.read_whole(plain)):
        raise FileError(
            f"{printable(there.name)} exists and is not a saved schema, so it is not replaced. "
            "Name another file for the schema."
        )


def load_schema(path: PathLike, *, filesystem: Any = None) -> pa.Schema:
    """Read a file that `save_schema` or `raysafe schema --save` wrote.

    Args:
        path: A path or URI.
        filesystem: A pyarrow or fsspec filesystem, if the path does not say which.

    Returns:
        The schema, with large types and the marks of JSON text.

    Raises:
        FileError: The file is missing or cannot be read.
        OptionError: The file is not a saved schema, or has a later version.

    Examples:
        >>> raysafe.save_schema(pa.schema([("text", pa.string())]), "schema.json")
        >>> raysafe.load_schema("schema.json").types
        [DataType(large_string)]
    """
    store, (plain,), _ = resolve([path], filesystem)
    return normalize(schema_from_bytes(store.read_whole(plain), File(plain, 0, None).name))


def declared_schema(schema: Any) -> pa.Schema | None:
    """What `schema=` stands for."""
    if isinstance(schema, str | os.PathLike):
        schema = load_schema(schema)
    if schema is not None and (not isinstance(schema, pa.Schema) or not len(schema)):
        raise OptionError(
            "schema must be a pyarrow.Schema with at least one field, or the path of a saved "
            f"schema, not {printable(repr(schema))}."
        )
    return None if schema is None else normalize(schema)

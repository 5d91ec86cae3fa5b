"""Keep what other programs have noted in a schema, when that schema changes."""

import json

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, map_fields, walk_fields
from raysafe.schema.merge import changed_fields

_NOT_OTHERS = (b"raysafe.", b"ARROW:")  # Arrow's own keys describe the old types.
_PANDAS = b"pandas"


def with_others_metadata(schema: pa.Schema, before: pa.Schema) -> pa.Schema:
    """The schema with the notes that `before` had, such as comments and a dataset's features."""
    old = dict(walk_fields(before))

    def carried(path: FieldPath, field: pa.Field) -> pa.Field:
        others = _of_others(old[path].metadata) if path in old else {}
        return field.with_metadata(others | (field.metadata or {})) if others else field

    result, noted = map_fields(schema, carried), _of_others(before.metadata)
    if _PANDAS in noted:
        retyped = {path[0] for path in changed_fields(before, schema)}
        noted[_PANDAS] = _without_dtypes(before.pandas_metadata, retyped)
    return result.with_metadata((schema.metadata or {}) | noted) if noted else result


def _of_others(metadata: dict[bytes, bytes] | None) -> dict[bytes, bytes]:
    return {key: text for key, text in (metadata or {}).items() if not key.startswith(_NOT_OTHERS)}


def _without_dtypes(noted: dict, columns: set[str | None]) -> bytes:
    """pandas would force its old dtype, such as `Int64`, on a column that now holds floats."""
    for column in noted.get("columns", ()):
        if column.get("field_name") in columns:
            column.update(pandas_type="object", numpy_type="object", metadata=None)
    return json.dumps(noted).encode()

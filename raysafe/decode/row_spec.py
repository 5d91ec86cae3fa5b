"""What a read makes of each row, in a form that is cheap to send and to hash."""

from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from raysafe.blocks.fields import FieldPath

ITEM = "item"


@dataclass(frozen=True)
class RowSpec:
    """Hashable, so that a worker compiles it once."""

    packed_schema: bytes
    origin: str  # Of the schema: "scanned", "sampled" or "declared".
    overridden: frozenset[FieldPath] = frozenset()
    on_extra_fields: str = "error"
    partial: frozenset[FieldPath] = (
        frozenset()
    )  # Objects whose other keys are expected; () is the row.
    wraps_rows: bool = False  # No row is an object: each is the value of `item`.
    rescued: frozenset[FieldPath] = frozenset()  # Their misfits are rescued in any case.

    @property
    def schema(self) -> pa.Schema:
        return unpack(self.packed_schema)

    @property
    def rescues(self) -> bool:
        return self.on_extra_fields == "rescue" or bool(self.rescued)

    @property
    def passes_over_keys(self) -> bool:
        return bool(self.partial) or self.on_extra_fields == "ignore"


def pack(schema: pa.Schema) -> bytes:
    return bytes(schema.serialize())


@lru_cache(maxsize=16)
def unpack(packed: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(packed))

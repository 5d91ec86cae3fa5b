"""What a read makes of each row, in a form that is cheap to send and to hash."""

from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from raysafe.blocks.fields import FieldPath
from raysafe.policies import OnExtraFields
from raysafe.schema.origin import Origin

ITEM = "item"


@dataclass(frozen=True)
class RowSpec:
    """Hashable, so that a worker compiles it once."""

    packed_schema: bytes
    origin: Origin
    overridden: frozenset[FieldPath] = frozenset()
    on_extra_fields: OnExtraFields = OnExtraFields.ERROR
    # The objects whose other keys are expected. The empty path is the row.
    partial: frozenset[FieldPath] = frozenset()
    wraps_rows: bool = False  # No row is an object: each is the value of `item`.
    rescued: frozenset[FieldPath] = frozenset()  # Their misfits are rescued in any case.

    @property
    def schema(self) -> pa.Schema:
        return unpack(self.packed_schema)

    @property
    def rescues(self) -> bool:
        return self.on_extra_fields is OnExtraFields.RESCUE or bool(self.rescued)

    @property
    def passes_over_keys(self) -> bool:
        return bool(self.partial) or self.on_extra_fields is OnExtraFields.IGNORE


def pack(schema: pa.Schema) -> bytes:
    return bytes(schema.serialize())


@lru_cache(maxsize=16)
def unpack(packed: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(packed))

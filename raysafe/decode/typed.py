"""A msgspec decoder for each record. It takes JSON text and long rows, which pyarrow does not."""

from functools import lru_cache
from typing import Any

from raysafe.decode import msgspec_types
from raysafe.decode.interface import Taken
from raysafe.decode.nested_fields import root_of
from raysafe.decode.quick_pass import Decode, QuickPass
from raysafe.decode.records import Records
from raysafe.decode.row_spec import RowSpec
from raysafe.decode.scalar_fields import Unfit


@lru_cache(maxsize=8)
def _compiled(spec: RowSpec) -> Decode:
    root = root_of(spec)
    if not spec.wraps_rows:
        return msgspec_types.decoder(root.row_hint)
    decode = msgspec_types.decoder(root.children[0].hint)
    return lambda text: root.row([decode(text)])


class TypedDecoder:
    """Decodes record by record with msgspec, compiled for the schema."""

    frees_the_gil = False

    def __init__(self, spec: RowSpec) -> None:
        self._spec, self._root = spec, root_of(spec)

    def decode(self, records: Records, is_clean: bool) -> Taken | None:
        quick_pass, decode = QuickPass(records), _compiled(self._spec)
        if (self._spec.passes_over_keys or self._root.needs_text) and not is_clean:
            quick_pass.guard()
        rows: list[Any] = []
        declined = list(iter(lambda: quick_pass.run(decode, rows.extend), None))
        try:
            return Taken(self._root.table(self._spec.schema, rows), declined)
        except Unfit:
            return None

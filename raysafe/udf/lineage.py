"""Find the input column that a function has only renamed, copied or filtered.

Python's values do not say that they are JSON text, and numpy's times have no zone. So an output
column takes those from the input column whose values it holds. Some values show little: Python has
only one `True` and one `1`, whoever makes them. Those count only for a column that has left the
output under its own name.
"""

from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from typing import Any

import pyarrow as pa

from raysafe.blocks.json_text import is_json_text


class Resemblance(IntEnum):
    """How much speaks for an input column as the source of some values."""

    NONE = 0
    WEAK = 1
    STRONG = 2


def is_telling(value: Any) -> bool:
    """Whether having this very object shows where it came from."""
    if type(value) is int:
        return not -5 <= value <= 256
    return len(value) > 1 if type(value) is str else not isinstance(value, bool | None)


def likeliest(found: Mapping[str, Resemblance], output_names: Collection[Any]) -> str | None:
    """Choose the input column that an output column came from, among those with its values."""
    gone = [name for name in found if found[name] and name not in output_names]
    strong = [name for name in (*gone, *found) if found[name] is Resemblance.STRONG]
    if strong:
        return strong[0]
    return gone[0] if len(gone) == 1 else None


class RowCopies:
    """Notes, row by row, the new columns whose values are those of a nested or JSON-text column."""

    def __init__(self, fields: Mapping[str, pa.Field], typed: Iterable[str]) -> None:
        """The columns that are `typed` have their types from elsewhere, as from a pin."""
        self._known = {*fields, *typed}
        self._sources = [n for n, f in fields.items() if f.type.num_fields or is_json_text(f)]
        self._found: dict[str, dict[str, Resemblance]] = {}

    def observe(self, row: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        for name in row.keys() - self._known if self._sources else ():
            value = row[name]
            if name not in self._found:
                self._found[name] = dict.fromkeys(self._sources, Resemblance.WEAK)
            if self._found[name] and value is not None:
                least = Resemblance.STRONG if is_telling(value) else Resemblance.WEAK
                self._found[name] = {
                    source: max(likeness, least)
                    for source, likeness in self._found[name].items()
                    if given[source] is value
                }

    def source_of(self, name: str, output_names: Collection[Any]) -> str | None:
        return likeliest(self._found.get(name, {}), output_names)

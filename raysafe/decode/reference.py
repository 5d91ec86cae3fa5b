"""The decoder that takes any record, by Python's `json`. The quick ones must give what it gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa

from raysafe.decode.nested_fields import root_of
from raysafe.decode.records import BadLine, Records
from raysafe.decode.row_spec import ITEM, RowSpec
from raysafe.decode.scalar_fields import Fitting, Misfit
from raysafe.decode.syntax import NotARow, inner_texts
from raysafe.framing.causes import NOT_AN_OBJECT, Cause, Refusal
from raysafe.policies import OnExtraFields
from raysafe.schema.origin import Origin
from raysafe.schema.rescued import Rescued, Trail, rescued_text


class RowMisfit(Exception):
    """A valid record with a value that does not fit the schema."""

    def __init__(self, at: BadLine, misfit: Misfit) -> None:
        self.at, self.misfit = at, misfit


@dataclass
class Judged:
    """Some records' rows. `owners`, `texts` and `rescued` have an entry for each row."""

    table: pa.Table = None
    owners: list[int] = field(default_factory=list)  # The index of its record.
    texts: list[str] = field(default_factory=list)
    rescued: list[bytes] = field(default_factory=list)
    bad: list[tuple[BadLine, bytes]] = field(default_factory=list)
    repairs: int = 0


class ReferenceDecoder:
    """Decodes with Python's `json`. It defines each record's rows, and which records are bad."""

    def __init__(self, spec: RowSpec) -> None:
        self._spec, self._root = spec, root_of(spec)
        is_item_alone = spec.schema.names == [ITEM] and not spec.partial
        self._takes_any_value = spec.origin is Origin.DECLARED and is_item_alone

    def decode(self, records: Records, indices: Iterable[int]) -> Judged:
        spec, judged, rows = self._spec, Judged(), []
        fitting = Fitting(spec.on_extra_fields is OnExtraFields.RESCUE, spec.rescued)
        keeps_floats = spec.origin is Origin.DECLARED or bool(spec.overridden)
        for index in indices:
            try:
                values, texts, repairs = records.parse(index, keeps_floats)
                for value, text in zip(values, texts, strict=True):
                    row, row_text = self._as_object(value, text)
                    rows.append(self._root.conform(row, row_text, (), fitting))
                    judged.owners.append(index)
                    judged.texts.append(text)
                    judged.rescued.append(_rescued(fitting, row_text) if fitting.rescued else b"")
                judged.repairs += repairs
            except NotARow as error:
                judged.bad.append((records.bad(index, error.refusal), records.split.texts[index]))
            except Misfit as misfit:
                raise RowMisfit(records.bad(index, Refusal(Cause.MISFIT, "")), misfit) from None
        judged.table = self._root.table(spec.schema, rows) if rows else None
        return judged

    def _as_object(self, value: Any, text: str) -> tuple[dict[str, Any], str]:
        if type(value) is dict and not self._spec.wraps_rows:
            return value, text
        if self._spec.wraps_rows or self._takes_any_value:
            return {ITEM: value}, f'{{"{ITEM}":{text}}}'
        raise NotARow(NOT_AN_OBJECT)


def _rescued(fitting: Fitting, text: str) -> bytes:
    """Takes the row's misfits out of `fitting`. Each keeps the very text that it has in the row."""

    @cache
    def texts_inside(trail: Trail) -> Any:
        return inner_texts(text_at(trail))

    def text_at(trail: Trail) -> str:
        return str(texts_inside(trail[:-1])[trail[-1]]) if trail else text

    trails = [misfit.trail for misfit in fitting.rescued]
    fitting.rescued.clear()
    return rescued_text(Rescued(trail, text_at(trail).encode()) for trail in trails)

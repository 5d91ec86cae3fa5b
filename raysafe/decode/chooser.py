"""From one window to one table. This is the one place where a decoder is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raysafe.blocks.json_text import json_text_field
from raysafe.blocks.layout import make_table, text_array
from raysafe.decode import nonfinite
from raysafe.decode.arrow import ArrowDecoder
from raysafe.decode.interface import QuickDecoder, Taken
from raysafe.decode.records import Records
from raysafe.decode.reference import Judged, ReferenceDecoder
from raysafe.decode.row_spec import RowSpec
from raysafe.decode.sparse import SparseDecoder
from raysafe.decode.typed import TypedDecoder
from raysafe.framing.cutting import FILLER
from raysafe.schema.rescued import RESCUED

QUICK_DECODERS = (SparseDecoder, ArrowDecoder, TypedDecoder)  # They are tried in this order.


@dataclass
class Decoded:
    """A window's rows, and the way from each of them back to its record."""

    table: pa.Table
    records: Records
    judged: Judged  # The share of the reference decoder, which finds all bad lines.
    declined: Sequence[int]

    def owners(self) -> np.ndarray:
        """Each row's record."""
        return np.sort(self.unsorted_owners())

    def unsorted_owners(self) -> np.ndarray:
        taken = np.delete(np.arange(len(self.records)), np.array(self.declined, int))
        return np.append(taken, np.array(self.judged.owners, int))

    def texts(self) -> pa.Array:
        """Each row's own bytes."""
        texts = [text.strip(FILLER) for text in self.records.split.texts]
        if self.declined:
            texts = self.by_row(texts, [text.encode() for text in self.judged.texts])
        has_returns = b"\r" in self.records.window.data
        return text_array([text.replace(b"\r", b" ") for text in texts] if has_returns else texts)

    def by_row(self, of_records: Sequence[bytes], of_judged: Sequence[bytes]) -> list[bytes]:
        judged, declined = iter(of_judged), set(self.declined)
        return [next(judged) if at in declined else of_records[at] for at in self.owners().tolist()]


class Chooser:
    """Gives each window to the first decoder that takes it, and joins in what that declines.

    `counts_records`: each row must be traced to its record.
    """

    def __init__(self, spec: RowSpec, counts_records: bool) -> None:
        self._spec, self._counts_records = spec, counts_records
        self._quick: list[QuickDecoder] = [decoder(spec) for decoder in QUICK_DECODERS]
        self._reference = ReferenceDecoder(spec)
        self.frees_the_gil = any(decoder.frees_the_gil for decoder in self._quick)

    def decode(self, records: Records, is_clean: bool) -> Decoded:
        """`is_clean`: a scan has found that no record is bad or needs a repair."""
        for_quick = nonfinite.with_stand_ins(records)
        for decoder in self._quick:
            taken = decoder.decode(for_quick, is_clean)
            if taken is not None and self._is_traceable(taken, records):
                if for_quick is not records:
                    taken = Taken(nonfinite.restored(taken.table), taken.declined)
                try:
                    return self._completed(taken, records)
                except pa.ArrowInvalid:  # The two parts of a dictionary field are too full to join.
                    break
        nothing = make_table(self._spec.schema, [[] for _ in self._spec.schema], 0)
        return self._completed(Taken(nothing, range(len(records))), records)

    def _is_traceable(self, taken: Taken, records: Records) -> bool:
        """pyarrow reads two objects on a line without saying so."""
        if not (self._counts_records or taken.declined):
            return True
        return bool(taken.table.num_rows + len(taken.declined) == len(records))

    def _completed(self, taken: Taken, records: Records) -> Decoded:
        judged = self._reference.decode(records, taken.declined)
        decoded, table = Decoded(taken.table, records, judged, taken.declined), taken.table
        if judged.owners and table.num_rows and table.num_columns:
            order = decoded.unsorted_owners().argsort(kind="stable")
            table = pa.concat_tables([table, judged.table]).take(order)
        elif judged.owners:
            rows = table.num_rows + len(judged.owners)
            table = judged.table if table.num_columns else make_table(table.schema, [], rows)
        if self._spec.rescues:
            texts = pa.nulls(table.num_rows, pa.large_string())
            if any(judged.rescued):
                texts = text_array(decoded.by_row([b""] * len(records), judged.rescued))
            table = table.append_column(json_text_field(RESCUED), texts)
        decoded.table = table
        return decoded

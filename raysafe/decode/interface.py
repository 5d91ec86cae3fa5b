"""What each quick decoder is given, and what it gives."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from raysafe.decode.records import Records


class Taken(NamedTuple):
    """The rows of all records but those `declined`, which are left to the reference decoder."""

    table: pa.Table
    declined: Sequence[int] = ()


class QuickDecoder(Protocol):
    """A quicker way to the reference decoder's rows, which may decline what it is unsure of."""

    @property
    def frees_the_gil(self) -> bool:
        """Whether threads would make it quicker, for its schema."""

    def decode(self, records: Records, is_clean: bool) -> Taken | None:
        """The very rows that the reference decoder would give. None declines the whole window.

        `is_clean`: a scan has found that no record is bad or needs a repair.
        """

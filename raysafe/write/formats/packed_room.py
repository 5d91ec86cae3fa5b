"""Keep a file near its cap, in a format whose rows have no size until they are packed."""

import contextlib
from collections.abc import Callable
from typing import IO

import pyarrow as pa

from raysafe.write.formats.format import Writer

_AIM, _MOST = 1.1, 1.2  # Times the cap.


class PackedRoom:
    """A file ends with the group of rows that brings it to its cap, and passes that only a little.

    Earlier rows do not tell how well later ones pack, and a writer cannot take a group back. So
    each group is first packed on trial, into a file that only counts its bytes.
    """

    def __init__(self, cap: int, open_writer: Callable[[IO[bytes], pa.Schema], Writer]) -> None:
        self._cap, self._open_writer = cap, open_writer
        self._used = 0  # The size that the file would have if it ended now.
        self._empty_size = 0  # That of a file without rows.

    def admit(self, table: pa.Table) -> int:
        """The first row of a file is admitted, however large it is."""
        if self._used >= self._cap:
            return 0
        is_first = not self._used
        if is_first:
            self._used = self._empty_size = self._size_of_file(table.schema, None)
        wanted = self._cap * _AIM - self._used
        fitting, too_many, added = 0, table.num_rows + 1, 0
        rows = int(table.num_rows * wanted / max(table.nbytes, 1))
        while fitting + 1 < too_many:
            rows = min(max(rows, fitting + 1), too_many - 1)
            size = self._size_of_file(table.schema, table.slice(0, rows)) - self._empty_size
            if self._used + size > self._cap * _MOST and not (is_first and rows == 1):
                too_many = rows
            else:
                fitting, added = rows, size
                if self._used + size >= self._cap:
                    break
            if too_many > table.num_rows:
                rows = int(rows * wanted / max(size, 1))
            else:
                rows = (fitting + too_many) // 2
        self._used += added
        return fitting

    def _size_of_file(self, schema: pa.Schema, table: pa.Table | None) -> int:
        counter = pa.MockOutputStream()
        with contextlib.closing(self._open_writer(counter, schema)) as writer:
            if table is not None:
                writer.write(table)
        return int(counter.size())

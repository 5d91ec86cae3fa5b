"""What the rest of a write needs to know of a file format."""

from collections.abc import Iterator
from typing import IO, NamedTuple, Protocol

import pyarrow as pa

from raysafe.stores.store import Store
from raysafe.write.files import DataFile


class FirstRows(NamedTuple):
    """How many rows at the start of a table fit somewhere, and how many bytes they take."""

    rows: int
    size: int


class Writer(Protocol):
    """One open file."""

    @property
    def statistics(self) -> str | None:
        """The bounds and null counts of what was written, if the destination keeps them."""

    def write(self, table: pa.Table) -> None: ...

    def close(self) -> None: ...


class Format(Protocol):
    """A format states what it can do, so that no caller asks for its name."""

    @property
    def title(self) -> str:
        """Its name in messages."""

    @property
    def suffix(self) -> str: ...

    @property
    def has_schema(self) -> bool:
        """Whether its files have typed columns, on which all files of an output must agree."""

    def owns(self, name: str) -> bool:
        """Whether a file has this format's own suffix, and so is a data file of an output."""

    def resembles(self, name: str) -> bool:
        """Whether readers take a file of this name for one of this format, as with config.json."""

    def under(self, schema: pa.Schema | None) -> "Format":
        """The format that writes all tables under this schema. None: each under its own."""

    def packed_like(self, codec: str | None) -> "Format":
        """The format of the file that mirrors an input with this codec."""

    def in_place_of(self, store: Store, file: DataFile) -> "Format":
        """The format that rewrites this file, and keeps what other programs have noted in it."""

    def prepare(self, table: pa.Table) -> Iterator[pa.Table]:
        """The table's rows in bounded parts, as the writer takes them."""

    def room_for_group(self, cap: int, stored_bytes: int, prepared_bytes: int) -> int:
        """How many prepared bytes the next group of rows may have, in a file with a cap.

        The file has `stored_bytes` so far, which were made of `prepared_bytes`.
        """

    def first_rows(self, table: pa.Table, room: int) -> FirstRows:
        """The rows at the start of a prepared table that fit in so many bytes."""

    def open(self, file: IO[bytes], schema: pa.Schema) -> Writer: ...

    def read(self, store: Store, file: DataFile) -> Iterator[pa.Table]:
        """A file that `convert` wrote, as tables that `prepare` takes."""

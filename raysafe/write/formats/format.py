"""What the rest of a write needs to know of a file format."""

from collections.abc import Iterator
from typing import IO, Protocol

import pyarrow as pa

from raysafe.stores.store import Store
from raysafe.write.files import DataFile


class Room(Protocol):
    """What `max_bytes_per_file` still allows in one file."""

    def admit(self, table: pa.Table) -> int:
        """How many rows at the start of a prepared table fit. They then count as written."""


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

    def room(self, cap: int) -> Room:
        """The room in a new file with this `max_bytes_per_file`."""

    def open(self, file: IO[bytes], schema: pa.Schema) -> Writer: ...

    def read(self, store: Store, file: DataFile) -> Iterator[pa.Table]:
        """A file that `convert` wrote, as tables that `prepare` takes."""

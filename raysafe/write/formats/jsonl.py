"""Tables as JSON lines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysafe.advice import cure
from raysafe.blocks.absence import marked_fields
from raysafe.blocks.layout import offsets_of, raw_offsets, text_array
from raysafe.blocks.split import split_block
from raysafe.blocks.to_json import json_lines, one_line
from raysafe.blocks.types import is_extension, is_text
from raysafe.blocks.values import EVERY_FIELD
from raysafe.errors import OptionError, SchemaError
from raysafe.messages import listed, printable
from raysafe.options import JSON_EXTENSIONS
from raysafe.stores.files import File, vanished
from raysafe.stores.store import Store
from raysafe.stores.stored_bytes import open_stored
from raysafe.unpack.codecs import SUFFIXES, WRITABLE, Unpacked, compressing, strip_codec_suffix
from raysafe.unpack.streams import buffered
from raysafe.write.files import DataFile

_ENCODED_BYTES = 4 << 20  # Python's objects take many times the room of Arrow's buffers.


@dataclass(frozen=True)
class JsonLines:
    """The JSONL format."""

    codec: str | None = None
    column: str | None = None  # If this column is named, its texts are the lines.
    omits_nulls: bool = False  # Else only those are left out that stand for absent keys.
    follows_input: bool = False  # The user has named no codec.

    title = "JSONL"
    has_schema = False

    @property
    def suffix(self) -> str:
        return ".jsonl" + (SUFFIXES[self.codec][0] if self.codec else "")

    def owns(self, name: str) -> bool:
        return strip_codec_suffix(name).endswith(".jsonl")

    def resembles(self, name: str) -> bool:
        return strip_codec_suffix(name.lower()).rpartition(".")[2] in JSON_EXTENSIONS

    def under(self, schema: pa.Schema | None) -> "JsonLines":
        return self

    def packed_like(self, codec: str | None) -> "JsonLines":
        """A mirror keeps the codec of each input, unless the user has named one."""
        if not self.follows_input:
            return self
        if codec not in (None, *WRITABLE):
            raise OptionError(
                f"Some input is compressed with {codec}, which raysafe does not write. Name "
                f"another codec, as in {cure(compression='gzip')}."
            )
        return replace(self, codec=codec)

    def in_place_of(self, store: Store, file: DataFile) -> "JsonLines":
        return self

    def prepare(self, table: pa.Table) -> Iterator[pa.Table]:
        """Encode the rows as one column of lines, so that tables of any schema share a file."""
        if not table.num_rows:
            yield _lines_table(b"")
            return
        omitted = EVERY_FIELD if self.omits_nulls else set(marked_fields(table.schema))
        for part in split_block(table, _ENCODED_BYTES):
            if self.column is None:
                yield _lines_table(json_lines(part, part.schema, omitted))
            else:
                yield _lines_table(b"\n".join([*self._texts(part, self.column), b""]))

    def _texts(self, table: pa.Table, name: str) -> Iterator[bytes]:
        if name not in table.column_names:
            known = listed(table.column_names)
            raise OptionError(f"column names '{printable(name)}', not one of {known}.")
        for chunk in table[name].chunks:
            texts = chunk.storage if is_extension(chunk.type) else chunk
            if not is_text(texts.type) or texts.null_count:
                held = "a null" if texts.null_count else printable(str(texts.type))
                raise SchemaError(
                    f"Column '{printable(name)}' holds {held}, not the text of a line."
                )
            yield from (
                one_line(text, (name,)) for text in texts.cast(pa.large_binary()).to_pylist()
            )

    def room(self, cap: int) -> "_TextRoom":
        return _TextRoom(cap)

    def open(self, file: IO[bytes], schema: pa.Schema) -> "_LineWriter":
        return _LineWriter(file, self.codec)

    def read(self, store: Store, file: DataFile) -> Iterator[pa.Table]:
        found = store.find(file.path)
        if not isinstance(found, File):
            raise vanished(File(file.path, 0, None))
        with buffered(open_stored(store, found, 0, found.size)) as stored:
            stream = Unpacked(stored, self.codec, found.name).stream if self.codec else stored
            while lines := stream.readlines(_ENCODED_BYTES):
                texts = text_array([line.removesuffix(b"\n") for line in lines])
                yield pa.Table.from_arrays([texts], [self.column])


def _lines_table(data: bytes) -> pa.Table:
    """Each line, with its line end, is a row. Nothing is copied."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    buffers = [None, pa.py_buffer(np.append(0, ends).astype(np.int64)), pa.py_buffer(data)]
    lines = pa.Array.from_buffers(pa.large_binary(), len(ends), buffers)
    return pa.Table.from_arrays([lines], ["lines"])


class _TextRoom:
    """The cap is a hard limit on the unpacked text."""

    def __init__(self, cap: int) -> None:
        self._left = cap

    def admit(self, table: pa.Table) -> int:
        lines = table["lines"].slice(0, self._left)  # Each takes a byte at least.
        ends = offsets_of(pc.binary_length(lines).to_numpy())
        rows = int(ends.searchsorted(self._left, "right")) - 1
        self._left -= int(ends[rows])
        return rows


class _LineWriter:
    """Writes the texts of a column as lines, packed or not."""

    statistics = None

    def __init__(self, file: IO[bytes], codec: str | None) -> None:
        self._stream = compressing(file, codec) if codec else file

    def write(self, table: pa.Table) -> None:
        for chunk in table["lines"].chunks:
            offsets = raw_offsets(chunk)
            self._stream.write(chunk.buffers()[2][int(offsets[0]) : int(offsets[-1])])

    def close(self) -> None:
        self._stream.close()

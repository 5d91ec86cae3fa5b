"""Compression codecs and text encodings, streamed. Data that is cut or corrupt is `Damage`."""

import bz2
import codecs
import io
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import filetype
import pyarrow as pa
from filetype.types import archive
from isal import igzip_lib

from raysafe.advice import argument
from raysafe.errors import Damage, RaySafeError
from raysafe.messages import printable
from raysafe.stores.files import Restart
from raysafe.unpack.restarts import STEP_BYTES, GzipMember, Unpacker
from raysafe.unpack.streams import BUFFER_BYTES, chunks_of, stream_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = {
    "gzip": (".gz", ".gzip"),
    "zstd": (".zst", ".zstd"),
    "bz2": (".bz2",),
    "xz": (".xz",),
    "lz4": (".lz4",),
    "brotli": (".br", ".brotli"),
    "snappy": (".snappy",),
    "deflate": (".deflate",),
    "lzma": (".lzma",),
}
WRITABLE = ("gzip", "zstd", "bz2", "xz", "lz4", "brotli")
_BY_SUFFIX = {suffix[1:]: codec for codec, suffixes in SUFFIXES.items() for suffix in suffixes}
_SIGNED = (archive.Gz(), archive.Zstd(), archive.Bz2(), archive.Xz(), archive.Lz4())
_BINARY = re.compile("[\0-\x08\x0e-\x1d\x1f]")
_FRAMED_SNAPPY = b"\xff\x06\x00\x00sNaPpY"
_MAX_BLOCK_BYTES = 256 << 20  # Hadoop writes 256 KiB unless it is told otherwise.


def codec_by_name(name: str) -> str | None:
    return _BY_SUFFIX.get(name.rpartition(".")[2].lower())


def strip_codec_suffix(name: str) -> str:
    return name.rpartition(".")[0] if codec_by_name(name) else name


def codec_of(head: bytes, name: str, encoding: str = "utf-8") -> str | None:
    """The first bytes decide. The suffix does for what has no signature and is not text."""
    if head[:1] not in (b"", b"{") and (signed := filetype.match(head, _SIGNED)):
        return _BY_SUFFIX[signed.extension]
    named = codec_by_name(name)
    if named is None or not head:
        return None
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head[:64])
    except UnicodeError:
        return named
    is_too_short_to_tell = len(head) < 16 and text.strip("\ufeff \r\n")[:1] not in ("", "{", "[")
    return named if _BINARY.search(text) or is_too_short_to_tell else None


class Unpacked:
    """The text of compressed data, as `stream`. `restarts` grows as it is read."""

    def __init__(
        self,
        source: io.BufferedReader,
        codec: str,
        name: str,
        start: Restart | None = None,
        spacing: int | None = None,
        is_growing: bool = False,
    ) -> None:
        self._codec, self._name, self._is_growing = codec, name, is_growing
        self._unpacker = Unpacker(_MEMBERS.get(codec, object), codec, start or Restart(), spacing)
        self.restarts = self._unpacker.restarts
        self.stream = stream_of(self._chunks(source))

    def _chunks(self, source: io.BufferedReader) -> Iterator[bytes]:
        unpacker, codec = self._unpacker, self._codec
        try:
            if codec in _MEMBERS:
                yield from unpacker.chunks(chunks_of(source, STEP_BYTES))
            elif source.peek(1):
                for chunk in _STREAMS[codec](source):
                    unpacker.text += len(chunk)
                    yield chunk
        except Damage as outer:  # Of the packing around this one, whose offsets count other bytes.
            raise self._damage(outer.template, outer.problem, outer.is_cut) from None
        except (RaySafeError, MemoryError):
            raise
        except Exception as error:  # Each codec library has error types of its own.
            # Arrow's codecs have no error class for a cut.
            is_cut = isinstance(error, EOFError) or "Truncated" in str(error)
            if is_cut and self._is_growing:
                return
            problem = f"the {codec} data is cut short or corrupt ({printable(str(error))})"
            raise self._damage(f"{printable(self._name)}: {problem}", problem, is_cut) from None

    def _damage(self, message: str, problem: str, is_cut: bool) -> Damage:
        """Corrupt data unpacks to garbage for a while before anything notices."""
        text, verified = self._unpacker.text, self._unpacker.verified
        return Damage(message, text if is_cut else verified, is_cut, verified, problem)


def transcoded(source: Any, encoding: str, name: str) -> io.BufferedReader:
    """The text as UTF-8."""

    def chunks() -> Iterator[bytes]:
        decoder, handed, is_at_end = codecs.getincrementaldecoder(encoding)(), 0, False
        try:
            for data in iter(partial(source.read1, BUFFER_BYTES), b""):
                handed += len(text := decoder.decode(data).encode())
                yield text
            is_at_end = True
            yield decoder.decode(b"", final=True).encode()
        except Damage as damage:  # Its offset counts other bytes.
            raise Damage(
                damage.template, handed if damage.is_cut else 0, damage.is_cut, 0
            ) from None
        except UnicodeError as error:
            raise Damage(
                f"{printable(name)} is not {encoding} text ({printable(str(error))}). "
                f"Pass its real encoding as {argument('encoding')}",
                handed,
                is_cut=is_at_end,
            ) from None

    return stream_of(chunks())


def compressing(sink: Any, codec: str) -> Any:
    if codec == "xz":
        return lzma.LZMAFile(sink, "wb")
    return pa.CompressedOutputStream(sink, codec)


def _snappy(source: io.BufferedReader) -> Iterator[bytes]:
    import snappy

    if not _FRAMED_SNAPPY.startswith(source.peek(10)[:10]):
        yield from _hadoop_blocks(source, lambda data, _: snappy.uncompress(data))
        return
    stream = snappy.StreamDecompressor()
    yield from map(stream.decompress, chunks_of(source))
    if (stream.remains or b"").removeprefix(_FRAMED_SNAPPY):
        raise EOFError("the last frame is incomplete")


def _lz4(source: io.BufferedReader) -> Iterator[bytes]:
    import cramjam

    def unpack(data: bytes, most: int) -> bytes:
        out = bytearray(most)
        size = cramjam.lz4.decompress_block_into(most.to_bytes(4, "little") + data, out)
        return bytes(out[:size])

    if source.peek(4)[1:4] in (b"\x22\x4d\x18", b"\x2a\x4d\x18"):  # A frame, or one to skip.
        return _by_arrow("lz4", source)
    return _hadoop_blocks(source, unpack)


def _hadoop_blocks(source: Any, unpack: Callable[[bytes, int], bytes]) -> Iterator[bytes]:
    """Each block has its text's length, then one or more packed chunks, each after its length."""

    def exactly(size: int) -> bytes:
        if len(data := source.read(size)) < size:
            raise EOFError("the last block is incomplete")
        return bytes(data)

    def length() -> int:
        if (size := int.from_bytes(exactly(4), "big")) > _MAX_BLOCK_BYTES:
            raise ValueError(f"a block claims {size:,} bytes")
        return size

    while source.peek(1):
        left = length()
        while left:
            text = unpack(exactly(length()), left)
            if not 0 < len(text) <= left:
                raise ValueError("a block has another length than it claims")
            left -= len(text)
            yield text


def _by_arrow(codec: str, source: Any) -> Iterator[bytes]:
    return chunks_of(pa.CompressedInputStream(source, codec), BUFFER_BYTES)


# Each gives a decompressor for one member. The libraries' file classes would take a corrupt second
# member for trailing garbage, and end in silence.
_MEMBERS: dict[str, Callable[[], Any]] = {
    "gzip": GzipMember,
    "deflate": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_ZLIB),
    "zstd": partial(
        zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: 31}
    ),
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "lzma": lzma.LZMADecompressor,
}
_STREAMS: dict[str, Callable[[Any], Iterator[bytes]]] = {
    "snappy": _snappy,
    "lz4": _lz4,
    "brotli": partial(_by_arrow, "brotli"),
}

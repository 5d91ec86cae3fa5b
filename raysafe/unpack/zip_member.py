"""Unpack one member of a zip without the zip's directory, which each task would read anew."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator

from raysafe.stores.files import ZipEntry
from raysafe.unpack.streams import chunks_of, limited

_HEADER = struct.Struct("<4s22xHH")  # The signature, and the lengths of the name and the extras.
_ENCRYPTED, _DEFLATE64 = 0x1, 9
_DEFLATE64_STEP_BYTES = 4096  # Its library gives all the text of a step at once.


def zip_member(
    archive: io.BufferedReader, offset: int, entry: ZipEntry, size: int
) -> Iterator[bytes]:
    if entry.flags & _ENCRYPTED:
        raise zipfile.BadZipFile("it is encrypted")
    archive.seek(offset)
    signature, name_bytes, extra_bytes = _HEADER.unpack(archive.read(_HEADER.size))
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile("its header is not where the directory says")
    archive.seek(name_bytes + extra_bytes, io.SEEK_CUR)
    if entry.method == _DEFLATE64:
        yield from _deflate64(limited(archive, entry.stored_bytes), entry.crc)
        return
    info = zipfile.ZipInfo()
    info.compress_type, info.compress_size = entry.method, entry.stored_bytes
    info.file_size, info.CRC = size, entry.crc
    yield from chunks_of(zipfile.ZipExtFile(archive, "r", info))


def _deflate64(stored: io.BufferedReader, expected_crc: int) -> Iterator[bytes]:
    """What Windows writes for large files, and `zipfile` lacks."""
    import inflate64

    inflater, crc = inflate64.Inflater(), 0
    for data in chunks_of(stored, _DEFLATE64_STEP_BYTES):
        text = inflater.inflate(data)
        crc = zlib.crc32(text, crc)
        yield text
    if crc != expected_crc:
        raise zipfile.BadZipFile("its checksum is wrong")

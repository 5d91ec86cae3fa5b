"""Codecs, containers and the ways in which people save the same rows."""

import bz2
import gzip
import json
import lzma
import random
import struct
import zlib

import pyarrow as pa
import pytest
import snappy

from raysafe import DataError, SafeJSONDatasource
from raysafe.framing import structure
from raysafe.unpack.codecs import zstd
from tests.support.reading import assert_rows, jsonl, put, read

ROWS = [{"id": i, "text": f"é 数 {i} ]}},\n\u2028", "m": {"l": [{"k": i}]}} for i in range(200)]
DATA = jsonl(ROWS, ensure_ascii=False)
CODECS = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "br": lambda data: pa.compress(data, "brotli", asbytes=True),
    "snappy": lambda data: snappy.StreamCompressor().compress(data),
}


@pytest.mark.parametrize("suffix", CODECS)
def test_codec_with_several_members(tmp_path, suffix):
    parts = [DATA] if suffix == "br" else [DATA[:1001], DATA[1001:]]
    put(tmp_path, b"".join(map(CODECS[suffix], parts)), f"a.JSONL.{suffix.upper()}")
    assert read(tmp_path) == ROWS


@pytest.mark.parametrize("suffix", CODECS)
def test_a_cut_archive_is_never_a_short_read(tmp_path, suffix):
    packed = CODECS[suffix](DATA)
    for length in (1, 3, len(packed) // 2, len(packed) - 5, len(packed) - 1):
        with pytest.raises(DataError, match=rf"a\.jsonl\.{suffix}.*cut short or corrupt"):
            read(put(tmp_path, packed[:length], f"a.jsonl.{suffix}"), on_bad_lines="skip")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "snappy"])
def test_a_corrupt_second_member_is_an_error(tmp_path, suffix):
    packed = CODECS[suffix](DATA)
    for at in (0, len(packed) // 2):
        damaged = packed + packed[:at] + b"\x01\x02\x03" + packed[at + 3 :]
        with pytest.raises(DataError, match="cut short or corrupt"):
            read(put(tmp_path, damaged, f"a.jsonl.{suffix}"), on_bad_lines="skip")


def test_zstd_with_a_2_gib_window(tmp_path):
    stream = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    packed = stream.compress(DATA) + stream.flush()
    assert read(put(tmp_path, packed, "a.jsonl.zst")) == ROWS


def test_the_codec_can_be_named(tmp_path):
    path = put(tmp_path, CODECS["br"](DATA))
    assert read(path, arrow_open_stream_args={"compression": "brotli"}) == ROWS
    with pytest.raises(DataError, match="compressed"):
        read(path)


SAVED_AS = {
    "BOM": b"\xef\xbb\xbf" + DATA,
    "BOMs joined by cat": b"".join(b"\xef\xbb\xbf" + x for x in DATA.splitlines(keepends=True)),
    "CRLF": DATA.replace(b"\n", b"\r\n"),
    "CR": DATA.replace(b"\n", b"\r"),
    "blank lines": b"\n \n" + DATA.replace(b"\n", b"\n\t\n"),
    "no last newline": DATA[:-1],
    "padded": b" " + DATA.replace(b"\n", b" \n "),
    "two on a line": DATA.replace(b"\n", b"", 1),
    "all on a line": DATA.replace(b"\n", b""),
    "array": json.dumps(ROWS).encode(),
    "array with BOM": b"\xef\xbb\xbf" + json.dumps(ROWS).encode() + b"\r\n",
    "array of lines": b"[\n" + b",\n".join(DATA.splitlines()) + b"\n]",
    "indented array": json.dumps(ROWS, indent=2, ensure_ascii=False).encode(),
    "indented objects": jsonl(ROWS, indent=2),
    "indented by tabs": jsonl(ROWS, indent="\t").replace(b"\n", b"\r\n"),
    "indented by nothing": jsonl(ROWS, indent=0),
}


@pytest.mark.parametrize("on_bad_lines", ["error", "skip"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_forms_give_the_same_rows(tmp_path, form, on_bad_lines):
    path = put(tmp_path, SAVED_AS[form])
    source = SafeJSONDatasource(path, on_bad_lines=on_bad_lines, max_block_bytes=4000)
    assert source.report.rows == len(ROWS)
    assert read(path, 3, on_bad_lines=on_bad_lines) == ROWS
    assert read(path, 3, schema=source.schema, max_block_bytes=4000) == ROWS
    assert read(put(tmp_path, gzip.compress(SAVED_AS[form]), "a.json.gz"), infer="sample") == ROWS


def test_an_array_is_streamed_across_any_read_size(tmp_path, monkeypatch):
    rng = random.Random(0)
    items = [rng.choice([10**20, -1.5e-7, True, None, 'é"\\', float("nan")]) for _ in range(300)]
    path = put(tmp_path, json.dumps(items).encode())
    for size in (1, 7, 50):
        monkeypatch.setattr(structure, "SEARCH_BYTES", size)
        assert_rows(
            read(path, scan_cache=False, on_mixed_types="json"), [{"item": item} for item in items]
        )


def test_one_line_with_an_array_is_a_row_only_with_lines(tmp_path):
    path = put(tmp_path, b"[1, 2]\n")
    assert read(path) == [{"item": 1}, {"item": 2}]
    assert read(path, lines=True) == [{"item": [1, 2]}]


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(ROWS).encode()[:-40],
        json.dumps(ROWS, indent=2).encode()[:-40],
        json.dumps(ROWS, indent=2).encode().replace(b'"id": 0', b'"id": oops'),
        jsonl(ROWS, indent=2).replace(b'"id": 0', b'"id": oops'),
        b"Export of 3 May\n" + jsonl(ROWS, indent=2),
    ],
    ids=range(5),
)
def test_a_broken_indented_file_is_never_skipped_line_by_line(tmp_path, data):
    with pytest.raises(DataError, match=r"a\.jsonl, line \d+.*indented"):
        read(put(tmp_path, data), on_bad_lines="skip")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "gb18030"])
def test_other_encodings_need_the_option(tmp_path, encoding):
    path = put(tmp_path, DATA.decode().encode(encoding))
    assert read(path, encoding=encoding) == ROWS
    with pytest.raises(DataError, match="encoding="):
        read(path)


def hadoop(codec):
    """A block may hold several chunks."""

    def block(data):
        chunks = (pa.compress(half, codec, asbytes=True) for half in (data[:99], data[99:]) if half)
        return struct.pack(">I", len(data)) + b"".join(
            struct.pack(">I", len(c)) + c for c in chunks
        )

    return lambda data: b"".join(block(data[at : at + 5000]) for at in range(0, len(data), 5000))


UNSIGNED = {
    "snappy": hadoop("snappy"),
    "lz4": hadoop("lz4_raw"),
    "deflate": zlib.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
}


@pytest.mark.parametrize("suffix", UNSIGNED)
def test_what_spark_and_hadoop_write(tmp_path, suffix):
    put(tmp_path, UNSIGNED[suffix](DATA), f"part-0.json.{suffix}")
    assert read(tmp_path) == ROWS
    put(tmp_path, UNSIGNED[suffix](DATA)[:-9], f"part-0.json.{suffix}")
    with pytest.raises(DataError, match="cut short or corrupt"):
        read(tmp_path, on_bad_lines="skip")


@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2", "xz", "lz4"])
def test_the_first_bytes_decide(tmp_path, suffix):
    packed = b"".join(map(CODECS[suffix], [DATA, b"", DATA]))
    schema = SafeJSONDatasource(put(tmp_path, DATA)).schema
    for name, data in (
        ("a.jsonl", packed),
        ("a.jsonl.br", packed),
        (f"a.jsonl.{suffix}", DATA * 2),
    ):
        path = put(tmp_path, data, name)
        assert read(path, 3) == read(path, 3, schema=schema, max_block_bytes=2048) == ROWS * 2


def test_a_compressed_file_of_no_bytes_is_empty(tmp_path, caplog):
    for suffix in CODECS:
        put(tmp_path, b"", f"a.jsonl.{suffix}")
    assert read(put(tmp_path, DATA).parent) == ROWS
    assert "7 files of 0 bytes" in caplog.text

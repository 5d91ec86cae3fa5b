"""Small inputs whose cost must follow their size. The work is counted, not timed."""

import gzip
import random
from unittest import mock

import pytest

from raysafe import DataError, SafeJSONDatasource, options
from raysafe.decode import chooser, records
from raysafe.decode.arrow import ArrowDecoder
from raysafe.decode.sparse import SparseDecoder
from raysafe.decode.typed import TypedDecoder
from raysafe.framing import forms
from tests.support.reading import assert_rows, blocks_of, bytes_read, put, read, rows_of


@pytest.mark.parametrize("blank", [b"\r\n", b" \t\n", b"\n"], ids=repr)
def test_blank_lines_are_not_walked_one_by_one(tmp_path, blank):
    path = put(tmp_path, (b'{"a": 1}\r\n' + blank * 100_000) * 2 + b'{"a": 2}')
    with (
        mock.patch.object(forms, "_INDENT", wraps=forms._INDENT) as indent,
        mock.patch.object(records, "_first_byte", wraps=records._first_byte) as first_byte,
    ):
        rows = read(path, include_line_numbers=True)
    assert [row["_line"] for row in rows] == [1, 100_002, 200_003]
    assert indent.sub.call_count + first_byte.call_count < 100


def noise(size):
    return random.Random(0).randbytes(size // 2).hex().encode()


@pytest.mark.parametrize("before", [b"", b'{"a": "x"}\n', b'{"a": "x"}\n' * 5], ids=len)
@pytest.mark.parametrize("start", [b'{"b": 1, "a": "', b'["', b"plain "])
def test_an_endless_line_is_refused_before_its_end(tmp_path, monkeypatch, before, start):
    monkeypatch.setattr(options, "_ALWAYS_HELD_BYTES", 0)
    data = gzip.compress(before + start, 1) + gzip.compress(noise(1 << 20), 1) * 60
    path, line = put(tmp_path, data, "a.jsonl.gz"), before.count(b"\n") + 1
    with bytes_read() as counts, pytest.raises(DataError, match=rf"line {line} .*max_row_bytes"):
        SafeJSONDatasource(path, max_row_bytes=1_500_000)
    assert sum(counts) < len(data) / 2


def test_a_long_line_can_still_be_skipped_or_hold_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "_ALWAYS_HELD_BYTES", 0)
    path = put(tmp_path, b'{"a": "%s"}\n{"a": "x"}\n' % noise(5 << 20))
    with pytest.raises(DataError):
        read(path, max_row_bytes=1_500_000)
    assert read(path, max_row_bytes=1_500_000, on_bad_lines="skip") == [{"a": "x"}]
    row = b'{"a": "%s"}' % noise(1000)
    for data in (row * 3000, b"[%s]" % b",".join([row] * 3000)):
        assert SafeJSONDatasource(put(tmp_path, data), max_row_bytes=5000).report.rows == 3000


def test_sparse_rows_of_every_type_equal_those_of_the_other_decoders(tmp_path):
    rng = random.Random(0)
    makers = [
        lambda: rng.randrange(100),
        lambda: rng.choice([0.5, -0.0, 3, float("nan"), None]),
        lambda: rng.choice(['é"\n', "", None]),
        lambda: rng.random() < 0.5,
        lambda: [{"k": rng.randrange(3)}] * rng.randrange(3),
        lambda: rng.choice([[1], {"a": 1.5}, "s"]),
        lambda: 2**64 - 1,
    ]
    rows = [
        {f"k{key}": makers[key % 7]() for key in rng.sample(range(400), rng.randrange(4))}
        for _ in range(2000)
    ]
    source = SafeJSONDatasource(put(tmp_path, rows), on_mixed_types="json")
    taken, decode = [], SparseDecoder.decode
    with mock.patch.object(
        SparseDecoder, "decode", lambda *given: taken.append(decode(*given)) or taken[-1]
    ):
        found = repr([block.to_pydict() for block in blocks_of(source)])
    assert taken and None not in taken
    assert_rows(rows_of(source), rows)
    with mock.patch.object(chooser, "QUICK_DECODERS", (ArrowDecoder, TypedDecoder)):
        assert repr([block.to_pydict() for block in blocks_of(source)]) == found

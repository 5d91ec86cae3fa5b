"""Each quick decoder gives the reference decoder's bytes, or declines."""

import json
from collections import Counter
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cpu import ODD
from raysafe import SafeJSONDatasource
from raysafe.blocks.layout import list_parts
from raysafe.decode import chooser, records
from raysafe.decode.arrow import ArrowDecoder
from raysafe.decode.typed import TypedDecoder
from tests.support.reading import assert_rows, blocks_of, jsonl, put, read, rows_of
from tests.support.rows import row_lists

SPELLINGS = [
    b"0.12345678901234567890123",
    b"-0",
    b"-0.0",
    b"1E2",
    b"1e999",
    b"NaN",
    b"-Infinity",
    b"7.35194862017354e293",
    b"73.5194862017354e292",
    b'"\\u0061\\/"',
    b'"a,NaN, b"',
    b'[ NaN,{"k" : 1.50, "k":Infinity} ]',
]


def buffers(array):
    """All that an array holds. What lies under a null is left out, since no one can read it."""
    found = [array.is_valid().to_pylist()]
    array = array.drop_null()
    if pa.types.is_struct(array.type):
        return found + [buffers(child) for child in array.flatten()]
    if pa.types.is_large_list(array.type):
        offsets, items = list_parts(array)
        return [*found, offsets.tobytes(), buffers(items)]
    if pa.types.is_float64(array.type):
        return [*found, array.to_numpy().tobytes()]
    return [
        *found,
        (array.cast(pa.large_binary()) if array.type == pa.large_string() else array).to_pylist(),
    ]


def decoded_by(decoders, source, taken):
    def spy(decoder):
        class Counting(decoder):
            def decode(self, *arguments):
                result = super().decode(*arguments)
                taken[decoder] += 0 if result is None else result.table.num_rows
                return result

        return Counting

    with mock.patch.object(chooser, "QUICK_DECODERS", tuple(map(spy, decoders))):
        table = pa.concat_tables(blocks_of(source))
    return [buffers(column.combine_chunks()) for column in table.columns]


def test_every_decoder_gives_the_same_buffers(tmp_path_factory):
    taken = Counter()

    @given(
        row_lists, st.lists(st.sampled_from(SPELLINGS), max_size=2), st.booleans(), st.booleans()
    )
    def check(rows, spellings, declares, ensure_ascii):
        lines = jsonl([{"id": 1} | row for row in rows * 4], ensure_ascii=ensure_ascii).split(
            b"\n"
        )[:-1]
        for at, line in enumerate(lines if spellings else ()):
            lines[at] = b'%s, "x": %s}' % (line[:-1], spellings[at % len(spellings)])
        path = put(tmp_path_factory.mktemp("rows"), b"\n".join(lines))
        with mock.patch("raysafe.scan.full_scan._FEWEST_RANGES", 1):
            source = SafeJSONDatasource(
                path, on_mixed_types="json", include_record=True, include_line_numbers=not declares
            )
        if declares:
            source = SafeJSONDatasource(path, schema=source.schema.remove(len(source.schema) - 1))
        expected = decoded_by([], source, taken)
        for decoders in ([ArrowDecoder], [TypedDecoder], [ArrowDecoder, TypedDecoder]):
            assert decoded_by(decoders, source, taken) == expected
        found = [
            {k: v for k, v in row.items() if k not in ("_line", "_record")}
            for row in rows_of(source)
        ]
        assert_rows(found, list(map(json.loads, lines)))

    check()
    assert min(taken[ArrowDecoder], taken[TypedDecoder]) > 100


@pytest.mark.parametrize("beside", [b"1", b"NaN", b'"\\ud800"'])
@pytest.mark.parametrize("text", SPELLINGS)
def test_json_text_is_the_sources_own_bytes(tmp_path, text, beside):
    path = put(
        tmp_path,
        b'{"v": true}\n' + b'{"m": {"v": %s}, "v": %s, "w": %s}\n' % (text, text, beside) * 9,
    )
    source = SafeJSONDatasource(path, schema_overrides={"m.v": "json"}, on_mixed_types="json")
    rows = pa.concat_tables(blocks_of(source)).to_pylist()[1:]
    assert {(row["v"], row["m"]["v"]) for row in rows} == {(text.decode(),) * 2}


def test_rescued_values_keep_their_bytes(tmp_path):
    path = put(tmp_path, b'{"n": 1, "l": [1, 1.50], "new": [ 1E2 ]}\n')
    schema = pa.schema([("n", pa.int64()), ("l", pa.list_(pa.int64()))])
    (block,) = blocks_of(SafeJSONDatasource(path, schema=schema, on_extra_fields="rescue"))
    assert block["_rescued"].to_pylist() == ['{"l":{"1":1.50},"new":[ 1E2 ]}']


@pytest.mark.parametrize(
    "text", [b"-NaN", b"1NaN", b"NaN1", b"Inf", b"nan", b"--Infinity", b"[NaN NaN]"]
)
def test_a_stand_in_makes_no_bad_line_good(tmp_path, text):
    path = put(tmp_path, b'{"x": NaN}\n' * 9 + b'{"x": %s}\n' % text)
    for options in ({}, {"schema": pa.schema([("x", pa.float64())])}):
        assert len(read(path, on_bad_lines="skip", **options)) == 9


@pytest.mark.parametrize("declares", [False, True])
@pytest.mark.parametrize("name", ODD)
def test_ordinary_rows_do_not_fall_to_the_slow_decoder(tmp_path, name, declares):
    lines = jsonl({"id": i, "m": {"t": "NaN or not"}} for i in range(5000)).splitlines(
        keepends=True
    )
    path, bad = put(tmp_path, ODD[name](lines)), 50 * ("bad" in name)
    with mock.patch.object(records, "parse_line", side_effect=records.parse_line) as slow:
        source = SafeJSONDatasource(path, on_bad_lines="skip")
        if declares:
            source = SafeJSONDatasource(path, on_bad_lines="skip", schema=source.schema)
        assert sum(map(len, blocks_of(source))) == 5000 - bad
    assert slow.call_count <= 2 * bad + 15


def test_keys_that_need_escapes_still_have_their_neighbours_checked(tmp_path):
    rows = [{'a"': {"b\\": {"c": 1}}}] * 50 + [
        {'a"': {"b\\": {"d": 2}}},
        {'a"': {"e": 3}},
        {"f\0": 4},
    ]
    assert_rows(read(put(tmp_path, rows)), rows)
    assert read(tmp_path, columns=['a".e'])[-2:] == [{'a"': {"e": 3}}, {'a"': None}]

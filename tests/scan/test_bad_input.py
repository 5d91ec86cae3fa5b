import base64
import os
import pickle

import pyarrow as pa
import pytest

from raysafe import DataError, FileError, OptionError, RaySafeError, SafeJSONDatasource
from tests.support.reading import jsonl, kept_lines, put, read, rows_of

ROWS = [{"id": index, "text": "é"} for index in range(30)]
GOOD = jsonl(ROWS)
SCHEMA = pa.schema([("id", pa.int64()), ("text", pa.string())])
MODES = {"scan": {}, "declared": {"schema": SCHEMA}, "sample": {"infer": "sample"}}
BAD_LINES = [
    (b'{"id": oops, "new": 1}', "invalid JSON"),
    (b'{"id": 1, "text": "cu', "cut short"),
    (b'{"id": 1,}', "invalid JSON"),
    (b'{"id": 01}', "invalid JSON"),
    (b'{"id": 1} trailing', "extra data"),
    (b'{"text": "a\tb"}', "control character"),
    (b'{"text": "caf\xe9"}', "invalid UTF-8"),
    (b"\0\0\0\0", "NUL byte"),
    (b'{"text": ' + b"[" * 513 + b"]" * 513 + b"}", "nested deeper than 512"),
    (b'{"text": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested deeper than 512"),
    (b'{"id": ' + b"1" * 5000 + b"}", "digits"),
    (b'{"text": "' + b"x" * 300_000 + b'"}', "max_row_bytes"),
    (b"[1, 2]", "not an object"),
    (b"null", "not an object"),
    (b"# exported in May", "a comment"),
]
each_mode = pytest.mark.parametrize("mode", MODES)
each_line = pytest.mark.parametrize(("line", "cause"), BAD_LINES, ids=lambda x: repr(x[:24]))


@each_mode
@each_line
def test_the_error_names_file_line_offset_cause_and_way_out(tmp_path, mode, line, cause):
    path = put(tmp_path, GOOD + line + b"\n" + GOOD)
    with pytest.raises(DataError) as caught:
        read(path, max_row_bytes=250_000, **MODES[mode])
    message = str(pickle.loads(pickle.dumps(caught.value)))
    assert message.startswith(f"{path}, line 31 (byte {len(GOOD)}): ")
    assert cause in message
    assert 'on_bad_lines="skip"' in message
    assert len(message) < 450


@each_mode
@each_line
def test_skipping_drops_only_that_line_and_keeps_it_once(tmp_path, caplog, mode, line, cause):
    path, folder = put(tmp_path, GOOD + line + b"\n" + GOOD), tmp_path / "bad"
    source = SafeJSONDatasource(
        tmp_path, on_bad_lines="skip", bad_lines_path=folder, max_row_bytes=250_000, **MODES[mode]
    )
    assert rows_of(source) == rows_of(source, 5) == ROWS * 2
    assert source.schema.names == ["id", "text"]
    assert "1 bad line" in caplog.text
    (record,) = kept_lines(folder)
    content = base64.b64decode(record["base64"]) if record["base64"] else record["text"].encode()
    assert content == line
    assert cause in record["cause"]
    place = record["version"], record["file"], record["line"], record["offset"], record["size"]
    assert place == (1, str(path), 31, len(GOOD), len(line))


def test_kept_lines_inside_the_input_folder_are_not_read_as_input(tmp_path):
    put(tmp_path, GOOD + b"oops\n")
    for _ in range(2):
        assert read(tmp_path, on_bad_lines="skip", bad_lines_path=tmp_path / "bad") == ROWS


def test_line_numbers_count_across_ranges(tmp_path):
    data = jsonl([{"text": "x" * 1000}] * 20_000)
    path = put(tmp_path, data + b"oops\n")
    for options in MODES.values():
        with pytest.raises(DataError, match=rf"line 20001 \(byte {len(data)}\)"):
            read(path, 4, **options)


def test_an_object_broken_over_two_lines_is_two_bad_lines(tmp_path):
    path = put(tmp_path, GOOD + b'{"id": 1,\n"text": "a"}\n' + GOOD)
    for options in MODES.values():
        assert read(path, on_bad_lines="skip", **options) == ROWS * 2


@each_mode
def test_max_bad_lines(tmp_path, mode):
    path = put(tmp_path, GOOD + b"junk\n" * 3)
    assert read(path, on_bad_lines="skip", max_bad_lines=3, **MODES[mode]) == ROWS
    with pytest.raises(DataError, match="More than 2 bad lines, the limit set by max_bad_lines"):
        read(path, on_bad_lines="skip", max_bad_lines=2, **MODES[mode])


def test_a_file_of_junk_alone_is_an_error_even_when_skipping(tmp_path):
    with pytest.raises(DataError, match="No line is a JSON row"):
        read(put(tmp_path, b"a,b\n1,2\n"), on_bad_lines="skip")


def test_too_many_columns(tmp_path):
    path = put(tmp_path, [{f"k{index}": 1} for index in range(10_001)])
    with pytest.raises(DataError, match=r"line 10001 .* more than 10,000 .* columns="):
        read(path)
    assert read(path, columns=["k1"])[:3] == [{"k1": None}, {"k1": 1}, {"k1": None}]


@pytest.mark.parametrize("content", [GOOD * 2, GOOD[:50], GOOD.replace(b"1", b"2"), None])
def test_a_file_that_changed_after_the_scan(tmp_path, content):
    path = put(tmp_path, GOOD)
    source = SafeJSONDatasource(path)
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(FileError, match=r"a\.jsonl.*(changed after|deleted)"):
        rows_of(source)


def test_control_characters_in_names_never_reach_a_terminal(tmp_path):
    with pytest.raises(DataError) as caught:
        read(put(tmp_path, GOOD + b"\x1b[2J\n", "\x1b[31m.jsonl"))
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"max_block_bytes": 0},
        {"max_block_bytes": "4MB"},
        {"max_row_bytes": 1 << 31},
        {"infer": "all"},
        {"schema": {"id": int}},
        {"schema": SCHEMA, "infer": "sample"},
        {"schema_overrides": {"id": int}},
        {"schema_overrides": {"di": pa.int8()}},
        {"columns": []},
        {"on_extra_fields": "rescue"},
        {"on_bad_lines": "warn"},
        {"max_bad_lines": 3},
        {"bad_lines_path": os.devnull},
        {"encoding": "utf-9"},
        {"shuffle": True},
        {"filesystem": "s3"},
        {"partitioning": "dir"},
        {"arrow_open_stream_args": {"codec": "gzip"}},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(tmp_path, options):
    with pytest.raises(OptionError, match=next(iter(options))) as caught:
        SafeJSONDatasource(put(tmp_path, GOOD), **options)
    assert isinstance(caught.value, ValueError | RaySafeError)

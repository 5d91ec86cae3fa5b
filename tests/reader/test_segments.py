"""In a large corpus, the driver keeps one segment for several of the scan's ranges."""

from unittest import mock

import pytest

from raysafe import SafeJSONDatasource
from raysafe.io import pieces
from raysafe.reader import corpus
from tests.support.reading import jsonl, kept_lines, put, rows_of

ROWS = [{"id": index} for index in range(2000)]


@pytest.fixture(autouse=True)
def short_ranges():
    with mock.patch.object(pieces, "_MIN_RANGE_BYTES", 1000):
        yield


def source_in(segments, path, **options):
    with mock.patch.object(corpus, "_FEWEST_SEGMENTS", segments):
        return SafeJSONDatasource(path, on_bad_lines="skip", **options)


@pytest.mark.parametrize("bad", [b"", b"oops\n", b"[1]\n"])
def test_ranges_are_joined_up_to_the_segment_size(tmp_path, bad):
    path = put(tmp_path, jsonl(ROWS[:900]) + bad + jsonl(ROWS[900:]))
    for cached_files in (0, 1):
        source = source_in(3, path)
        assert source.report.cached_files == cached_files
        assert len(source.get_read_tasks(100)) == 4
        assert rows_of(source, 100) == ROWS


@pytest.mark.parametrize("bad", [b"oops\n", b"[1]\n"])
def test_a_bad_line_is_kept_once_whatever_the_segment_size(tmp_path, bad):
    path = put(tmp_path, jsonl(ROWS[:900]) + bad + jsonl(ROWS[900:]))
    for segments in (512, 3, 1):
        source = source_in(segments, path, bad_lines_path=tmp_path / "bad", scan_cache=False)
        assert rows_of(source) == ROWS
        assert [record["line"] for record in kept_lines(tmp_path / "bad")] == [901]

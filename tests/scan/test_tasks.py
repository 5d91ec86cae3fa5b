"""However the ranges are dealt to the scan's tasks, the result is one."""

from unittest import mock

import pytest

from raysafe import DataError, SafeJSONDatasource
from raysafe.framing.ranges import cut
from raysafe.options import Options
from raysafe.scan import full_scan
from raysafe.stores.files import File
from raysafe.tasks import mapping
from tests.support.reading import jsonl, kept_lines, put, rows_of

ROWS = [{"id": index} for index in range(2000)]
TASK_BYTES = [1, 4000, 9000, 1 << 20]  # From many ranges in a file to one.


def source_in(task_bytes, paths, **options):
    with mock.patch.object(mapping, "_MIN_TASK_BYTES", task_bytes):
        return SafeJSONDatasource(paths, scan_cache=False, on_mixed_types="json", **options)


def with_lines(*lines):
    """Puts each line after 600 more rows."""
    parts = [jsonl(ROWS[600 * at : 600 * (at + 1)]) + line for at, line in enumerate(lines)]
    return b"".join(parts) + jsonl(ROWS[600 * len(lines) :])


def test_rows_reports_and_kept_files_do_not_depend_on_the_task_size(tmp_path):
    data = with_lines(b"oops\n", b'{"id": "x", "late": NaN}\n', b"[1]\n")
    paths = [put(tmp_path, part, f"{at}.jsonl") for at, part in enumerate([data, b"", data])]
    results = []
    for size in TASK_BYTES:
        folder = tmp_path / f"bad-{size}"
        source = source_in(size, paths, on_bad_lines="skip", bad_lines_path=folder)
        assert source.report.rows == 2 * 2001
        assert "1202" in source.report.json_text_fields["id"].replace(",", "")
        assert [record["line"] for record in kept_lines(folder)] == [601, 1803] * 2
        names = sorted(path.name for path in folder.iterdir())
        results.append(
            (
                source.schema,
                source.report,
                repr([list(task()) for task in source.get_read_tasks(7)]),
                names,
            )
        )
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("size", TASK_BYTES)
@pytest.mark.parametrize("options", [{}, {"on_bad_lines": "skip", "max_bad_lines": 1}])
def test_a_scan_that_stops_inside_a_task_names_the_line(tmp_path, size, options):
    path = put(tmp_path, with_lines(b"", b"oops\noops\n"))
    with pytest.raises(DataError, match=r"line 1,?201\b"):
        source_in(size, [path, put(tmp_path, jsonl(ROWS), "next.jsonl")], **options)


def test_a_file_of_a_huge_corpus_is_one_range_in_a_task_of_several():
    most = mapping.task_bytes(100 * 10**12)
    assert [each[1:3] for each in cut(File("a.jsonl", 10**8, 1), Options(), most)] == [(0, 10**8)]
    assert most == 1 << 30
    assert mapping.task_bytes(1 << 40) == 64 << 20


@pytest.mark.parametrize("bad", [b"oops\n", b"[1]\n"])
def test_a_bad_line_is_kept_once_whatever_the_grid(tmp_path, bad):
    path = put(tmp_path, jsonl(ROWS[:900]) + bad + jsonl(ROWS[900:]))
    for ranges in (512, 3, 1):
        with mock.patch.object(full_scan, "_FEWEST_RANGES", ranges):
            source = source_in(4000, path, on_bad_lines="skip", bad_lines_path=tmp_path / "bad")
        assert ranges <= len(source.get_read_tasks(2000)) <= 2 * ranges
        assert rows_of(source) == ROWS
        assert [record["line"] for record in kept_lines(tmp_path / "bad")] == [901]

"""Whether a file's ranges are merged by the scan's tasks or by the driver, the result is one."""

from unittest import mock

import pytest

from raysafe import DataError, SafeJSONDatasource
from raysafe.io import pieces
from raysafe.io.store import File
from raysafe.options import FormatOptions
from raysafe.reader import jobs
from raysafe.reader.stretches import stretches
from tests.support.reading import jsonl, kept_lines, put, rows_of

ROWS = [{"id": index} for index in range(2000)]
JOB_BYTES = [1, 4000, 9000, 1 << 20]  # From one range in a job to all of them.


def source_in(job_bytes, paths, **options):
    with (
        mock.patch.object(pieces, "_MIN_RANGE_BYTES", 1000),
        mock.patch.object(jobs, "_MIN_JOB_BYTES", job_bytes),
    ):
        return SafeJSONDatasource(paths, scan_cache=False, **options)


def with_lines(*lines):
    """Puts each line after 600 more rows."""
    parts = [jsonl(ROWS[600 * at : 600 * (at + 1)]) + line for at, line in enumerate(lines)]
    return b"".join(parts) + jsonl(ROWS[600 * len(lines) :])


def test_rows_reports_and_kept_files_do_not_depend_on_the_job_size(tmp_path):
    data = with_lines(b"oops\n", b'{"id": "x", "late": NaN}\n', b"[1]\n")
    paths = [put(tmp_path, part, f"{at}.jsonl") for at, part in enumerate([data, b"", data])]
    results = []
    for size in JOB_BYTES:
        folder = tmp_path / f"bad-{size}"
        source = source_in(size, paths, on_bad_lines="skip", bad_lines_path=folder)
        assert source.report.rows == 2 * 2001
        assert "1202" in source.report.json_text_fields["id"].replace(",", "")
        assert [record["line"] for record in kept_lines(folder)] == [601, 1803] * 2
        names = sorted(path.name for path in folder.iterdir())
        results.append((source.schema, source.report, repr(rows_of(source, 7)), names))
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("size", JOB_BYTES)
@pytest.mark.parametrize("options", [{}, {"on_bad_lines": "skip", "max_bad_lines": 1}])
def test_a_scan_that_stops_inside_a_stretch_names_the_line(tmp_path, size, options):
    path = put(tmp_path, with_lines(b"", b"oops\noops\n"))
    with pytest.raises(DataError, match=r"line 1,?201\b"):
        source_in(size, [path, put(tmp_path, jsonl(ROWS), "next.jsonl")], **options)


def test_a_file_of_a_huge_corpus_is_one_stretch_in_a_job_of_several():
    most = jobs.job_bytes(100 * 10**12)
    file = File("part.jsonl", 10**8, 1)
    assert [piece[1:3] for piece in stretches(file, FormatOptions(), most)] == [(0, 10**8)]
    assert most == 1 << 30
    assert jobs.job_bytes(1 << 40) == 64 << 20

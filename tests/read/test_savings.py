"""What is there only for speed or for a bound, counted so that it cannot go unnoticed."""

import platform
import subprocess
import sys
import threading
from unittest import mock

import pytest

from benchmarks.corpus import write_corpus
from raysafe import DataError, SafeJSONDatasource
from raysafe.decode import records
from raysafe.decode.chooser import Chooser
from raysafe.scan import range_scan
from tests.support.reading import blocks_of, jsonl, put

FAULTS = """
import resource, sys
from raysafe.framing import ranges
from raysafe.corpus.reader import open_reader
from raysafe.corpus.request import Request
from raysafe.stores.paths import resolve
from raysafe.options import Options
if sys.argv[2] == "off":
    ranges.keep_freed_memory = bool
request = Request(resolve(sys.argv[1]), Options(scan_cache=False))
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    open_reader(request, request.list_files())
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def decoding_threads(source):
    threads, decode = [], Chooser.decode
    with mock.patch.object(
        Chooser, "decode", lambda *given: threads.append(threading.get_ident()) or decode(*given)
    ):
        blocks_of(source)
    return threads


def test_small_files_share_one_call_to_a_decoder(tmp_path):
    for index in range(200):
        put(tmp_path, [{"id": index, "turns": [{"a": 1, "b": 2}]}], f"{index}.jsonl")
    assert len(decoding_threads(SafeJSONDatasource(tmp_path))) == 1


def test_two_windows_are_decoded_at_a_time(tmp_path):
    threads = decoding_threads(SafeJSONDatasource(put(tmp_path, [{"t": "x" * 999}] * 10_000)))
    assert sum(thread != threading.get_ident() for thread in threads) >= 4


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
def test_windows_reuse_their_pages(tmp_path):
    write_corpus("text", 30_000_000, str(path := tmp_path / "a.jsonl"))
    on, off = (
        int(subprocess.check_output([sys.executable, "-c", FAULTS, path, each]))
        for each in ("on", "off")
    )
    assert on < off / 4


def test_sparse_rows_are_scanned_again_until_tasks_fit(tmp_path):
    rows = [{f"k{index % 2000}": 1} for index in range(4000)]
    source = SafeJSONDatasource(put(tmp_path, rows), max_block_bytes=50_000)
    tasks = source.get_read_tasks(1)
    assert max(sum(block.nbytes for block in task()) for task in tasks[:20]) <= 50_000


def test_blank_lines_reach_no_decoder(tmp_path):
    path = put(tmp_path, b'{"a": 1}\n' + b"\n \r\n" * 500_000 + b'{"a": 2}\n')
    with mock.patch.object(records, "parse_line", side_effect=records.parse_line) as slow:
        source = SafeJSONDatasource(path, include_line_numbers=True)
        assert [n for block in blocks_of(source) for n in block["_line"].to_pylist()] == [
            1,
            1_000_002,
        ]
    assert slow.call_count <= 2


def test_a_flood_of_fields_is_refused_before_all_are_seen(tmp_path):
    rows = (
        {f"a{at // 200}": {f"b{at % 200}": {f"c{n}": 1 for n in range(200)}}} for at in range(5000)
    )
    with (
        mock.patch.object(records, "parse_line", side_effect=records.parse_line) as slow,
        mock.patch.object(range_scan, "checker_for", side_effect=AssertionError),
        pytest.raises(DataError, match="100,000 nested fields"),
    ):
        SafeJSONDatasource(put(tmp_path, jsonl(rows)))
    assert slow.call_count < 2000

"""Plan a read of a million files and 100 TB, from a listing that is made up.

python -m benchmarks.planning declared|scanned
"""

import pickle
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any
from unittest import mock

import pyarrow as pa
import ray.data
from fsspec import AbstractFileSystem
from pyarrow import fs

from benchmarks.isolate import hand_back
from benchmarks.memory import PeakMemory
from benchmarks.readers import start_ray
from raysafe import SafeJSONDatasource
from raysafe.framing.ranges import MAX_RANGE_BYTES, StoredRange
from raysafe.options import MAX_STRUCT_KEYS
from raysafe.scan.findings import Counts, Findings
from raysafe.schema.shape import Place

FILES, FILE_BYTES = 1_000_000, 100_000_000


class Listing(fs.FSSpecHandler):
    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [fs.FileInfo(path, fs.FileType.Directory) for path in paths]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        paths = (f"corpus/dump={i // 1000:03}/part-{i:07}.jsonl" for i in range(FILES))
        return [fs.FileInfo(p, fs.FileType.File, size=FILE_BYTES, mtime_ns=1) for p in paths]


@cache
def _answer(start: int, stop: int) -> bytes:
    """What a worker sends back for this range of any file."""
    found = Findings(end=stop)
    for at in range(start, stop, MAX_RANGE_BYTES):
        size = min(MAX_RANGE_BYTES, stop - at)
        rows = size // 1000
        found.ranges.append(Counts(at, at, found.lines + 1, (), 0, rows, rows, 0, size, 0))
        found.objects = found.lines = found.lines + rows
    found.object_shape.observe({"text": "a"}, Place(0, 1), MAX_STRUCT_KEYS)
    return pickle.dumps(found)


class MadeUpScan:
    """Stands in for the workers, which leaves the driver's share of a scan."""

    seconds = 0.0  # From the first task to the last.

    def __call__(self, _: object, tasks: Iterable[list[StoredRange]], **__: bool) -> Iterator[Any]:
        start = time.perf_counter()
        for task in tasks:
            yield [pickle.loads(_answer(each.start, each.stop)) for each in task]
        self.seconds = time.perf_counter() - start


def measure(scanned: bool) -> dict[str, Any]:
    start_ray()
    schema = None if scanned else pa.schema([("text", pa.string())])
    filesystem = fs.PyFileSystem(Listing(AbstractFileSystem()))
    scan = MadeUpScan()
    with PeakMemory() as peak, mock.patch("raysafe.ray_data.datasource.ray_map", scan):
        start = time.perf_counter()
        source = SafeJSONDatasource("corpus", schema=schema, filesystem=filesystem)
        ds = ray.data.read_datasource(source)
        blocks = source.estimate_inmemory_data_size() // (ds.context.target_max_block_size or 1)
        tasks = source.get_read_tasks(blocks)  # The number that Ray asks for when it executes.
        seconds = time.perf_counter() - start - scan.seconds
    largest = max(len(pickle.dumps(task)) for task in tasks[::100])
    return {"seconds": seconds, "mebibytes": peak.mebibytes, "scan": scan.seconds, "bytes": largest}


if __name__ == "__main__":
    hand_back(measure(sys.argv[1] == "scanned"))

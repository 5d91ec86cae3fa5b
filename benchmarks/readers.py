"""Time one reader on one input, in a process of its own so that its memory is its own.

python -m benchmarks.readers READER FOLDER REPEATS
"""

import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json as pj

from benchmarks.isolate import hand_back
from benchmarks.memory import PeakMemory

CPUS = 2
_SLOW_SECONDS = 20  # A slower read is not repeated.
_OBJECT_STORE_BYTES = 4 << 30
Reader = Callable[[Path], Iterator[int]]  # Yields the row count of each block.


def _files(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("*.jsonl*")))


def _blocks(dataset: Any) -> Iterator[int]:
    return (bundle.num_rows() for bundle in dataset.iter_internal_ref_bundles())


def _raysafe(folder: Path, cached: bool) -> Iterator[int]:
    import raysafe

    skip: Any = {"on_bad_lines": "skip"} if "-bad-" in folder.name else {}
    return _blocks(raysafe.read_json(folder, scan_cache=cached, **skip))


def _datasource(folder: Path, cached: bool) -> Iterator[int]:
    import ray.data

    from raysafe import SafeJSONDatasource

    return _blocks(ray.data.read_datasource(SafeJSONDatasource(folder, scan_cache=cached)))


def _ray(folder: Path, lines: bool) -> Iterator[int]:
    import ray.data

    return _blocks(ray.data.read_json(str(folder), lines=lines))


def _duckdb(folder: Path, full: bool) -> Iterator[int]:
    import duckdb

    options = ", sample_size = -1, maximum_sample_files = -1" if full else ""
    query = f"FROM read_json(?, format = 'newline_delimited'{options})"
    result: Any = duckdb.connect(config={"threads": CPUS}).execute(query, [_files(folder)])
    return (batch.num_rows for batch in result.to_arrow_reader(10_000))


def _polars(folder: Path, full: bool) -> Iterator[int]:
    import polars

    frame = polars.scan_ndjson(_files(folder), infer_schema_length=None if full else 100)
    return (batch.height for batch in frame.collect_batches())


def _windows(folder: Path) -> Iterator[bytes]:
    for path in _files(folder):
        with open(path, "rb") if path.endswith("l") else pa.input_stream(path) as stream:
            rest = b""
            while data := stream.read(4 << 20):
                cut = data.rfind(b"\n") + 1
                if cut:
                    yield b"".join([rest, memoryview(data)[:cut]])
                rest = data[cut:] if cut else rest + data


def _bare_pyarrow(folder: Path) -> Iterator[int]:
    """The parser alone on every core: no scan, no checks, no Ray."""

    def parse(data: bytes) -> int:
        options = pj.ReadOptions(use_threads=False, block_size=len(data) + 1)
        return int(pj.read_json(pa.BufferReader(data), options).num_rows)

    with ThreadPoolExecutor(CPUS) as pool:
        pending = []
        for window in _windows(folder):
            pending.append(pool.submit(parse, window))
            if len(pending) > 2 * CPUS:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)


ON_RAY: dict[str, Reader] = {
    "raysafe": partial(_raysafe, cached=False),
    "raysafe cached": partial(_raysafe, cached=True),
    "datasource": partial(_datasource, cached=False),
    "datasource cached": partial(_datasource, cached=True),
    "ray": partial(_ray, lines=False),
    "ray lines": partial(_ray, lines=True),
}
READERS: dict[str, Reader] = ON_RAY | {
    "duckdb": partial(_duckdb, full=False),
    "duckdb full": partial(_duckdb, full=True),
    "polars": partial(_polars, full=False),
    "polars full": partial(_polars, full=True),
    "pyarrow": _bare_pyarrow,
}


def start_ray() -> None:
    import ray

    ray.init(
        "local",
        num_cpus=CPUS,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        logging_level=logging.ERROR,
    )
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def warm_ray(*reads: Reader) -> None:
    """Start the workers and have them import the readers, on a small input."""
    start_ray()
    with tempfile.TemporaryDirectory() as folder:
        for index in range(8):
            Path(folder, f"{index}.jsonl").write_text(f'{{"text": "{"x" * 999}"}}\n' * 9000)
        for read in reads * 2:
            sum(read(Path(folder)))


def measure(name: str, folder: Path, repeats: int) -> dict[str, float]:
    read = READERS[name]
    if name in ON_RAY:
        warm_ray(read)
    if name.endswith("cached"):
        sum(read(folder))
    for path in folder.iterdir():  # Every reader finds its input in the page cache.
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
    totals, firsts, rows = [], [], 0
    with PeakMemory() as peak:
        for _ in range(repeats):
            start = time.perf_counter()
            blocks = read(folder)
            rows = next(blocks)
            firsts.append(time.perf_counter() - start)
            rows += sum(blocks)
            totals.append(time.perf_counter() - start)
            if totals[0] > _SLOW_SECONDS:
                break
    seconds, first = statistics.median(totals), statistics.median(firsts)
    return {"seconds": seconds, "first_row": first, "mebibytes": peak.mebibytes, "rows": rows}


if __name__ == "__main__":
    hand_back(measure(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))

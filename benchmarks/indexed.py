"""A corpus that is opened by its index: bytes read, single rows, the stream and many files.

python -m benchmarks.indexed ROUNDS FOLDER...
"""

import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.json as pj

from benchmarks.isolate import hand_back
from benchmarks.memory import PeakMemory
from raysafe import Corpus
from raysafe.blocks.fields import map_fields
from raysafe.corpus.arguments import request_for

_RANDOM_ROWS = 200
_FILES = 10_000

# A static file server with ranges. Each GET adds the bytes of its reply to a log file.
_SERVER = """
import socket, sys
from aiohttp import web

async def count(request, response):
    if request.method == "GET" and "data." in request.path:
        with open(sys.argv[2], "a") as log:
            print(response.content_length, file=log)

app = web.Application()
app.router.add_static("/", sys.argv[1])
app.on_response_prepare.append(count)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, print=None)
"""


def _least_seconds(call: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@contextlib.contextmanager
def _served(folder: Path, log: Path) -> Iterator[str]:
    log.touch()
    with subprocess.Popen(
        [sys.executable, "-c", _SERVER, folder, log], stdout=subprocess.PIPE
    ) as server:
        assert server.stdout is not None
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def _count_rows(stream: Any) -> int:
    return sum(batch.num_rows for batch in pa.RecordBatchReader.from_stream(stream))


def _over_http(source: Path, index: Path) -> list[float]:
    """The bytes that are fetched before the first row is asked for, and by the whole read."""
    log = index.with_name("log")
    with _served(source.parent, log) as url:
        corpus = Corpus(f"{url}/{source.name}", index=index, scan_cache=False)
        before = sum(map(int, log.read_text().split()))
        _count_rows(corpus)
        return [before, sum(map(int, log.read_text().split())) / source.stat().st_size]


def _one_row(corpus: Corpus) -> list[float]:
    """The most KiB that one row reads, and the median of its CPU milliseconds."""
    process, sizes, times = psutil.Process(), [], []
    corpus[0]
    for position in random.Random(0).sample(range(len(corpus)), min(_RANDOM_ROWS, len(corpus))):
        read, start = process.io_counters().read_chars, time.process_time()
        corpus[position]
        times.append(time.process_time() - start)
        sizes.append(process.io_counters().read_chars - read)
    return [max(sizes) / 1024, statistics.median(times) * 1000]


def _with_pyarrow(source: Path, schema: pa.Schema) -> int:
    def small_lists(_: object, field: pa.Field) -> pa.Field:
        is_list = pa.types.is_large_list(field.type)
        return field.with_type(pa.list_(field.type.value_field)) if is_list else field

    options = pj.ParseOptions(explicit_schema=map_fields(schema, small_lists))
    return _count_rows(pj.open_json(source, parse_options=options))


def measure(source: Path, scratch: Path, rounds: int) -> dict[str, Any]:
    index = scratch / "corpus.index"
    Corpus(source).save_index(index)
    corpus = Corpus(source, index=index, scan_cache=False)
    with pa.input_stream(source) as stream:
        text_bytes = sum(map(len, iter(partial(stream.read, 1 << 20), b"")))
    with PeakMemory() as peak:
        ours = _least_seconds(partial(_count_rows, corpus), rounds)
    theirs = _least_seconds(partial(_with_pyarrow, source, corpus.schema), rounds)
    return {
        "index": index.stat().st_size / text_bytes,
        "http": _over_http(source, index),
        "row": _one_row(corpus),
        "stream": ours / theirs,
        "mebibytes": peak.mebibytes,
    }


def many_files(scratch: Path, rounds: int) -> float:
    """The time to `len(corpus)` over the time to list the files."""
    folder, index = scratch / "files", scratch / "files.index"
    os.mkdir(folder)
    for number in range(_FILES):
        rows = ({"id": number, "text": "word " * row, "meta": {"n": row}} for row in range(20))
        (folder / f"{number:05}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    Corpus(folder).save_index(index)
    opening = _least_seconds(lambda: len(Corpus(folder, index=index)), rounds)
    return opening / _least_seconds(lambda: request_for(folder, {}).list_files(), rounds)


if __name__ == "__main__":
    results: dict[str, Any] = {}
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as top:
            results[name] = measure(next(Path(name).glob("data.*")), Path(top), int(sys.argv[1]))
    with tempfile.TemporaryDirectory() as top:
        hand_back(results | {"many files": many_files(Path(top), int(sys.argv[1]))})

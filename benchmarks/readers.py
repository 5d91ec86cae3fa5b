"""The readers and pipelines that are compared. Run alone, it gives one reader's peak memory.

python -m benchmarks.readers READER FOLDER READS
"""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.isolate import hand_back
from benchmarks.memory import PeakMemory

CPUS = 2
_OBJECT_STORE_BYTES = 4 << 30
Reader = Callable[[Path], Iterator[int]]  # Yields the row count of each block.


def _files(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("*.json*")))


def _blocks(dataset: Any) -> Iterator[int]:
    return (bundle.num_rows() for bundle in dataset.iter_internal_ref_bundles())


def _raysafe(folder: Path, cached: bool) -> Iterator[int]:
    import raysafe

    return _blocks(raysafe.read_json(folder, scan_cache=cached))


def _datasource(folder: Path, cached: bool) -> Iterator[int]:
    import ray.data

    from raysafe import SafeJSONDatasource

    return _blocks(ray.data.read_datasource(SafeJSONDatasource(folder, scan_cache=cached)))


def _ray(folder: Path, lines: bool) -> Iterator[int]:
    import ray.data

    return _blocks(ray.data.read_json(str(folder), lines=lines))


def _duckdb(folder: Path) -> Iterator[int]:
    import duckdb

    connection = duckdb.connect(config={"threads": CPUS})
    result: Any = connection.execute("FROM read_json(?)", [_files(folder)])
    return (batch.num_rows for batch in result.to_arrow_reader(10_000))


def _polars(folder: Path) -> Iterator[int]:
    import polars

    files = _files(folder)
    if files[0].endswith(".json"):
        return iter([polars.read_json(files[0]).height])
    return (batch.height for batch in polars.scan_ndjson(files).collect_batches())


def _filter(folder: Path, is_ours: bool) -> Iterator[int]:
    """Keep every other row, and write it as JSON."""
    import ray.data
    from ray.data.expressions import col

    import raysafe

    is_even: Any = col("id") // 2 * 2 == col("id")
    with tempfile.TemporaryDirectory() as out:
        if is_ours:
            ds = raysafe.read_json(folder, columns=["id"], include_record=True, scan_cache=False)
            raysafe.write_json(ds.filter(expr=is_even), out, column="_record")
        else:
            ray.data.read_json(str(folder)).filter(expr=is_even).write_json(out)
    yield 0


def _map(folder: Path, is_ours: bool) -> Iterator[int]:
    """Both after raysafe's read, with its scan cached."""
    import raysafe

    def edit(row: dict[str, Any]) -> dict[str, Any]:
        return row | {"next": row["id"] + 1}

    ds = raysafe.read_json(folder)
    return _blocks(raysafe.map(ds, edit) if is_ours else ds.map(edit))


def _distinct(folder: Path, is_ours: bool) -> Iterator[int]:
    """By the text, with each row there twice. Both after raysafe's read, with its scan cached."""
    import raysafe

    ds = raysafe.read_json(folder)
    ds = ds.union(ds)
    if is_ours:
        return _blocks(raysafe.drop_duplicates(ds, "text"))
    grouped = ds.groupby("text")
    return _blocks(grouped.map_groups(lambda group: {k: v[:1] for k, v in group.items()}))


ON_RAY: dict[str, Reader] = {
    "raysafe": partial(_raysafe, cached=False),
    "raysafe cached": partial(_raysafe, cached=True),
    "datasource": partial(_datasource, cached=False),
    "datasource cached": partial(_datasource, cached=True),
    "ray": partial(_ray, lines=False),
    "ray lines": partial(_ray, lines=True),
    "raysafe filter": partial(_filter, is_ours=True),
    "ray filter": partial(_filter, is_ours=False),
    "raysafe map": partial(_map, is_ours=True),
    "ray map": partial(_map, is_ours=False),
    "raysafe drop_duplicates": partial(_distinct, is_ours=True),
    "ray drop_duplicates": partial(_distinct, is_ours=False),
}
READERS: dict[str, Reader] = ON_RAY | {"duckdb": _duckdb, "polars": _polars}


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
            row = f'{{"id": {index}, "text": "{"x" * 999}"}}\n'
            Path(folder, f"{index}.jsonl").write_text(row * 1000)
        for read in reads:
            sum(read(Path(folder)))


def weigh(name: str, folder: Path, reads: int) -> dict[str, float]:
    if name in ON_RAY:
        warm_ray(READERS[name])
    with PeakMemory() as peak:
        rows = [sum(READERS[name](folder)) for _ in range(reads)]
    return {"mebibytes": peak.mebibytes, "rows": rows[-1]}


if __name__ == "__main__":
    hand_back(weigh(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))

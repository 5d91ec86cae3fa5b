"""Read one messy file with Ray's own reader and with raysafe, and say what each makes of it."""

import json
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import ray

import raysafe

FIRST = {"hash": 18446744073709551615, "day": "2024-05-01", "title": None}
LAST = {"hash": 7, "day": "2024-05-02", "title": "At last", "tags": ["late"]}


def show(title: str, read: Callable[[], ray.data.Dataset]) -> None:
    print(f"\n{title}")
    try:
        rows = read().take_all()
    except Exception as error:
        cause = getattr(error, "cause", error)  # Ray wraps the error of a task.
        print(f"  fails: {type(cause).__name__}: {str(cause).strip().splitlines()[0][:200]}")
        return
    first = max(rows, key=lambda row: row["hash"])
    print(f"  reads {len(rows):,} rows")
    for name in ("hash", "day"):
        is_exact = repr(first[name]) == repr(FIRST[name])
        print(f"  {name}: {first[name]!r} {'is exact' if is_exact else 'was CHANGED'}")


def main() -> None:
    ray.init("local", logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    ray.data.DataContext.get_current().enable_progress_bars = False
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "messy.jsonl")
        rows = [FIRST, *({"hash": n, "day": "2024-05-01"} for n in range(998)), LAST]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        print(f"messy.jsonl has 1,000 rows, from\n  {json.dumps(FIRST)}\nto\n  {json.dumps(LAST)}")

        def with_ray() -> ray.data.Dataset:
            return ray.data.read_json(str(path))

        def with_raysafe() -> ray.data.Dataset:
            return ray.data.read_datasource(raysafe.SafeJSONDatasource(path))

        show("ray.data.read_json(path)", with_ray)
        show("ray.data.read_datasource(SafeJSONDatasource(path))", with_raysafe)

        with path.open("a") as out:
            out.write(json.dumps({"hash": 8, "day": "2024-05-03", "tags": "not a list"}) + "\n")
        print("\nNow one more row has a string for its tags, where the others have a list.")
        logging.getLogger("raysafe").setLevel(logging.ERROR)
        show("ray.data.read_json(path)", with_ray)
        show("ray.data.read_datasource(SafeJSONDatasource(path))", with_raysafe)


if __name__ == "__main__":
    main()

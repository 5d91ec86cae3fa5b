"""The benchmarks' inputs. Each is written once and then reused."""

import gzip
import os
import shutil
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.corpus import write_corpus

Writer = Callable[[Path, float], None]
_MB = 10**6


def _plain(shape: str, megabytes: int, folder: Path, scale: float) -> None:
    write_corpus(shape, int(megabytes * _MB * scale), str(folder / "data.jsonl"))


def _gzip_shards(folder: Path, scale: float) -> None:
    for index in range(8):
        plain = folder / f"{index}.jsonl"
        write_corpus("text", int(128 * _MB * scale), str(plain), seed=index)
        with plain.open("rb") as source, gzip.open(f"{plain}.gz", "wb", 6) as target:
            shutil.copyfileobj(source, target)
        plain.unlink()


def _spoiled(base: str, value: bytes, folder: Path, scale: float) -> None:
    """`base`, with one more key that holds `value` in every thousandth row."""
    source = prepare(base, folder.parent, scale) / "data.jsonl"
    with source.open("rb") as lines, (folder / "data.jsonl").open("wb") as out:
        for index, line in enumerate(lines):
            out.write(line[:-2] + b', "loss": %s}\n' % value if index % 1000 == 999 else line)


def _repeated(folder: Path, scale: float) -> None:
    with (folder / "data.jsonl").open("wb") as out:
        for _ in range(10):
            with (prepare("text", folder.parent, scale) / "data.jsonl").open("rb") as source:
                shutil.copyfileobj(source, out)


def _small_files(folder: Path, scale: float) -> None:
    with (prepare("events", folder.parent, scale) / "data.jsonl").open("rb") as lines:
        for index in range(int(20_000 * scale)):
            (folder / f"{index:05}.jsonl").write_bytes(b"".join(islice(lines, 20)))


INPUTS: dict[str, Writer] = {
    "text": partial(_plain, "text", 1000),
    "events": partial(_plain, "events", 512),
    "text-gzip": _gzip_shards,
    "books": partial(_plain, "books", 512),
    "mixed": partial(_plain, "mixed", 512),
    "chat": partial(_plain, "chat", 512),
    "tokens": partial(_plain, "tokens", 256),
    "small-files": _small_files,
    "text-small": partial(_plain, "text", 20),
    "drift": partial(_plain, "drift", 1000),
    "text-nan": partial(_spoiled, "text", b"NaN"),
    "text-bad": partial(_spoiled, "text", b"oops"),
    "events-nan": partial(_spoiled, "events", b"NaN"),
    "events-bad": partial(_spoiled, "events", b"oops"),
    "text-tenth": partial(_plain, "text", 240),
    "text-tenfold": partial(_plain, "text", 2400),
    "text-huge": _repeated,
}


def prepare(name: str, root: Path, scale: float) -> Path:
    folder = root / f"{name}-{scale:g}"
    if not (folder / "_DONE").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        INPUTS[name](folder, scale)
        os.sync()  # Or the first reader would share the machine with the write-back.
        (folder / "_DONE").touch()
    return folder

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


def _one_gzip(name: str, folder: Path, scale: float) -> None:
    with (
        (prepare(name, folder.parent, scale) / "data.jsonl").open("rb") as source,
        gzip.open(folder / "data.jsonl.gz", "wb", 6) as target,
    ):
        shutil.copyfileobj(source, target)


def _one_array(folder: Path, scale: float) -> None:
    lines = (prepare("events", folder.parent, scale) / "data.jsonl").read_bytes()
    (folder / "data.json").write_bytes(b"[%s]" % lines.rstrip().replace(b"\n", b", "))


def _repeated(folder: Path, scale: float) -> None:
    with (folder / "data.jsonl").open("wb") as out:
        for _ in range(10):
            with (prepare("text", folder.parent, scale) / "data.jsonl").open("rb") as source:
                shutil.copyfileobj(source, out)


def _small_files(folder: Path, scale: float) -> None:
    with (prepare("events", folder.parent, scale) / "data.jsonl").open("rb") as lines:
        for index in range(int(5_000 * scale)):
            (folder / f"{index:05}.jsonl").write_bytes(b"".join(islice(lines, 20)))


def _gzip_shards(folder: Path, scale: float) -> None:
    source = prepare("text-1000", folder.parent, scale) / "data.jsonl"
    with source.open("rb") as lines:
        for index in range(100):
            text = b"".join(lines.readlines(source.stat().st_size // 100))
            (folder / f"{index:03}.jsonl.gz").write_bytes(gzip.compress(text, 1))


INPUTS: dict[str, Writer] = {
    "text": partial(_plain, "text", 400),
    "events": partial(_plain, "events", 150),
    "chat": partial(_plain, "chat", 150),
    "array": _one_array,
    "gzip": partial(_one_gzip, "text"),
    "mixed": partial(_plain, "mixed", 150),
    "books": partial(_plain, "books", 256),
    "tokens": partial(_plain, "tokens", 128),
    "small-files": _small_files,
    "text-small": partial(_plain, "text", 20),
    "text-tenfold": _repeated,
    "text-128": partial(_plain, "text", 128),
    "text-512": partial(_plain, "text", 512),
    "text-1000": partial(_plain, "text", 1000),
    "events-512": partial(_plain, "events", 512),
    "events-1000": partial(_plain, "events", 1000),
    "shards-1000": _gzip_shards,
    "gzip-512": partial(_one_gzip, "text-512"),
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

"""Random rows, shuffled epochs and a resume, as ratios of CPU time in one process.

python -m benchmarks.training GIGABYTES

It takes the stream without its thin wrapper, and so needs no PyTorch.
"""

import gzip
import json
import random
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, islice
from pathlib import Path

import datasets

from benchmarks.isolate import hand_back
from raysafe import Corpus
from raysafe.corpus.order import Seat
from raysafe.corpus.stream import BUFFER_BYTES, Mixture
from raysafe.unpack.codecs import compressing

_SHARDS, _ROW_WORDS, _RANDOM_ROWS, _BATCH = 20, 300, 5000, 32
_SUFFIXES = {"plain": "", "gzip": ".gz", "zstd": ".zst"}


def write_shards(top: Path, gigabytes: float) -> None:
    """The same rows of 2 kB, in a folder for each codec."""
    draw, words = random.Random(0), [f"w{number}" for number in range(30_000)]
    count = int(gigabytes * 1e9 / 2000 / _SHARDS)
    texts = [" ".join(draw.choices(words, k=_ROW_WORDS)) for _ in range(count)]
    for shard in range(_SHARDS):
        rows = ({"id": shard * count + at, "text": text} for at, text in enumerate(texts))
        data = "".join(json.dumps(row) + "\n" for row in rows).encode()
        for codec, suffix in _SUFFIXES.items():
            (top / codec).mkdir(exist_ok=True)
            with open(top / codec / f"{shard:02}.jsonl{suffix}", "wb") as file:
                stream = compressing(file, codec) if suffix else file
                stream.write(data)
                stream.close()


def cpu_seconds(make: Callable[[], Iterable[object]]) -> float:
    start = time.process_time()
    deque(make(), maxlen=0)
    return time.process_time() - start


def shuffled(corpus: Corpus, done: int = 0) -> Iterator[object]:
    return Mixture(corpus, None, 0, BUFFER_BYTES).rows(0, Seat(), done)


def random_row(path: Path) -> float:
    corpus = Corpus(path)
    positions = random.Random(0).choices(range(len(corpus)), k=_RANDOM_ROWS)
    with open(path, "rb") as file:
        offsets = [0, *accumulate(map(len, file))]

        def by_offset(position: int) -> object:
            file.seek(offsets[position])
            return json.loads(file.readline())

        bare = cpu_seconds(lambda: map(by_offset, positions))
    return cpu_seconds(lambda: map(corpus.__getitem__, positions)) / bare


def in_order(folder: Path) -> Iterator[object]:
    for path in sorted(folder.iterdir()):
        with gzip.open(path) as file:
            yield from map(json.loads, file)


def by_datasets(folder: Path) -> Iterable[object]:
    files = sorted(map(str, folder.iterdir()))
    stream = datasets.load_dataset("json", data_files=files, split="train", streaming=True)
    return iter(stream.shuffle(seed=0, buffer_size=10_000))


def peak_bytes(corpus: Corpus) -> int:
    tracemalloc.start()
    deque(shuffled(corpus), maxlen=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(top: Path, gigabytes: float) -> dict[str, float]:
    write_shards(top, gigabytes)
    corpora = {codec: Corpus(top / codec) for codec in _SUFFIXES}
    ratios = {"A random row, over an offset index": random_row(top / "plain/00.jsonl")}
    for codec, corpus in corpora.items():
        rival, name = (in_order, "a plain loop") if codec == "gzip" else (by_datasets, "datasets")
        ours, theirs = partial(shuffled, corpus), partial(rival, top / codec)
        ratios[f"An epoch of {codec}, over {name}"] = cpu_seconds(ours) / cpu_seconds(theirs)
    for codec in ("plain", "gzip"):
        corpus = corpora[codec]
        first, late = (
            min(cpu_seconds(partial(islice, shuffled(corpus, done), _BATCH)) for _ in range(3))
            for done in (0, len(corpus) * 9 // 10)
        )
        ratios[f"The first batch of {codec} after a resume, over an epoch's"] = late / first
    plain = corpora["plain"]
    tenth = plain[: len(plain) // 10]
    ratios["Peak memory, over that for a tenth"] = peak_bytes(plain) / peak_bytes(tenth)
    return ratios


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        hand_back(measure(Path(folder), float(sys.argv[1])))

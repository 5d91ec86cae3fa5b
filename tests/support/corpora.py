"""Draw a folder of small files in mixed forms and codecs, with the rows that `json.loads` gives."""

import bz2
import contextlib
import gzip
import importlib
import io
import json
import lzma
import pkgutil
import tarfile
import zipfile
import zlib
from functools import cache
from typing import NamedTuple
from unittest import mock

import raysafe
from raysafe.unpack.codecs import zstd
from tests.support.reading import put

# With these, a file of a few KB has many ranges and restart points, as one of many MB has.
SMALL = {
    "STEP_BYTES": 1024,
    "BUFFER_BYTES": 1024,
    "CHECKED_BYTES": 512,
    "_FEWEST_RANGES": 32,
    "_SHARD_BYTES": 1024,
    "_LONG_MEMBER_BYTES": 512,
    "_FEWEST_BYTES_APART": 16 << 10,
    "_FEW_CHECKSUMS_BYTES": 0,
    "_RANGES_PER_TASK": 16,
    "_MIN_TASK_BYTES": 128 << 10,
}


class Record(NamedTuple):
    text: str
    line: int  # In a document, its number among the records.


class Input(NamedTuple):
    """A file, or a member of an archive."""

    name: str  # Below the corpus's folder.
    records: list[Record]
    bad_lines: int = 0
    is_damaged: bool = False


class Drawn(NamedTuple):
    inputs: list[Input]  # In the order in which their rows are numbered.
    stored: list[str]  # The names of the files in the folder.


@cache
def _modules():
    names = (each.name for each in pkgutil.walk_packages(raysafe.__path__, "raysafe."))
    stages = ("stores", "unpack", "framing", "scan", "read", "corpus", "tasks")
    return [importlib.import_module(name) for name in names if name.split(".")[1] in stages]


@contextlib.contextmanager
def small_limits():
    with contextlib.ExitStack() as stack:
        for name, value in SMALL.items():
            owners = [module for module in _modules() if name in vars(module)]
            assert owners, name
            for module in owners:
                stack.enter_context(mock.patch.object(module, name, value))
        yield


def _row(rng):
    row = {"id": rng.randrange(10**6), "text": rng.randbytes(rng.randrange(120)).hex() + 'é\n"},{'}
    if rng.random() < 0.5:
        row["meta"] = {"score": rng.choice([0.5, 3, None]), "tags": ["a"] * rng.randrange(3)}
    if rng.random() < 0.3:
        row["mixed"] = rng.choice([[1, "x"], {"k": 2**70}, []])
    return row


def _rows(rng, count, earlier):
    rows = [rng.choice(earlier) if rng.random() < 0.2 else _row(rng) for _ in range(count)]
    earlier += rows[:5]
    return rows


def _as_lines(rng, rows, may_be_bad):
    lines, records, bad = [], [], 0
    for number, row in enumerate(rows):
        if rng.random() < 0.03:
            lines.append("")
        if may_be_bad and number > 3 and rng.random() < 0.05:
            lines += rng.choice([["not json"], ['{"id": }'], ["7"], ["no" * 300] * 4])
        lines.append(json.dumps(row, ensure_ascii=rng.random() < 0.5))
        records.append(Record(lines[-1], len(lines)))
    bad = sum(map(bool, lines)) - len(records)
    end = rng.choice(["\n", "\n", "\r\n"])
    text = rng.choice(["", "", "\ufeff"]) + end.join(lines) + rng.choice([end, end, ""])
    return text if rows else "", records, bad


def _as_document(rng, rows):
    texts = [json.dumps(row, indent=rng.choice([None, 1])) for row in rows]
    text = rng.choice([f"[{','.join(texts)}]", "[\n" + ",\n".join(texts) + "\n]\n"])
    if rng.random() < 0.3:
        text = "\n".join(json.dumps(row, indent=2) for row in rows)
    return text, [Record(each, number) for number, each in enumerate(texts, 1)], 0


def _in_parts(compress):
    return lambda data: b"".join(compress(data[at : at + 1500]) for at in range(0, len(data), 1500))


def _gzip_of_many_blocks(data):
    packer = zlib.compressobj(wbits=31)
    body = _in_parts(lambda part: packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH))(data)
    return body + packer.flush()


_CODECS = [
    *[("", bytes)] * 4,
    *[(".gz", _gzip_of_many_blocks)] * 4,
    (".gz", _in_parts(gzip.compress)),
    (".zst", _in_parts(zstd.compress)),
    (".zst", zstd.compress),
    (".bz2", _in_parts(bz2.compress)),
    (".xz", lambda data: lzma.compress(data, preset=0)),
]


def _file(rng, stem, rows, may_be_bad, codecs=_CODECS):
    if len(rows) < 2 or rng.random() < 0.7:
        suffix, (text, records, bad) = ".jsonl", _as_lines(rng, rows, may_be_bad)
    else:
        suffix, (text, records, bad) = ".json", _as_document(rng, rows)
    codec, pack = rng.choice(codecs)
    return Input(stem + suffix + codec, records, bad), pack(text.encode())


def _archive(rng, stem, earlier, may_be_bad):
    """The members are stored in any order. A zip's are read by name, and a tar's as stored."""
    numbers = rng.sample(range(100), rng.choice([2, 60]))
    codecs = [_CODECS[0]] * 5 + _CODECS
    members = [
        _file(rng, f"m{number:02}", _rows(rng, rng.randrange(5), earlier), may_be_bad, codecs)
        for number in numbers
    ]
    out, suffix = io.BytesIO(), rng.choice([".zip", ".tar", ".tar.gz", ".tar.gz", ".tar.zst"])
    if suffix == ".zip":
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, data in members:
                archive.writestr(member.name, data)
        members.sort()
    else:
        with tarfile.open(fileobj=out, mode="w") as archive:
            for member, data in members:
                info = tarfile.TarInfo(member.name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    pack = {".tar.gz": _gzip_of_many_blocks, ".tar.zst": zstd.compress}.get(suffix, bytes)
    name = stem + suffix
    inputs = [member._replace(name=f"{name}/{member.name}") for member, _ in members]
    return name, inputs, pack(out.getvalue())


def draw_corpus(rng, folder, bad_lines, bad_files):
    """Write two to five files. The first has rows, and all of the fields."""
    earlier = [
        {"id": 0, "text": "", "meta": {"score": 0.5, "tags": ["a"]}, "mixed": []},
        {"id": 1, "text": "", "mixed": {"k": 1}},
    ]
    inputs, stored = [], []
    for number in range(rng.randint(2, 5)):
        stem = rng.choice(["", "", "sub/", "k=1/", "k=2/"]) + f"f{number}"
        if number and rng.random() < 0.25:
            name, own, data = _archive(rng, stem, earlier, bad_lines)
        elif number and bad_files and rng.random() < 0.4:
            name, data = f"{stem}.jsonl.gz", gzip.compress(b'{"lost": 1}\n' * 99)[:-9]
            own = [Input(name, [], is_damaged=True)]
        else:
            first = [] if number else list(earlier)
            rows = first + _rows(rng, rng.choice([0, 1, 9, 80, 80, 150]), earlier)
            file, data = _file(rng, stem, rows, bad_lines)
            name, own = file.name, [file]
        put(folder, data, name)
        stored.append(name)
        inputs.append((name, own))
    return Drawn([each for _, own in sorted(inputs) for each in own], sorted(stored))

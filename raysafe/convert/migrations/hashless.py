"""Tell by its stored rows whether a file continues a source of which there are no hashes.

The first append to an older folder needs this once. From then on each source that it met has them.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, NamedTuple

import pyarrow as pa

from raysafe.blocks.values import decode_table
from raysafe.corpus import Corpus
from raysafe.policies import OnBadLines, OnMixedTypes
from raysafe.read.plan import FILE
from raysafe.read.request import Request
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.store import Store
from raysafe.unpack.codecs import strip_codec_suffix
from raysafe.write.manifest import Source

_BLOCK_BYTES = 16 << 20


class _Digest(NamedTuple):
    """Stands for some rows, in any order."""

    rows: int
    total: int


def suspects(store: Store, sources: Mapping[str, Source], files: Mapping[str, File]) -> list[str]:
    """The sources that these files, given by name, may hold. All would take too long to read."""
    unpacked = (id_of(strip_codec_suffix(store.real_path(file.path))) for file in files.values())
    names = {*files, *unpacked}
    times = {(file.size, file.mtime_ns) for file in files.values()}
    inodes = {_inode(file.version) for file in files.values()} - {None}

    def is_suspect(source: Source) -> bool:
        stamp = source.stamp
        if source.name in names:
            return True
        if stamp is None:
            return False
        return (stamp.size, stamp.mtime_ns) in times or _inode(stamp.version) in inodes

    return [source_id for source_id, source in sources.items() if is_suspect(source)]


def continued(
    request: Request,
    files: Mapping[str, File],
    source_ids: Collection[str],
    stored_rows: Callable[[str], Iterable[pa.Table]],
    partition_columns: Collection[str],
) -> Iterator[tuple[str, str]]:
    """Pairs of a file's name and a source whose rows are the file's first."""
    options = replace(
        request.options,
        on_mixed_types=OnMixedTypes.JSON,
        on_bad_lines=OnBadLines.SKIP,
        bad_lines_path=None,
        max_bad_lines=None,
    )
    quiet = replace(request, options=options, settles_types=False, is_continued=True)
    corpus = Corpus(quiet, request.finder().all_of(files.values(), may_be_none=True))
    ignored = {*partition_columns, *corpus.folder_columns, options.path_column}
    wanted: dict[_Digest, list[str]] = {}
    for source_id in source_ids:
        (of_all,) = deque(_digests(stored_rows(source_id), ignored), maxlen=1)
        wanted.setdefault(of_all, []).append(source_id)
    most_rows = max(digest.rows for digest in wanted)

    names = {file.path: name for name, file in files.items()}
    plan, spec = corpus.plan, corpus.read_spec(corpus.schema, _BLOCK_BYTES)
    owners = [names[plan.files[at].stored.path] for at in plan.ranges[:, FILE].tolist()]
    for name, ranges in groupby(range(len(owners)), owners.__getitem__):
        tables = chain.from_iterable(corpus.task(spec, plan, at, at + 1).tables() for at in ranges)
        for digest in _digests(tables, ignored):
            for source_id in wanted.get(digest, ()):
                yield name, source_id
            if digest.rows >= most_rows:
                break


def _inode(version: str | None) -> str | None:
    return version.partition(" ")[0] if version else None


def _digests(tables: Iterable[pa.Table], ignored: Collection[str | None]) -> Iterator[_Digest]:
    """Of the first row, of the first two, and so on."""
    digest = _Digest(0, 0)
    for table in tables:
        for row in decode_table(table):
            kept = {key: value for key, value in row.items() if key not in ignored}
            digest = _Digest(digest.rows + 1, digest.total + hash(repr(_plain(kept))))
            yield digest


def _plain(value: Any) -> Any:
    """The same whatever schema the value was stored under."""
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value) if value[key] is not None}
    if isinstance(value, list):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value

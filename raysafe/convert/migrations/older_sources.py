"""Find the files of the sources that a manifest before version 3 noted without their text.

Each such source gets the name and the hashes of its file, so that the rest of an append can treat
it as any other. A source whose file is not among this run's input waits for a later run.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, NamedTuple

import pyarrow as pa

from raysafe.blocks.values import decode_table
from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.evidence import Evidence
from raysafe.convert.sources.hashing import measure
from raysafe.convert.sources.names import Input
from raysafe.corpus.reader import Reader
from raysafe.corpus.request import Request
from raysafe.corpus.scanning import scan_input
from raysafe.policies import OnBadLines, OnChangedSource, OnMixedTypes
from raysafe.read.plan import FILE
from raysafe.stores.files import File
from raysafe.write.manifest.entries import Source
from raysafe.write.partitioning.time_keys import folder_columns
from raysafe.write.stored_files import StoredFiles

_BLOCK_BYTES = 16 << 20


class _Digest(NamedTuple):
    """Stands for some rows, in any order."""

    rows: int
    total: int


def hash_older_sources(
    request: Request, stored: StoredFiles, inputs: Mapping[str, Input], on_changed: OnChangedSource
) -> None:
    """Changes the sources in the manifest of `stored`.

    A file that is unchanged is only hashed. One that has changed or moved is its source if it
    starts with the stored rows, and is then converted again in their place.
    """
    assert stored.manifest is not None
    known, rows = stored.manifest.sources, stored.rows_by_source()
    older = {key: source for key, source in known.items() if source.content is None}
    if not older:
        return
    unchanged = Evidence(inputs.values(), known).unchanged_sources()
    chosen = {name: key for name, key in unchanged.items() if key in older}
    others = {name: each for name, each in inputs.items() if name not in unchanged}
    others = {n: e._replace(file=request.finder().as_it_is_now(e.file)) for n, e in others.items()}
    missing = {key: older[key] for key in older.keys() - set(chosen.values())}
    with_rows = {key: source for key, source in missing.items() if rows[key]}
    redone = _by_first_rows(request, stored, others, with_rows)
    for key, source in with_rows.items():
        # Its conversion was left unfinished, so its name is all that is known of it.
        is_unfinished = source.stamp is None and key not in redone.values()
        if is_unfinished and source.name in others and on_changed is not OnChangedSource.KEEP:
            redone.setdefault(source.name, key)

    sources, pinned = chosen | redone, request.finder().as_it_is_now
    calls = {name: (pinned(others.get(name, inputs[name]).file),) for name in sources}
    for name, content in for_each_file(request, measure, calls).items():
        source = known[sources[name]]
        source.content, source.is_open = content, content.can_resume and content.rest_size > 0
        if name in redone:
            for other in known.values():
                other.name = None if other.name == name else other.name
            source.name, source.stamp, source.lacks_rows = name, None, True
            source.inode = inputs[name].inode
    for key in missing.keys() - with_rows.keys():
        del known[key]


def _by_first_rows(
    request: Request,
    stored: StoredFiles,
    inputs: Mapping[str, Input],
    sources: Mapping[str, Source],
) -> dict[str, str]:
    """By name, the source whose rows a file starts with, where there is also other evidence."""
    rows, evidence = stored.rows_by_source(), Evidence(inputs.values(), sources)
    by_size: dict[int, list[str]] = {}
    for key, source in sources.items():
        if source.stamp is not None:
            by_size.setdefault(source.stamp.size, []).append(key)

    def likely_sources(each: Input) -> list[str]:
        alike = by_size.get(each.file.size, [])
        return [
            *evidence.sources_of_same_file(each),
            *evidence.sources_in_place(each),
            *(key for key in evidence.log_places if evidence.is_rotation(key, each)),
            *(key for key in alike if evidence.is_untouched(key, each)),
        ]

    likely = {name: keys for name, each in inputs.items() if (keys := likely_sources(each))}
    if not likely:
        return {}
    files = {name: inputs[name].file for name in likely}
    suspects = {key for keys in likely.values() for key in keys}
    assert stored.manifest is not None
    columns = folder_columns(stored.manifest.settings.get("partition_by", ()))
    pairs = _continued(request, files, suspects, stored.rows_of, columns)
    pairs_with_evidence = [(name, key) for name, key in pairs if key in likely[name]]
    pairs_with_evidence.sort(key=lambda pair: (-rows[pair[1]], likely[pair[0]].index(pair[1])))
    chosen: dict[str, str] = {}
    taken = set()
    for name, key in pairs_with_evidence:
        if name not in chosen and key not in taken:
            chosen[name] = key
            taken.add(key)
    return chosen


def _continued(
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
    listed = request.finder().all_of(files.values(), may_be_none=True)
    scanned = scan_input(replace(request, options=options), listed, counts_rows=True)
    reader = Reader(scanned, follows_rows=True)
    reader.finish_plan()
    ignored = {*partition_columns, *reader.folder_columns, options.path_column}
    wanted: dict[_Digest, list[str]] = {}
    for source_id in source_ids:
        (of_all,) = deque(_digests(stored_rows(source_id), ignored), maxlen=1)
        wanted.setdefault(of_all, []).append(source_id)
    most_rows = max(digest.rows for digest in wanted)

    names = {file.path: name for name, file in files.items()}
    plan, spec = reader.plan, reader.tasks.read_spec(reader.schema, _BLOCK_BYTES)
    owners = [names[plan.files[at].stored.path] for at in plan.ranges[:, FILE].tolist()]
    for name, ranges in groupby(range(len(owners)), owners.__getitem__):
        tables = chain.from_iterable(
            reader.tasks.task(spec, plan, at, at + 1).tables() for at in ranges
        )
        for digest in _digests(tables, ignored):
            for source_id in wanted.get(digest, ()):
                yield name, source_id
            if digest.rows >= most_rows:
                break


def _digests(tables: Iterable[pa.Table], ignored: Collection[str | None]) -> Iterator[_Digest]:
    """Yield the digest of the first row, then that of the first two, and so on."""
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

"""The driver's end of `write_json` and `write_parquet`: from staged files to a finished folder."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from raysafe.scan.tasks import Mapper
from raysafe.write import one_schema
from raysafe.write.folder import Folder, Move
from raysafe.write.jsonl import is_json_file
from raysafe.write.one_schema import Stored
from raysafe.write.parquet import Parquet, is_parquet_file
from raysafe.write.staging import Staged, Stager


def named(folder: Folder, staged: Sequence[Staged], suffix: str, first: int = 0) -> list[Move]:
    return [
        (file.name, f"{file.partition}part-{folder.id}-{number:06}{suffix}")
        for number, file in enumerate(staged, first)
    ]


def publish_json(
    folder: Folder, stager: Stager, staged: Sequence[Staged], overwrites: bool
) -> None:
    deleted = folder.replaced_by(staged, is_json_file) if overwrites else []
    folder.commit(named(folder, staged, stager.format.suffix), [], deleted, folder.marker())


def publish_parquet(
    folder: Folder,
    stager: Stager,
    staged: Sequence[Staged],
    old: dict[str, Stored] | None,
    mapper: Mapper,
) -> None:
    """`old` are the files that stay. None: they are overwritten."""
    assert isinstance(stager.format, Parquet)
    deleted = folder.replaced_by(staged, is_parquet_file) if old is None else []
    moves = {path: name for name, path in named(folder, staged, stager.format.suffix)}
    files, schemas = dict(old or {}), dict[bytes, pa.Schema]()
    for path, file in zip(moves, staged, strict=True):
        schema = schemas.setdefault(bytes(file.schema.serialize()), file.schema)
        files[path] = Stored(posixpath.join(folder.staging, file.name), schema, file.size)
    schema = one_schema.merged_schema(folder.store, list(files.values()), [], mapper)
    differing = one_schema.differing(files, schema)
    stager = replace(stager, format=replace(stager.format, schema=schema))
    results = one_schema.rewritten(stager, [files[path] for path in differing], mapper)
    renamed = {path: file.name for path, file in zip(differing, results, strict=True)}
    new = [(renamed.pop(path, name), path) for path, name in moves.items()]
    folder.commit(new, [(name, path) for path, name in renamed.items()], deleted, folder.marker())

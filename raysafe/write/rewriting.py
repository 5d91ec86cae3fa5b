"""Write stored files again: under another schema, joined, or without some sources' rows."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, arrays_at
from raysafe.errors import FileError
from raysafe.messages import printable
from raysafe.schema.rescuing import Targets, with_kept_types
from raysafe.stores.files import File
from raysafe.stores.store import Store
from raysafe.write.files import DataFile, checksum_of
from raysafe.write.manifest.runs import Run, RunQueue, TracedRows, count_rows
from raysafe.write.staging import Stager

Edit = Callable[[str, pa.Table], pa.Table]  # Is given a file's path, and one of its tables.


def foreign_file(path: str, problem: str) -> FileError:
    """The error for a data file whose rows the manifest cannot trace to their sources."""
    return FileError(
        f"{printable(path)} {problem}, so an append could double or lose rows. Put back the "
        "files as they were written, or move it out of the folder: the sources of missing files "
        "are then converted again, as far as they still exist, unless their partition is gone."
    )


def require_unchanged(store: Store, file: DataFile) -> None:
    def attempt() -> str:
        return checksum_of(store.try_stream(File(file.path, file.size, None)))

    if file.checksum is not None and store.call("read", file.path, attempt) != file.checksum:
        raise foreign_file(file.path, "is not as it was written")


def under_new_schema(stager: Stager, types: Targets, file: DataFile) -> DataFile:
    """The file under the stager's schema. Values that are not of these `types` are rescued."""
    require_unchanged(stager.store, file)
    stager = replace(stager, format=stager.format.in_place_of(stager.store, file))
    rows = (
        TracedRows(with_kept_types(table, types), [])
        for table in stager.format.read(stager.store, file)
    )
    return replace(stager.stage_one_file(file.partition, rows), runs=file.runs)


def edited(stager: Stager, edit: Edit, file: DataFile) -> DataFile:
    require_unchanged(stager.store, file)
    tables = stager.format.read(stager.store, file)
    rows = (TracedRows(edit(file.path, table), []) for table in tables)
    return replace(stager.stage_one_file(file.partition, rows), runs=file.runs)


def joined(stager: Stager, files: Sequence[DataFile]) -> DataFile:
    """One file with the rows of several of one partition."""
    for file in files:
        require_unchanged(stager.store, file)
    rows = (each for file in files for each in _traced(stager, file))
    return stager.stage_one_file(files[0].partition, rows)


def without_sources(stager: Stager, sources: Collection[str], file: DataFile) -> DataFile:
    require_unchanged(stager.store, file)
    others = (rows for rows in rows_by_run(stager, file) if rows.runs[0].source not in sources)
    return stager.stage_one_file(file.partition, others)


def without_first_rows(stager: Stager, counts: Mapping[str, int], file: DataFile) -> DataFile:
    """Leaves out so many rows of each source, from the file's start."""

    def others() -> Iterator[TracedRows]:
        left = dict(counts)
        for table, (run,) in rows_by_run(stager, file):
            dropped = min(left.get(run.source, 0), run.rows)
            left[run.source] = left.get(run.source, 0) - dropped
            if dropped < run.rows:
                yield TracedRows(table.slice(dropped), [Run(run.source, run.rows - dropped)])

    return stager.stage_one_file(file.partition, others())


def sources_with_values(stager: Stager, work: tuple[DataFile, Sequence[FieldPath]]) -> set[str]:
    """The sources whose rows in the file hold a value in one of the fields."""
    file, paths = work
    if not all(run.rows for run in file.runs):  # Another program wrote it.
        file = replace(file, runs=[])
    found = set()
    queue = RunQueue(file.runs or None)
    for table in stager.format.read(stager.store, file):
        start = 0
        for run in queue.take(table.num_rows):
            rows = table.slice(start, run.rows)
            arrays = (array for path in paths for array in arrays_at(rows, path))
            if any(array.null_count < len(array) for array in arrays):
                found.add(run.source)
            start += run.rows
    return found


def rows_by_run(stager: Stager, file: DataFile) -> Iterator[TracedRows]:
    """The file's rows, in tables of one source each."""
    for table, runs in _traced(stager, file):
        start = 0
        for run in runs:
            yield TracedRows(table.slice(start, run.rows), [run])
            start += run.rows


def _traced(stager: Stager, file: DataFile) -> Iterator[TracedRows]:
    queue, seen = RunQueue(file.runs), 0
    for table in stager.format.read(stager.store, file):
        yield TracedRows(table, queue.take(table.num_rows))
        seen += table.num_rows
    if seen != count_rows(file.runs):
        raise foreign_file(file.path, "does not have the rows that the manifest lists")

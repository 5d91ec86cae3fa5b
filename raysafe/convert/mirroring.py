"""`convert --mirror`: one output file for each input file."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.advice import cure
from raysafe.blocks.layout import offsets_of
from raysafe.convert.commit_timer import CommitTimer
from raysafe.convert.losses import warn_about_losses
from raysafe.convert.outcome import Outcome
from raysafe.convert.output_schema import settle_schema
from raysafe.convert.target import Target
from raysafe.corpus.reader import Reader
from raysafe.corpus.request import Request
from raysafe.corpus.row_options import Settings
from raysafe.corpus.scanning import scan_input
from raysafe.errors import OptionError
from raysafe.progress import progress_bar
from raysafe.read.plan import FILE
from raysafe.read.schemas import with_a_column
from raysafe.read.task import Task
from raysafe.tasks.mapping import batched, for_size, task_bytes
from raysafe.write.destinations.folder import Folder
from raysafe.write.files import DataFile
from raysafe.write.mirror import names
from raysafe.write.mirror.assembling import stage_output
from raysafe.write.mirror.inputs import listed_inputs, read_digests, scanned_inputs, with_versions
from raysafe.write.mirror.output import Mirror, MirroredFile, plan_for
from raysafe.write.mirror.planning import MirrorPlan
from raysafe.write.mode import Mode
from raysafe.write.outputs import OutputKind
from raysafe.write.staging import Stager
from raysafe.write.transaction import Transaction

_BLOCK_BYTES = 64 << 20


class _Work(NamedTuple):
    """Some output files, and the task that reads their inputs. Inputs without rows need none."""

    files: list[MirroredFile]
    rows: list[int]  # Of each file.
    task: Task | None


def convert_to_mirror(request: Request, target: Target, settings: Settings) -> Outcome:
    names.require_no_other_layout("partition_by", target.partition_by, target.limits)
    if request.options.growing:
        raise names.not_with_a_mirror("growing")
    if target.to is OutputKind.DELTA:
        raise OptionError(f"A Delta table names its own files, so it takes no {cure(mirror=True)}.")
    store, (path,), _ = target.location
    names.InputPlace.of(request.location).require_apart(store, path)
    files = request.list_files()
    versioned = with_versions(request, files) if target.mode is Mode.APPEND else files
    inputs = listed_inputs(request, versioned, settings)

    with Folder(store, path, target.format, marks_success=True, is_mirror=True) as folder:
        target.require_room(folder)
        digests = partial(read_digests, request, versioned)
        plan = plan_for(folder, target.mode, inputs, target.policies, digests)
        mirror = Mirror(folder, target.format, target.mode, request.mapper, plan)
        mirror.files_to_make(inputs)  # A name that no output can have must not wait for the scan.
        if target.overwrites:
            warn_about_losses(request, target, folder, [])
        transaction = Transaction(mirror.stored, on_mixed_types=request.options.on_mixed_types)
        outcome = _outcome_of(plan, target, path)
        outcome.renamed_sources = [files[number].name for number in plan.renamed]
        if plan.left:
            scanned = scan_input(request, files, counts_rows=True)
            scanned.require_rows()
            reader = Reader(scanned)
            reader.finish_plan()
            _convert(reader, plan.left, settings, target, mirror, transaction, outcome)
        elif not transaction.is_up_to_date():
            transaction.commit([])
    outcome.note_effects(transaction.effects)
    return outcome


def _outcome_of(plan: MirrorPlan, target: Target, path: str) -> Outcome:
    outcome = Outcome(path, target.format.title, target.appends)
    outcome.replaced_sources = len(plan.replaced)
    outcome.new_sources = len(plan.left) - len(plan.replaced)
    outcome.unchanged_sources = len(plan.names) - len(plan.left)
    return outcome


def _convert(
    reader: Reader,
    left: Sequence[int],
    settings: Settings,
    target: Target,
    mirror: Mirror,
    transaction: Transaction,
    outcome: Outcome,
) -> None:
    """Convert the files at the positions `left`. An append commits as it goes."""
    inputs = scanned_inputs(reader, settings)
    files = dict(zip(left, mirror.files_to_make(inputs), strict=True))
    if target.format.has_schema:
        in_folders = mirror.columns_in_folders(inputs)
        schema = settle_schema(reader, transaction, in_folders, has_dropped_rows=False)
        schema = with_a_column(pa.schema([f for f in schema if f.name not in in_folders]))
    else:
        reader.settle_types()
        schema = reader.schema
    outcome.note_read(reader)

    size = sum(reader.plan.files[number].size for number in left)
    mapper = reader.request.mapper if target.uses_cluster else for_size(reader.request.mapper, size)
    tasks = _work(reader, schema, files, task_bytes(size))
    staged: list[DataFile] = []
    timer = CommitTimer()
    with progress_bar("Writing", size, reader.request.shows_progress) as advance:
        for done in mapper(partial(_stage, transaction.stager), tasks):
            numbers = left[outcome.output_files : outcome.output_files + len(done)]
            advance(sum(reader.plan.files[number].size for number in numbers))
            staged += done
            mirror.note(done)
            outcome.note_files(done)
            if target.mode is Mode.APPEND and outcome.output_files < len(left) and timer.is_due():
                with timer.timing():
                    transaction.commit(staged, is_last=False)
                staged = []
    transaction.commit(staged)
    transaction.warn()


def _work(
    reader: Reader, schema: pa.Schema, files: dict[int, MirroredFile], most_bytes: int
) -> Iterator[_Work]:
    """`files` are given by their inputs' positions. Members that share a stream share a task."""
    left = list(files)
    plan = reader.plan.where(np.isin(reader.plan.ranges[:, FILE], left))
    spec = replace(reader.tasks.read_spec(schema, _BLOCK_BYTES), threads=2 if len(left) == 1 else 1)
    bounds = plan.ranges[:, FILE].searchsorted(np.arange(len(plan.files) + 1))
    rows = np.diff(offsets_of(np.asarray(plan.rows))[bounds])
    for numbers in batched(
        left,
        lambda number: plan.files[number].size,
        most_bytes,
        lambda earlier, later: plan.files[later].follows_in_stream(plan.files[earlier]),
    ):
        start, stop = int(bounds[numbers[0]]), int(bounds[numbers[-1] + 1])
        task = reader.tasks.task(spec, plan, start, stop) if start < stop else None
        yield _Work([files[number] for number in numbers], rows[numbers].tolist(), task)


def _stage(stager: Stager, work: _Work) -> list[DataFile]:
    queue = _RowQueue(iter(()) if work.task is None else work.task.tables())
    staged = []
    for file, rows in zip(work.files, work.rows, strict=True):
        prepared = (part for table in queue.take(rows) for part in stager.format.prepare(table))
        staged.append(stage_output(stager, file, prepared))
    queue.finish()
    return staged


class _RowQueue:
    """Hands out the rows of some tables, a given number at a time."""

    def __init__(self, tables: Iterator[pa.Table]) -> None:
        self._tables, self._rest = tables, pa.table({})

    def take(self, rows: int) -> Iterator[pa.Table]:
        while rows:
            table = self._rest if self._rest.num_rows else next(self._tables)
            count = min(rows, table.num_rows)
            self._rest, rows = table.slice(count), rows - count
            yield table.slice(0, count)

    def finish(self) -> None:
        """Let the read come to its end, where it checks that it has given the rows of the scan."""
        deque(self._tables, maxlen=0)

"""Cut an input into the tasks that read and stage it, and run them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysafe.corpus.reader import Reader
from raysafe.progress import progress_bar
from raysafe.read import plan as column
from raysafe.read.plan import Plan
from raysafe.read.task import Task
from raysafe.tasks.mapping import Mapper
from raysafe.write.files import DataFile
from raysafe.write.manifest.runs import Run, extend_runs
from raysafe.write.staging import Stager

TASK_BYTES = 64 << 20
_FILES_PER_TASK = 4096
_BLOCK_BYTES = 64 << 20


class Done(NamedTuple):
    """What one task has staged."""

    staged: list[DataFile]
    sources: set[str]  # That it has read from.
    ends_a_source: bool  # No source has rows both in it and in a later task.
    is_last: bool


class _Work(NamedTuple):
    """A read task of `convert`, with the rows that each source gives if those are traced."""

    task: Task
    runs: list[Run] | None


def run_tasks(
    reader: Reader, schema: pa.Schema, stager: Stager, ids: Mapping[str, str] | None, mapper: Mapper
) -> Iterator[Done]:
    """Yield each task's result in order. With `ids`, by path, each row is traced to its source."""
    plan = reader.plan
    if not len(plan.ranges):
        return
    text_bytes = plan.ranges[:, column.TEXT_BYTES]
    count = max(math.ceil(text_bytes.sum() / TASK_BYTES), len(plan.files) // _FILES_PER_TASK)
    cuts = plan.cuts(count, text_bytes, None)
    owners: list[str] = []
    if ids is not None:
        owners = [ids[plan.files[at].stored.path] for at in plan.ranges[:, column.FILE].tolist()]
        cuts = _between_sources(cuts, owners, text_bytes)
    spec = replace(reader.tasks.read_spec(schema, _BLOCK_BYTES), threads=2 if len(cuts) == 2 else 1)
    work = (
        _Work(reader.tasks.task(spec, plan, a, b), _runs(plan, owners, a, b))
        for a, b in pairwise(cuts)
    )
    results = mapper(partial(_stage, stager), work)
    with progress_bar("Writing", int(text_bytes.sum()), reader.request.shows_progress) as advance:
        for (start, stop), staged in zip(pairwise(cuts), results, strict=True):
            advance(int(text_bytes[start:stop].sum()))
            sources = set(owners[start:stop])
            ends_a_source = sources.isdisjoint(owners[stop : stop + 1])
            yield Done(staged, sources, ends_a_source, is_last=stop == cuts[-1])


def _between_sources(cuts: list[int], owners: list[str], text_bytes: np.ndarray) -> list[int]:
    """Move each cut to the nearest end of a source, if that is within half a task.

    Only there can an append publish its work so far.
    """
    inner_ends = (at for at in range(1, len(owners)) if owners[at] != owners[at - 1])
    ends = np.array([0, *inner_ends, len(owners)])
    before = np.append(0, np.cumsum(text_bytes))
    reach = before[-1] / (len(cuts) - 1) / 2
    moved = set()
    for cut in cuts:
        following = int(ends.searchsorted(cut))
        near = ends[max(following - 1, 0) : following + 1]
        distances = np.abs(before[near] - before[cut])
        moved.add(int(near[distances.argmin()]) if distances.min() < reach else cut)
    return sorted(moved | {0, len(owners)})


def _runs(plan: Plan, owners: list[str], start: int, stop: int) -> list[Run] | None:
    if not owners or plan.rows is None:
        return None
    runs: list[Run] = []
    extend_runs(runs, map(Run, owners[start:stop], plan.rows[start:stop].tolist()))
    return runs


def _stage(stager: Stager, work: _Work) -> list[DataFile]:
    return stager.stage(work.task.tables(), work.runs)

"""Work that can only follow the scan, because it needs the schema or the line numbers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from raysafe.io.pieces import Piece, can_split, range_bytes
from raysafe.reader import plan as unit
from raysafe.reader.jobs import Mapper, run_jobs
from raysafe.reader.plan import Plan, scanned_units
from raysafe.reader.scanner import ScanSpec, scan_pieces
from raysafe.reader.task import ReadSpec, keep_bad_lines


def refine(
    plan: Plan, sizes_of: Callable[[Plan], np.ndarray], limit: int, spec: ScanSpec, mapper: Mapper
) -> Plan:
    """Scan again, in finer segments, each unit of several rows that might pass `limit`.

    Ray joins a task's blocks, so only small tasks give small blocks.
    """
    can_cut = np.array([can_split(file, spec.format) for file in plan.files])
    count = 0
    while len(plan.units) > count:  # Several rows on one line cannot be cut.
        units, sizes, count = plan.units, sizes_of(plan), len(plan.units)
        is_large = (sizes > limit) & (units[:, unit.OBJECTS] + units[:, unit.OTHERS] > 1)
        is_large &= can_cut[units[:, unit.FILE]] & (units[:, unit.IS_LINES] == 1)
        large = units[is_large]
        if not len(large):
            break
        fitting = int((large[:, unit.TEXT_BYTES] * limit / sizes[is_large]).min())
        spec = replace(spec, segment_bytes=max(fitting // 3, 1))
        rows = large.tolist()
        pieces = [
            Piece(plan.files[u[unit.FILE]], u[unit.START], u[unit.STOP], is_lines=True)
            for u in rows
        ]
        total = int(large[:, unit.TEXT_BYTES].sum())
        results = run_jobs(partial(scan_pieces, spec), pieces, total, mapper)
        parts = [units[~is_large]]
        for row, found in zip(rows, results, strict=True):
            parts.append(scanned_units([(row[unit.FILE], found)]))
            parts[-1][:, unit.LINE] += row[unit.LINE] - 1
        units = np.concatenate(parts)
        plan = replace(plan, units=units[np.lexsort((units[:, unit.START], units[:, unit.FILE]))])
    return plan


def keep_all_bad_lines(plan: Plan, spec: ReadSpec, mapper: Mapper) -> None:
    """Reread the scan's ranges that hold bad lines. The ranges fix the kept files' names."""
    assert plan.rows_column is not None
    ranges: dict[tuple[int, int], Piece] = {}
    dirty = set()
    units = plan.units
    clean = unit.are_clean(units, plan.rows_column)
    for at in np.flatnonzero(np.isin(units[:, unit.FILE], units[~clean, unit.FILE])):
        row = units[at].tolist()
        file = plan.files[row[unit.FILE]]
        key = row[unit.FILE], row[unit.START] // range_bytes(file, spec.format)
        first = Piece(file, row[unit.START], 0, row[unit.LINE], is_lines=bool(row[unit.IS_LINES]))
        ranges[key] = ranges.get(key, first)._replace(stop=row[unit.STOP])
        if not clean[at]:
            dirty.add(key)
    pieces = [ranges[key] for key in sorted(dirty)]
    total = sum(piece.stop - piece.start for piece in pieces)
    for _ in run_jobs(partial(keep_bad_lines, spec), pieces, total, mapper):
        pass

"""How large ranges are in Arrow, and a finer plan where they are too large for a block."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raysafe.decode.widths import widths_of
from raysafe.options import Options
from raysafe.read.plan import FILE, ITEMS, TEXT_BYTES, Plan, scanned_plan
from raysafe.scan.full_scan import FullScan, power_of_two
from raysafe.scan.range_scan import ScanSpec
from raysafe.tasks.mapping import Mapper


def range_sizes(plan: Plan, schema: pa.Schema, options: Options, has_folders: bool) -> np.ndarray:
    """Upper bounds, if the ranges were scanned under `max_block_bytes`."""
    text = plan.ranges[:, TEXT_BYTES] * (2 if options.include_record else 1)
    if plan.rows is None:
        return text
    widths = widths_of(schema)
    row = widths.row
    if options.include_paths or has_folders:
        row += 2 * max(len(file.path.encode(errors="replace")) for file in plan.files)
    slots = plan.rows * row + plan.ranges[:, ITEMS] * widths.item + widths.table
    return np.asarray(text + np.ceil(slots).astype(np.int64))


def refined(
    plan: Plan, limit: int, sizes_of: Callable[[Plan], np.ndarray], spec: ScanSpec, mapper: Mapper
) -> Plan:
    """Scan again on a finer grid where a range of several rows might pass `limit`.

    Ray joins a task's blocks, so only small tasks give small blocks. How much room nulls take is
    known only once the schema is.
    """
    while spec.grid.text > 1:
        sizes = sizes_of(plan)
        can_cut = np.array([plan.layout(i).form.is_seekable for i in range(len(plan.files))])
        is_large = (sizes > limit) & (np.asarray(plan.rows) > 1) & can_cut[plan.ranges[:, FILE]]
        if not is_large.any():
            break
        fitting = (plan.ranges[is_large, TEXT_BYTES] * limit // sizes[is_large]).min()
        cell = power_of_two(min(int(fitting), spec.grid.text) // 2)
        spec = replace(spec, grid=spec.grid._replace(text=cell))
        scan = FullScan(spec, mapper, shows_progress=False)
        finer = scanned_plan(plan.files, scan.run(plan.files))
        if len(finer.ranges) == len(plan.ranges) and cell < limit // 1024:
            break  # Several rows on one line cannot be cut.
        plan = replace(finer, rows_column=plan.rows_column)
    return plan

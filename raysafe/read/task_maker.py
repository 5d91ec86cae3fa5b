"""Make the read tasks of one input, for any choice of its columns and ranges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from raysafe.blocks.absence import unmarked
from raysafe.decode.row_spec import pack
from raysafe.options import FieldName, Options
from raysafe.read.columns import FolderValues
from raysafe.read.plan import Plan
from raysafe.read.schemas import Schemas
from raysafe.read.sizes import range_sizes
from raysafe.read.tables import ReadSpec
from raysafe.read.task import Task
from raysafe.scan.bad_lines import BadLinesFolder
from raysafe.schema.selection import select
from raysafe.stores.store import Store


@dataclass(frozen=True)
class TaskMaker:
    """All that the tasks of an input need, apart from their ranges."""

    store: Store
    options: Options
    schemas: Schemas
    partitions: Mapping[str, FolderValues]  # By path.
    bad_lines: BadLinesFolder | None  # None also if a scan has saved the bad lines already.

    @cached_property
    def folder_columns(self) -> set[str]:
        """The columns that `key=value` folders give."""
        return set[str]().union(*self.partitions.values())

    def read_spec(self, output: pa.Schema, max_block_bytes: int) -> ReadSpec:
        """How to read the columns of `output`, which may have more JSON text than the input."""
        rows = self.schemas.row_spec(unmarked(output))
        options = self.options.for_tasks()
        return ReadSpec(self.store, options, rows, pack(output), max_block_bytes, self.bad_lines)

    def spec_of_columns(self, names: Sequence[FieldName], max_block_bytes: int) -> ReadSpec:
        """How to read only some of the columns, or fields inside them."""
        output, partial = select(self.schemas.output, names)
        spec = self.read_spec(output, max_block_bytes)
        return replace(spec, rows=self.schemas.row_spec(output, partial))

    def task(
        self, spec: ReadSpec, plan: Plan, start: int, stop: int, row_limit: int | None = None
    ) -> Task:
        """The task that reads the plan's ranges from `start` up to `stop`."""
        share, known = plan.share(start, stop), self.partitions
        partitions = {file.path: known[file.path] for file in share.files if file.path in known}
        return Task(spec, share, partitions, row_limit)

    def sizes(self, plan: Plan, schema: pa.Schema | None = None) -> np.ndarray:
        """How large each range is in Arrow."""
        return range_sizes(plan, schema or self.schemas.output, self.options, bool(self.partitions))

"""Where the rows of a dataset come from, by Ray's plan of its steps.

Ray has no public way to its plan, so `_plan_of` reads one private attribute. A materialized
dataset has no steps left, and so shows nothing.
"""

from collections.abc import Iterator
from typing import Any

import ray
from ray.data import Dataset

from raysafe.ray_data.context_notes import Read, reads_in
from raysafe.ray_data.datasource import SafeJSONDatasource
from raysafe.udf.seals import Seals

_ADD_COLUMNS = ("Join", "Zip")
_UNIONS = ("Union", "Mix")


def reads_behind(ds: Dataset) -> list[Read]:
    """The reads by raysafe that a run of the dataset would start, each once."""
    return list({read.id: read for read in _reads_in(_plan_of(ds))}.values())


def only_read_behind(ds: Dataset) -> Read | None:
    """The read that gives all rows of the dataset, if the plan shows one."""
    step = _plan_of(ds)
    while len(step.input_dependencies) == 1:
        (step,) = step.input_dependencies
    return None if step.input_dependencies else next(_reads_in(step), None)


def has_column_only_from(ds: Dataset, read: Read, column: str) -> bool:
    """Whether the plan shows that no other source can bring values into this column.

    Another source may only be joined to the rows, and must be known to lack the column.
    """

    def is_clear(step: Any, is_joined: bool) -> bool:
        if any(each.id == read.id for each in _reads_in(step)):
            is_joined = is_joined or type(step).__name__ in _ADD_COLUMNS
        elif (schema := step.infer_schema()) is not None:
            return is_joined and column not in schema.names
        elif not step.input_dependencies:
            return False
        return all(is_clear(earlier, is_joined) for earlier in step.input_dependencies)

    return is_clear(_plan_of(ds), is_joined=False)


def seals_for(ds: Dataset, joins_blocks: bool = False) -> Seals:
    """For a step on this dataset. `joins_blocks`: Ray makes its batches of several blocks.

    Any step after Ray's own union may have joined a read's blocks with others, under its marks.
    """
    names = list(_names_in(_plan_of(ds)))
    run = list(_names_of_steps_run(ds.get_stats_summary())) if "InputData" in names else []
    steps = [name for name in [*names, *run] if name != "InputData"]
    is_in_doubt = any(name.startswith(_UNIONS) for name in steps[0 if joins_blocks else 1 :])
    if "InputData" in names and not run:  # A split leaves no trace of steps, but one of reads.
        is_in_doubt |= len(reads_in(ds.context)) > 1
    return Seals(not is_in_doubt, _task_id)


def _names_in(step: Any) -> Iterator[str]:
    yield type(step).__name__
    for earlier in step.input_dependencies:
        yield from _names_in(earlier)


def _names_of_steps_run(summary: Any) -> Iterator[str]:
    """Those of a materialized dataset, from the last one backwards."""
    yield from (operator.operator_name for operator in reversed(summary.operators_stats))
    for parent in summary.parents:
        yield from _names_of_steps_run(parent)


def _task_id() -> str | None:
    return ray.get_runtime_context().get_task_id()


def _plan_of(ds: Dataset) -> Any:
    """The last step. Each step has those before it as its `input_dependencies`."""
    return ds._logical_plan.dag


def _reads_in(step: Any) -> Iterator[Read]:
    source = getattr(step, "datasource", None)
    if isinstance(source, SafeJSONDatasource):
        yield source._read
    for earlier in step.input_dependencies:
        yield from _reads_in(earlier)

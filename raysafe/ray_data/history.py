"""Whether a union has added rows to a dataset of which its context knows nothing.

The context of a union tells only of its first dataset, so Ray's own records are looked at: the
plan for the steps to come, and the statistics for the steps that `materialize` has run. Each side
of `raysafe.join` has a union of its own, which adds no row to the result and is not counted.
"""

import contextlib
import io
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ray.data import Dataset

_OUR_READ = "Read[ReadSafeJSON]"
_JOIN_SIDE = "MapBatches(pack_side)"  # In `join.py`, one union follows each such step.


def may_have_foreign_rows(ds: Dataset) -> bool:
    """Whether a union may have added rows from a source that the context will not hear of.

    A read of ours makes itself known when it runs. A table in memory, another reader and a
    materialized dataset do not.
    """
    plan = _plan_of(ds)
    if _has_a_union(plan) and any(_OUR_READ not in source for source in _sources_in(plan)):
        return True
    return _has_run_a_union(ds)


def _plan_of(ds: Dataset) -> str:
    """The tree of steps to come. Each has a line, and its inputs are indented below it."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        ds.explain()
    return printed.getvalue().strip().split("\n\n")[0]  # The later plans repeat the first.


def _has_a_union(plan: str) -> bool:
    return plan.count("Union[") + plan.count("Mix[") > plan.count(_JOIN_SIDE)


def _sources_in(plan: str) -> Iterator[str]:
    """The steps that have no input."""
    for step, following in pairwise([*plan.splitlines()[1:], ""]):
        if following.find("+- ") <= step.find("+- "):
            yield step


def _has_run_a_union(ds: Dataset) -> bool:
    for name in _operator_names(ds.get_stats_summary()):
        is_union = name.startswith(("UnionOperator(", "Mix("))
        if is_union and not name.endswith(f"{_JOIN_SIDE}, Input)"):
            return True
    return False


def _operator_names(summary: Any) -> Iterator[str]:
    for operator in summary.operators_stats:
        yield operator.operator_name
    for parent in summary.parents:
        yield from _operator_names(parent)

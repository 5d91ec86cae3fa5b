"""The map function that runs work as Ray tasks."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysafe.errors import OptionError, RaySafeError
from raysafe.ray_data.connect import ensure_ray

_TASKS_PER_CPU = 4
_FEWEST_QUEUED_CPUS = 16  # Waiting tasks are what makes an autoscaler add nodes.
_RECOUNT_SECONDS = 5  # The cluster may grow during a scan.


def cluster_cpus() -> int:
    return max(int(ray.cluster_resources().get("CPU", 0)), 1) if ray.is_initialized() else 1


def driver_node() -> str:
    """The node for tasks on local:// paths. Without CPUs they would wait there for ever."""
    node = ray.get_runtime_context().get_node_id()
    if not any(n["NodeID"] == node and n["Resources"].get("CPU") for n in ray.nodes()):
        raise OptionError(
            "local:// paths are read on the driver's node, which has no CPUs for Ray tasks. "
            "Give it some, or put the data on shared storage."
        )
    return str(node)


def _attempt(work: Callable[[Any], Any], task: Any) -> Any:
    """Return a user's error, so that the driver can raise it without Ray's traceback."""
    try:
        return work(task)
    except RaySafeError as error:
        return error


def ray_map(
    work: Callable[[Any], Any],
    tasks: Iterable[Any],
    driver_only: bool = False,
    most: int | None = None,
    remote_args: dict[str, Any] | None = None,
) -> Iterator[Any]:
    """Like `map`, with a bounded number of tasks under way. Starts a local Ray if none runs."""
    ensure_ray()
    strategy: Any = "SPREAD"
    if driver_only:
        strategy = NodeAffinitySchedulingStrategy(driver_node(), soft=False)
    options = {"name": "raysafe", "scheduling_strategy": strategy, **(remote_args or {})}
    remote = ray.remote(_attempt).options(**options)
    pending: deque[Any] = deque()
    room, counted_at = 0, -float("inf")
    try:
        for task in tasks:
            if time.monotonic() > counted_at + _RECOUNT_SECONDS:
                room = most or _TASKS_PER_CPU * max(cluster_cpus(), _FEWEST_QUEUED_CPUS)
                counted_at = time.monotonic()
            pending.append(remote.remote(work, task))
            while len(pending) >= room:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())
    finally:
        if ray.is_initialized():
            for unwanted in pending:
                with contextlib.suppress(Exception):
                    ray.cancel(unwanted)


def _result(reference: Any) -> Any:
    result = ray.get(reference)
    if isinstance(result, RaySafeError):
        raise result
    return result

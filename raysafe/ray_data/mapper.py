"""The map function that runs work as Ray tasks."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysafe.errors import OptionError, RaySafeError
from raysafe.ray_data.connect import ensure_ray
from raysafe.tasks.mapping import bounded_map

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
            "local:// paths are read on this node, which has no CPUs for Ray tasks. "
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

    def start(task: Any) -> _RayTask:
        return _RayTask(remote.remote(work, task))

    yield from bounded_map(start, tasks, _Room(most).size)


class _RayTask(NamedTuple):
    """A task that Ray has been given."""

    reference: Any

    def result(self) -> Any:
        result = ray.get(self.reference)
        if isinstance(result, RaySafeError):
            raise result
        return result

    def cancel(self) -> None:
        if ray.is_initialized():
            with contextlib.suppress(Exception):
                ray.cancel(self.reference)


class _Room:
    """How many tasks may be under way. Unless the user has said, that follows the cluster."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._size, self._counted_at = 0, -float("inf")

    def size(self) -> int:
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            self._size = self._most or _TASKS_PER_CPU * max(cluster_cpus(), _FEWEST_QUEUED_CPUS)
            self._counted_at = time.monotonic()
        return self._size

"""Where the tasks of a command or a conversion run: on a Ray cluster, or else on this machine."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from raysafe.tasks.mapping import Mapper
from raysafe.tasks.pool import LocalWorkers


class Workers(contextlib.ExitStack):
    """The workers of one job, inside a `with` block. Ray is imported only for a cluster.

    Args:
        address: A Ray cluster, which is joined at once. Without one, that of `RAY_ADDRESS` is
            joined when an input first turns out to be large.
        count: The most tasks at a time.
    """

    def __init__(self, address: str | None, count: int | None) -> None:
        super().__init__()
        self._address, self._count = cluster_address(address), count
        self._is_named, self._has_ray = address is not None, False

    def __enter__(self) -> "Workers":
        if self._is_named:
            self._join_cluster()
        return self

    def mapper(self, driver_only: bool) -> Mapper:
        """With `driver_only`, tasks on a cluster stay on this node, since only it has the files."""
        if self._address:
            return partial(self._map_on_ray, driver_only)
        return self.enter_context(LocalWorkers(self._count)).map

    def _map_on_ray(
        self, driver_only: bool, work: Callable[[Any], Any], tasks: Iterable[Any]
    ) -> Iterator[Any]:
        self._join_cluster()
        from raysafe.ray_data.mapper import ray_map

        return ray_map(work, tasks, driver_only, most=self._count)

    def _join_cluster(self) -> None:
        if self._address and not self._has_ray:
            from raysafe.ray_data.connect import quiet_ray

            self.enter_context(quiet_ray(self._address))
            self.enter_context(contextlib.redirect_stdout(sys.stderr))  # Ray prints tasks' output.
            self._has_ray = True


def cluster_address(address: str | None) -> str | None:
    return address or os.environ.get("RAY_ADDRESS")

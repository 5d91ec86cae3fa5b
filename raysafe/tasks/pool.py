"""The map function that runs work in processes on this machine."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any

from raysafe.advice import cure, option
from raysafe.errors import RaySafeError
from raysafe.tasks.machine import default_workers
from raysafe.tasks.mapping import bounded_map

_TASKS_PER_WORKER = 4
_MOST_WORKERS_ON_WINDOWS = 61  # Python's pool refuses more there.


class WorkerError(RaySafeError, OSError):
    """A worker could not start, or ended in the middle of a task."""


class LocalWorkers:
    """A map function, inside a `with` block, whose processes start when it is first called."""

    def __init__(self, count: int | None) -> None:
        self.count = count or default_workers()
        if sys.platform == "win32":
            self.count = min(self.count, _MOST_WORKERS_ON_WINDOWS)
        self._pool: Pool | None = None

    def __enter__(self) -> "LocalWorkers":
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if self._pool is not None:
            self._pool.close()

    def map(self, work: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        # A daemonic process, such as a worker of Celery or of a DataLoader, may have no children.
        if self.count == 1 or multiprocessing.current_process().daemon:
            return map(work, tasks)
        if self._pool is None:
            self._pool = Pool(self.count)
        return self._pool.map(work, tasks)


class Pool:
    """Worker processes that end when the pool is closed, or when this process dies.

    They are never forked from this process, since they would inherit the output folder's lock.
    """

    def __init__(self, workers: int) -> None:
        self._most_pending = _TASKS_PER_WORKER * workers
        context = _context()
        with _starting():
            self._their_end, self._our_end = context.Pipe(duplex=False)
            self._executor = ProcessPoolExecutor(workers, context, _follow, (self._their_end,))

    def map(self, work: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        """Like `map`, with a bounded number of tasks under way. A failure ends all workers."""

        def start(task: Any) -> Future[Any]:
            with _starting(), _deaf_to_ctrl_c():
                return self._executor.submit(work, task)

        try:
            yield from bounded_map(start, tasks, lambda: self._most_pending)
        except GeneratorExit:
            raise
        except BrokenProcessPool:
            self.close()
            raise WorkerError(
                "A worker process was killed, most likely for lack of memory. Its work is not in "
                f"the output. Try fewer {option('workers')}."
            ) from None
        except BaseException:
            self.close()  # No worker may go on writing while its files are cleared away.
            raise

    def close(self) -> None:
        self._our_end.close()
        self._executor.shutdown()
        self._their_end.close()


def _context() -> Any:
    """How workers are started.

    Python's own ways import the program's main module in each worker, which runs a script again
    unless it has a `__main__` guard. loky's way does not. A fork server is quicker, and is used
    where the program has chosen it, as the command does.
    """
    if multiprocessing.get_start_method(allow_none=True) == "forkserver":
        return multiprocessing.get_context("forkserver" if start_fork_server() else "spawn")
    from loky.backend import get_context

    return get_context("loky")


def choose_fork_server() -> None:
    """Let workers come from a fork server. Only a program with a `__main__` guard may do that."""
    if sys.platform == "linux":  # Elsewhere, system libraries do not survive a fork.
        multiprocessing.set_start_method("forkserver", force=True)


def start_fork_server() -> bool:
    """Start the process that imports raysafe once for all workers. Returns whether it runs."""
    if multiprocessing.get_start_method(allow_none=True) != "forkserver":
        return False
    from multiprocessing import forkserver, resource_tracker

    multiprocessing.set_forkserver_preload(["raysafe.convert.run"])
    try:
        resource_tracker.ensure_running()  # Starting it later would unblock Ctrl-C again.
        with _deaf_to_ctrl_c():
            forkserver.ensure_running()
    except OSError:  # Its socket needs a temporary folder with a short name.
        return False
    return True


def _follow(pipe: Connection) -> None:
    """In a worker: end at once when the other end of the pipe is closed."""

    def wait() -> None:
        with contextlib.suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Cannot start worker processes ({error})"
        raise WorkerError(f"{problem}. Pass {cure(workers=1)}.") from None


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A worker that starts meanwhile stays so. A terminal sends Ctrl-C to every process."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

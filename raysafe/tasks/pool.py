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
from typing import Any, NamedTuple

from raysafe.advice import cure, option
from raysafe.errors import RaySafeError
from raysafe.messages import printable
from raysafe.tasks.machine import default_workers
from raysafe.tasks.mapping import bounded_map

_TASKS_PER_WORKER = 4
_MOST_WORKERS_ON_WINDOWS = 61  # Python's pool refuses more there.
_IDLE_SECONDS = 5  # A worker that is told to end between tasks has this long to send its result.

# A worker holds this lock except while it runs a task. See `_follow`.
_between_tasks = threading.Lock()
# Python's own start method says nothing: from 3.14 on, any library may set it to "forkserver".
_uses_fork_server = False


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
        # The executor has no public way to its workers, whose exit codes tell why they ended.
        self._processes = self._executor._processes

    def map(self, work: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        """Like `map`, with a bounded number of tasks under way. A failure ends all workers."""

        def start(task: Any) -> _PoolTask:
            with _starting(), _deaf_to_ctrl_c():
                return _PoolTask(self._executor.submit(_run, work, task))

        try:
            yield from bounded_map(start, tasks, lambda: self._most_pending)
        except GeneratorExit:
            raise
        except BrokenProcessPool as error:
            self.close()
            codes = [process.exitcode for process in self._processes.values()]
            raise WorkerError(_why_broken(error, codes)) from None
        except BaseException:
            self.close()  # No worker may go on writing while its files are cleared away.
            raise

    def close(self) -> None:
        self._our_end.close()
        self._executor.shutdown()
        self._their_end.close()


def _why_broken(error: BrokenProcessPool, exit_codes: list[int | None]) -> str:
    """Once one worker has ended, the pool ends the others, which exit with 0 or by SIGTERM."""
    lost = "Its work is not in the output."
    if error.__cause__ is not None:
        cause = str(error.__cause__).strip("'\n").rpartition("\n")[2]
        return f"A worker's result could not be received ({printable(cause)}). {lost}"
    code = next((code for code in exit_codes if code and code != -signal.SIGTERM), None)
    if code is None:
        return f"A worker process was told to end. {lost}"
    if code > 0:
        return (
            f"A worker process failed with exit code {code}, and may have printed why. {lost} "
            f"Pass {cure(workers=1)} to work without such processes."
        )
    if -code == signal.SIGKILL:
        return (
            f"A worker process was killed, most likely for lack of memory. {lost} Try fewer "
            f"{option('workers')}."
        )
    return f"A worker process crashed ({signal.strsignal(-code)}). {lost}"


class _PoolTask(NamedTuple):
    """A task that the pool has been given."""

    future: Future[Any]

    def result(self) -> Any:
        return self.future.result()

    def cancel(self) -> None:
        """Leave the task alone, since closing the pool ends it.

        Python 3.10 and 3.11 crash the pool's own thread if a worker ends while a cancelled future
        waits. That prints a traceback, and nothing waits for the other workers to end.
        """


def _context() -> Any:
    """How workers are started.

    Python's own ways import the program's main module in each worker, which runs a script again
    unless it has a `__main__` guard. loky's way does not. A fork server is quicker, and is used
    only by our own command.
    """
    if _uses_fork_server:
        return multiprocessing.get_context("forkserver" if start_fork_server() else "spawn")
    from loky.backend import get_context

    return get_context("loky")


def choose_fork_server() -> None:
    """Let workers come from a fork server. Only a program with a `__main__` guard may do that."""
    global _uses_fork_server
    _uses_fork_server = (
        sys.platform == "linux"
    )  # Elsewhere, system libraries do not survive a fork.


def start_fork_server() -> bool:
    """Start the process that imports raysafe once for all workers. Returns whether it runs."""
    if not _uses_fork_server:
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
    """In a worker: end when the other end of the pipe is closed, even in the middle of a task.

    Between tasks the worker may be sending a result, and the pool would wait for ever for the rest
    of it. So the worker then ends as its next task starts, or when the pool lets it go. If neither
    happens, the pool's process has died.
    """

    def wait() -> None:
        with contextlib.suppress(EOFError, OSError):
            pipe.recv_bytes()
        _between_tasks.acquire(timeout=_IDLE_SECONDS)
        os._exit(0)

    _between_tasks.acquire()
    threading.Thread(target=wait, daemon=True).start()


def _run(work: Callable[[Any], Any], task: Any) -> Any:
    """In a worker: run one task, during which `_follow` may end the process."""
    _between_tasks.release()
    try:
        return work(task)
    finally:
        _between_tasks.acquire()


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

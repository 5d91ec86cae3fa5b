"""The pool starts its workers in any script, and ends them quietly and without a hang."""

import os
import signal
import subprocess
import sys

import pytest

from raysafe.tasks.pool import LocalWorkers, WorkerError

PROGRAM = """
import multiprocessing, time
from raysafe.tasks.pool import LocalWorkers, choose_fork_server

def slow(number):
    time.sleep(60 if number else 0.1)
    raise ValueError

def with_a_large_result(number):
    if number == 3:
        raise ValueError
    return bytes(20 << 20)

if __name__ == "__main__":
    choose_fork_server()
    for _ in range(5):
        try:
            with LocalWorkers(2) as workers:
                list(workers.map({work}, range(50)))
        except ValueError:
            print(len(multiprocessing.active_children()))
"""


@pytest.mark.parametrize("work", ["slow", "with_a_large_result"])
def test_a_failed_task_ends_all_workers(tmp_path, work):
    (script := tmp_path / "program.py").write_text(PROGRAM.format(work=work))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=50)
    assert (done.stdout.split(), done.stderr) == (["0"] * 5, "")


UNGUARDED = """
import multiprocessing
from raysafe.tasks.pool import LocalWorkers

print("started")
multiprocessing.set_start_method("forkserver")  # As a tqdm bar does on Python 3.14.
with LocalWorkers(2) as workers:
    print(*workers.map(abs, [-1, -2]))
"""


def test_a_script_runs_once_whatever_start_method_is_set(tmp_path):
    (script := tmp_path / "program.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=50)
    assert (done.stdout, done.stderr) == ("started\n1 2\n", "")


@pytest.mark.parametrize(
    ("work", "argument", "cause"),
    [
        (os._exit, 3, "failed with exit code 3"),
        (signal.raise_signal, signal.SIGKILL, "lack of memory"),
        (signal.raise_signal, signal.SIGUSR1, "crashed .User defined signal 1"),
    ],
)
def test_the_error_says_how_a_worker_ended(work, argument, cause):
    with pytest.raises(WorkerError, match=cause), LocalWorkers(2) as workers:
        list(workers.map(work, [argument]))

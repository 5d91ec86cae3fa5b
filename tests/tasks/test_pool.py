"""A pool that is closed while tasks are under way ends its workers, quietly and without a hang."""

import subprocess
import sys

import pytest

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

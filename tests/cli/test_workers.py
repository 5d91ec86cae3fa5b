"""Without a cluster, the command runs its tasks in processes of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pyarrow.parquet as pq
import pytest

from benchmarks.corpus import write_corpus
from raysafe.tasks import machine

GIB = 1 << 30


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """400 MB, of which 20 are on the disk."""
    folder = tmp_path_factory.mktemp("corpus")
    rows = write_corpus("text", 20_000_000, str(folder / "0.jsonl"))
    for number in range(1, 20):
        os.link(folder / "0.jsonl", folder / f"{number}.jsonl")
    return folder, 20 * rows


@contextlib.contextmanager
def writing(source, out, *flags, **environment):
    """The command and its processes, once a worker has begun a file."""
    command = [sys.executable, "-m", "raysafe", "convert", source, out, *flags]
    child = psutil.Popen(
        command,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while not list(out.glob(".*/[!.]*.tmp")):
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.01)
    helpers = child.children(recursive=True)
    try:
        yield child, helpers
    finally:
        with contextlib.suppress(psutil.Error):
            child.kill()


def have_ended(processes):
    def runs(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 20
    while any(map(runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(runs, processes))


def workers_among(processes):
    """The others are multiprocessing's own: its fork server and its resource tracker."""
    started = [each for each in processes if "resource_tracker" not in " ".join(each.cmdline())]
    return [each for each in started if not each.children()]


@pytest.mark.slow
@pytest.mark.parametrize("has_long_tmpdir", [False, True])
def test_workers_use_no_ray_no_port_and_no_lock(corpus, tmp_path, has_long_tmpdir):
    (folder, rows), out = corpus, tmp_path / "out"
    (no_ray := tmp_path / ("x" * 120)).mkdir()
    (no_ray / "ray.py").write_text("raise SystemExit('Ray was imported')")
    environment = {"PYTHONPATH": str(no_ray)} | ({"TMPDIR": str(no_ray)} if has_long_tmpdir else {})
    with writing(folder, out, "--workers", "3", **environment) as (child, helpers):
        assert len(workers_among(helpers)) == 3
        assert not [link for each in (child, *helpers) for link in each.net_connections("inet")]
        assert not [f for each in helpers for f in each.open_files() if f.path.endswith("lease")]
        assert child.communicate(timeout=200)[1] == ""
    assert child.returncode == 0
    assert have_ended(helpers)
    assert sum(pq.read_metadata(file).num_rows for file in out.glob("*.parquet")) == rows


def test_one_worker_is_the_command_itself(corpus, tmp_path):
    with writing(corpus[0], tmp_path / "out", "--workers", "1") as (_, helpers):
        assert helpers == []


@pytest.mark.slow
def test_a_killed_worker_is_one_message_and_no_commit(corpus, tmp_path):
    with writing(corpus[0], tmp_path / "out", "--workers", "2") as (child, helpers):
        workers_among(helpers)[0].kill()
        (message,) = child.communicate(timeout=60)[1].splitlines()
    assert (child.returncode, message[:34]) == (2, "error: A worker process was killed")
    assert have_ended(helpers)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_ctrl_c_leaves_no_process_and_no_file(corpus, tmp_path):
    with writing(corpus[0], tmp_path / "out", "--workers", "2") as (child, helpers):
        os.killpg(child.pid, signal.SIGINT)  # As a terminal does.
        assert child.communicate(timeout=60)[1] == "interrupted\n"
    assert child.returncode == 130
    assert have_ended(helpers)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_sigkill_leaves_no_process(corpus, tmp_path):
    with writing(corpus[0], tmp_path / "out", "--workers", "2") as (child, helpers):
        child.kill()
    assert len(helpers) >= 2
    assert have_ended(helpers)


@pytest.mark.parametrize(
    ("own", "files", "workers"),
    [
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/app/memory.max": "max"}, 16),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000"}, 3),
        ("0::/", {"memory.max": GIB}, 2),
        ("0::/", {"memory.max": GIB // 4}, 1),
        ("4:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": 400000}, 4),
        ("4:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": -1}, 16),
        ("5:memory:/a", {"memory/a/memory.limit_in_bytes": 3 * GIB}, 6),
    ],
)
def test_the_default_follows_a_containers_limits(tmp_path, monkeypatch, own, files, workers):
    for name, content in (files | {"own": own, "cpu,cpuacct/cpu.cfs_period_us": 100000}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(os, "sysconf", lambda _: 1 << 20)
    assert machine.default_workers() == workers

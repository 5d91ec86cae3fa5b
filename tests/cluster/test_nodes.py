"""Several Ray nodes on loopback. The head has no CPUs, so all work crosses nodes."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec.implementations.local
import pytest
import ray
from ray.cluster_utils import Cluster

import raysafe
from benchmarks.corpus import write_corpus
from raysafe import FileError, SafeJSONDatasource
from tests.support.reading import kept_lines, put
from tests.support.stores import free_port

pytestmark = pytest.mark.cluster
ROOT = Path(__file__).parents[2]
BAD_LINES = 40
NODE = {"num_cpus": 1, "object_store_memory": 500 << 20}


class Watched(fsspec.implementations.local.LocalFileSystem):
    """Notes which node opens the file. While `trap` exists, the first to read far in takes it."""

    cachable = False

    def __init__(self, notes, action="die"):
        super().__init__()
        self.notes, self.action = Path(notes), action

    def _open(self, path, *args, **kwargs):
        node = ray.get_runtime_context().get_node_id()
        (self.notes / f"node-{node}").touch()
        file = super()._open(path, *args, **kwargs)
        real_read = file.read

        def read(size=-1):
            if file.tell() > 60_000_000 and self._takes_trap(node):
                os._exit(1) if self.action == "die" else time.sleep(600)
            return real_read(size)

        file.read = read
        return file

    def _takes_trap(self, node):
        try:
            return (self.notes / "trap").rename(self.notes / f"trapped-{node}")
        except FileNotFoundError:
            return False


@pytest.fixture(scope="module")
def cluster():
    ray.shutdown()
    head = NODE | {"num_cpus": 0, "include_dashboard": True, "dashboard_port": free_port()}
    nodes = Cluster(initialize_head=True, head_node_args=head)
    try:
        for _ in range(2):
            nodes.add_node(**NODE)
        ray.init(nodes.address, runtime_env={"env_vars": {"PYTHONPATH": str(ROOT)}})
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, cluster):
    """150 MB, with bad lines all through it."""
    clean, path = (tmp_path_factory.mktemp("data") / "a.jsonl" for _ in range(2))
    rows = write_corpus("text", 150_000_000, str(clean))
    spoiled = set(range(0, rows, rows // BAD_LINES)[:BAD_LINES])
    with clean.open("rb") as lines, path.open("wb") as out:
        for index, line in enumerate(lines):
            out.write(line + b"oops %d\n" % index * (index in spoiled))
    clean.unlink()
    yield path, rows
    path.unlink()


def test_duplicates_groups_and_joins_cross_nodes(cluster, tmp_path):
    rows = [{"id": id, "k": id % 50, "x": ["a", {"b": 1}][id % 2]} for id in range(1000)]
    ds = ray.data.read_datasource(SafeJSONDatasource(put(tmp_path, rows)), override_num_blocks=4)
    sizes = raysafe.map_groups(
        ds, "k", lambda g: {"k": g["k"][:1], "n": [len(g["k"])]}, num_partitions=2
    )
    distinct = raysafe.drop_duplicates(ds, ["k", "x"], num_partitions=2).materialize()
    joined = raysafe.join(distinct, sizes.materialize(), "inner", 2, ["k"])
    (batch,) = raysafe.iter_batches(joined, batch_size=99, parse_json=True)
    found = sorted(zip(batch["k"], batch["n"], batch["x"], strict=True))
    assert found == [(k, 20, rows[k]["x"]) for k in range(50)]


def test_a_mirror_crosses_nodes_and_outlives_a_killed_worker(cluster, tmp_path):
    inputs = {f"d{n % 2}/{n}.jsonl": [{"id": 100 * n + k} for k in range(60)] for n in range(4)}
    for name, rows in inputs.items():
        put(tmp_path / "in", rows, name)
    out, trap = tmp_path / "out", put(tmp_path, b"", "trap")

    def is_kept(row):
        if row["id"] == 230 and trap.exists():
            trap.unlink()
            os._exit(1)
        return row["id"] % 3 == 0

    for ds in raysafe.read_remaining(tmp_path / "in", out, round_bytes=1500, override_num_blocks=6):
        kept = raysafe.filter(ds, is_kept).random_shuffle()
        raysafe.write_json(kept, out, mirror=True, mode="append")
    assert not trap.exists()
    for name, rows in inputs.items():
        found = list(map(json.loads, (out / name).read_text().splitlines()))
        assert found == [row for row in rows if row["id"] % 3 == 0]


def open_source(corpus, notes, action="die", **options):
    return SafeJSONDatasource(
        corpus[0],
        filesystem=Watched(str(notes), action),
        on_bad_lines="skip",
        bad_lines_path=notes / "bad",
        scan_cache=False,
        **options,
    )


def ids_in(batches):
    return [int(index) for batch in batches for index in batch["id"]]


def check_each_once(source, corpus, notes):
    ds = ray.data.read_datasource(source, override_num_blocks=6)
    assert sorted(ids_in(ds.iter_batches(batch_size=None))) == list(range(corpus[1]))
    kept = Counter(record["text"] for record in kept_lines(notes / "bad"))
    assert list(kept.values()) == [1] * BAD_LINES


def take_notes(notes, kind):
    found = list(notes.glob(f"{kind}-*"))
    return {path.unlink() or path.name.partition("-")[2] for path in found}


def test_one_file_is_spread_over_the_workers(corpus, tmp_path):
    workers = {node["NodeID"] for node in ray.nodes() if node["Resources"].get("CPU")}
    source = open_source(corpus, tmp_path)
    assert take_notes(tmp_path, "node") == workers
    check_each_once(source, corpus, tmp_path)
    assert take_notes(tmp_path, "node") == workers
    assert len(workers) == 2


def test_a_worker_killed_during_the_scan(corpus, tmp_path):
    (tmp_path / "trap").touch()
    source = open_source(corpus, tmp_path)
    assert take_notes(tmp_path, "trapped")
    assert (source.report.rows, source.report.bad_lines) == (corpus[1], BAD_LINES)
    check_each_once(source, corpus, tmp_path)


@pytest.mark.parametrize("infer", ["full", "sample"])
def test_a_worker_killed_during_the_read(corpus, tmp_path, infer):
    source = open_source(corpus, tmp_path, infer=infer)
    (tmp_path / "trap").touch()
    check_each_once(source, corpus, tmp_path)
    assert take_notes(tmp_path, "trapped")


@pytest.mark.parametrize("infer", ["full", "sample"])
def test_a_node_removed_in_mid_read(cluster, corpus, tmp_path, infer):
    source = open_source(corpus, tmp_path, "wait", infer=infer)
    (tmp_path / "trap").touch()
    done = threading.Event()

    def remove_the_waiting_node():
        while not done.wait(0.1):
            for node_id in take_notes(tmp_path, "trapped"):
                (node,) = (node for node in cluster.worker_nodes if node.node_id == node_id)
                cluster.remove_node(node, allow_graceful=False)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(remove_the_waiting_node)
        try:
            check_each_once(source, corpus, tmp_path)
        finally:
            done.set()
    assert len(cluster.worker_nodes) == 1
    cluster.add_node(**NODE)


def test_streaming_split_to_two_consumers(corpus):
    consume = ray.remote(num_cpus=0)(lambda part: ids_in(part.iter_batches(batch_size=500)))
    ds = raysafe.read_json(corpus[0], on_bad_lines="skip")
    first, second = ray.get([consume.remote(part) for part in ds.streaming_split(2)])
    assert first
    assert second
    assert sorted(first + second) == list(range(corpus[1]))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("scanned_by", ["driver", "workers"])
def test_a_path_that_only_the_driver_sees(corpus, tmp_path, scanned_by):
    path = corpus[0] if scanned_by == "workers" else put(tmp_path, [{"id": 0}])
    with path.open("rb") as file:
        private = os.dup2(file.fileno(), 900)  # No other process has this descriptor.
    try:
        with pytest.raises(FileError, match=r"another machine that cannot see it.*local://"):
            raysafe.read_json(f"/proc/self/fd/{private}", on_bad_lines="skip").take_all()
    finally:
        os.close(private)


def test_local_paths_on_a_head_without_cpus_are_refused_not_left_waiting(corpus):
    with pytest.raises(raysafe.OptionError, match=r"local://.*no CPUs"):
        raysafe.read_json(f"local://{corpus[0]}", on_bad_lines="skip").take(1)


def test_the_command_line_joins_a_cluster(cluster, corpus):
    command = [sys.executable, "-m", "raysafe", "check", corpus[0], "--json", "--address"]
    done = subprocess.run([*command, cluster.address], capture_output=True, timeout=200)
    assert (done.returncode, json.loads(done.stdout)["rows"]) == (1, corpus[1])


def test_a_cluster_writes_a_delta_table(cluster, corpus, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    command = [sys.executable, "-m", "raysafe", "convert", corpus[0], tmp_path, "--to", "delta"]
    command += ["--append", "--skip-bad-lines", "--address", cluster.address]
    subprocess.run(command, check=True, timeout=200)
    assert deltalake.DeltaTable(tmp_path).count() == corpus[1]


JOB = """
import sys, ray, raysafe
def where(batch):
    return {"file": [sys.modules["raysafe"].__file__] * len(batch["id"])}
ds = raysafe.read_json(sys.argv[1], on_bad_lines="skip").map_batches(where).materialize()
files = {raysafe.__file__, *(row["file"] for row in ds.iter_rows())}
print("ROWS", ds.count(), "SHIPPED", all("py_modules_files" in file for file in files))
"""


def test_a_job_ships_raysafe_through_runtime_env(cluster, corpus, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    environment = {"py_modules": [str(ROOT / "raysafe")], "working_dir": str(tmp_path)}
    address = f"http://{cluster.head_node.webui_url}"
    command = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", address]
    command += ["--runtime-env-json", json.dumps(environment)]
    command += ["--", sys.executable, "job.py", corpus[0]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=250)
    assert f"ROWS {corpus[1]} SHIPPED True" in done.stdout, done.stdout + done.stderr

"""What web servers and the Hugging Face Hub ask of a client."""

import pickle
import time
from email.utils import formatdate

import huggingface_hub
import pytest

from raysafe import FileError, SafeJSONDatasource
from raysafe.stores import retries
from tests.support import stores
from tests.support.reading import jsonl, read, rows_of

ROWS = [{"id": n} for n in range(50)]


@pytest.fixture
def web():
    with stores.web() as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    found = []
    monkeypatch.setattr(time, "sleep", found.append)
    return found


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    with stores.hub() as server:
        endpoint = f"http://127.0.0.1:{server.port}"
        server.filesystem = huggingface_hub.HfFileSystem(endpoint=endpoint, token=False)
        yield server


def api_calls(hub):
    return sum(" /api/" in line for line, *_ in hub.requests())


def test_a_call_waits_as_long_as_the_server_asks(web, pauses):
    url = web.put("a.jsonl", jsonl(ROWS))
    asked = ["7", formatdate(time.time() + 60, usegmt=True), "86400"]
    web.fail("GET", [[429, "", {"Retry-After": each}] for each in asked])
    assert read(url) == ROWS
    assert pauses[:3] == [7, pytest.approx(45, abs=15), retries._LONGEST_PAUSE_SECONDS]


def test_a_whole_reply_to_a_range_is_no_change(web):
    source = SafeJSONDatasource(web.put("a.jsonl", jsonl(ROWS)))
    assert rows_of(source) == ROWS
    web.fail("GET", ["whole"] * 20)
    assert rows_of(source, 3) == ROWS


def test_a_proxy_from_the_environment_is_used(web, monkeypatch):
    web.put("a.jsonl", jsonl(ROWS))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{web.port}")
    assert read(f"http://127.0.0.1:{stores.free_port()}/a.jsonl") == ROWS


@pytest.mark.parametrize("path", ["in", "in/**/*.jsonl", None])
def test_many_files_on_the_hub_take_a_handful_of_api_calls(hub, path):
    names = [f"in/{n // 25}/{n:02}{'-large' * (n % 2)}.jsonl" for n in range(50)]
    for name, row in zip(names, ROWS, strict=True):
        hub.put(name, jsonl([row]))
    paths = [f"datasets/o/d/{each}" for each in ([path] if path else names)]
    source = SafeJSONDatasource(paths, filesystem=hub.filesystem)
    tasks = pickle.loads(pickle.dumps([task.read_fn for task in source.get_read_tasks(5)]))
    assert [row for task in tasks for block in task() for row in block.to_pylist()] == ROWS
    assert api_calls(hub) <= 12


def test_the_hubs_api_is_asked_again_after_its_limit(hub, pauses):
    hub.put("in/a.jsonl", jsonl(ROWS))
    hub.fail("/api/", [[429, "", {"RateLimit": '"api";r=0;t=55'}], 503])
    assert read("datasets/o/d/in", filesystem=hub.filesystem) == ROWS
    assert 55 <= max(pauses) <= 56


@pytest.mark.parametrize("name", ["a.jsonl", "large.jsonl"])
def test_a_commit_during_a_read_is_noticed(hub, name):
    hub.put(f"in/{name}", jsonl([{"id": 1}]))
    source = SafeJSONDatasource("datasets/o/d/in", filesystem=hub.filesystem)
    assert rows_of(source) == [{"id": 1}]
    hub.put(f"in/{name}", jsonl([{"id": 2}]))
    with pytest.raises(FileError, match="changed"):
        rows_of(source)
    assert read("datasets/o/d/in", filesystem=hub.filesystem) == [{"id": 2}]

"""`raysafe.torch.Stream` with real loaders. `make test-torch` runs these."""

import json
import os
import re
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import pytest

from raysafe import Corpus, OptionError
from tests.project.test_docs import INPUTS, ROOT
from tests.support.reading import put

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::UserWarning")]
COUNT = 203


@pytest.fixture
def corpus(tmp_path):
    for part in range(7):
        put(tmp_path, [{"id": id} for id in range(part, COUNT, 7)], f"in/{part}.jsonl")
    return Corpus(tmp_path / "in")


def loader_of(corpus, workers=0, settings=None, **options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    from raysafe.torch import Stream

    stream = Stream(corpus, buffer_bytes=4000, **settings or {})
    return StatefulDataLoader(stream, batch_size=8, num_workers=workers, **options)


def ids(batches):
    return [id for batch in batches for id in batch["id"].tolist()]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_set_epoch_reaches_persistent_workers(corpus, start):
    lasting = loader_of(corpus, 2, persistent_workers=True, multiprocessing_context=start)
    fresh, orders = loader_of(corpus, 2), []
    for epoch in range(2):
        lasting.dataset.set_epoch(epoch)
        fresh.dataset.set_epoch(epoch)
        orders.append(ids(lasting))
        assert orders[-1] == ids(fresh) and sorted(orders[-1]) == list(range(COUNT))
    assert orders[0] != orders[1]


@pytest.mark.parametrize(("workers", "lasting"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("stop", [0, 5, 26, None])
def test_a_resumed_loader_gives_the_batches_that_were_left(corpus, workers, lasting, stop):
    first, second = (loader_of(corpus, workers, persistent_workers=lasting) for _ in range(2))
    first.dataset.set_epoch(1)
    batches = iter(first)
    list(islice(batches, stop))
    second.load_state_dict(first.state_dict())
    if stop is not None:
        second.dataset.set_epoch(1)
        assert ids(second) == ids(batches)
    for loader in (first, second):
        loader.dataset.set_epoch(2)
    assert ids(second) == ids(first) != []


@pytest.mark.parametrize(
    ("other", "settings", "cause"),
    [
        (slice(1, None), {}, "other data"),
        (slice(None), {"seed": 1}, "another seed"),
        (slice(None), {"rank": 0, "world_size": 2}, "another number of ranks"),
    ],
)
def test_a_state_of_another_stream_is_refused(corpus, other, settings, cause):
    state = json.loads(json.dumps(loader_of(corpus).dataset.state_dict()))
    with pytest.raises(OptionError, match=cause):
        loader_of(corpus[other], 0, settings).dataset.load_state_dict(state)


def test_a_state_of_other_workers_or_another_epoch_is_refused(corpus):
    loader = loader_of(corpus, 2)
    loader.dataset.load_state_dict(loader.dataset.state_dict())
    with pytest.raises(OptionError, match="another number of workers"):
        list(loader)
    loader.dataset.set_epoch(1)
    with pytest.raises(OptionError, match="saved in epoch 0"):
        list(loader.dataset)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_loader_over_a_shuffled_corpus_is_refused(corpus, tmp_path, batch_size):
    from torch.utils.data import DataLoader

    shuffled = Corpus(tmp_path / "in", shuffle="blocks")
    with pytest.raises(OptionError, match="Stream"):
        list(DataLoader(shuffled, batch_size=batch_size))
    assert shuffled[0] == corpus[0]
    assert ids(DataLoader(corpus, batch_size=8, num_workers=2)) == [row["id"] for row in corpus]


def test_a_state_before_set_epoch_gives_no_wrong_order(corpus):
    early, with_workers, usual = loader_of(corpus), loader_of(corpus, 2), loader_of(corpus)
    for loader in (early, with_workers):
        loader.state_dict()
    time.sleep(1)  # The workers read ahead.
    for loader in (early, with_workers, usual):
        loader.dataset.set_epoch(3)
    assert ids(early) == ids(usual)
    with pytest.raises(OptionError, match="call set_epoch before"):
        list(with_workers)


def train(top, name, kill_after):
    (top / name).mkdir(exist_ok=True)
    command = [sys.executable, Path(__file__).with_name("train.py"), top / "in", top / name]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [*command, str(rank), "2", str(kill_after)], env=environment, start_new_session=True
        )
        for rank in range(2)
    ]
    codes = [rank.wait(120) for rank in ranks]
    assert all(codes) if kill_after else not any(codes)
    logs = ((top / name / f"batches{rank}").read_text() for rank in range(2))
    return [list(map(json.loads, log.splitlines())) for log in logs]


def test_two_ranks_are_killed_and_resume(corpus, tmp_path):
    whole = train(tmp_path, "whole", 0)
    for epoch in range(2):
        seen = [id for log in whole for number, batch in log if number == epoch for id in batch]
        assert (set(seen), len(seen)) == (set(range(COUNT)), COUNT + 1)
    assert [len(log) for log in train(tmp_path, "killed", 17)] == [17, 17]
    assert train(tmp_path, "killed", 0) == whole


def test_the_guide_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in INPUTS.items():
        put(tmp_path, rows, name)
    names = {}
    text = (ROOT / "docs/training.md").read_text()
    for code in re.findall(r"^```python\n(.*?)^```", text, re.M | re.S):
        exec(code, names)
    assert names["loss"].isfinite()

"""Random histories of sources, failures and kills, against `json.loads` and one plain run."""

import gzip
import itertools
import json
import os
import random

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from raysafe import FileError, SchemaError
from raysafe.blocks.json_text import json_text_paths
from raysafe.convert import commit_timer, tasks
from tests.support.logrotate import SCHEMES, Log
from tests.support.outputs import Killed, failing_at
from tests.support.reading import assert_rows, jsonl

SEEDS = int(os.environ.get("RAYSAFE_TEST_EXAMPLES", "100")) // 3
OPTIONS = {"on_bad_lines": "skip", "schema_overrides": {"id": "int64"}, "on_mixed_types": "json"}
VALUES = [
    None,
    1,
    2.5,
    "text",
    True,
    2**60,
    [],
    [1],
    ["a", None],
    {},
    {"a": 1, "n": None},
    {"b": 0.5},
]
BAD_LINES = [b"502\n", b"Bad gateway\n", b'{"id":\n']


class History:
    """`texts` has the latest content of each source, also of one that has been deleted."""

    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.texts, self.present, self.ids = {}, [], itertools.count(1)
        self.target = self.random.choice([{}, {}, {"partition_by": ["k"]}, {"to": "jsonl"}])
        self.options = {"on_bad_lines": "skip"} if "to" in self.target else OPTIONS

    def lines(self):
        choice, rows = self.random.choice, []
        kinds = {key: self.random.sample(VALUES, choice([1, 1, 2])) for key in "uvw"}
        for _ in range(self.random.randint(1, 12)):
            row = {"id": next(self.ids), "k": choice([1, 2, None])}
            rows.append(row | {key: choice(kinds[key]) for key in kinds if choice([0, 1])})
        return jsonl(rows) + choice([b"", b"", *BAD_LINES])

    def store(self, name, text, folder="logs"):
        self.site.put(f"{folder}/{name}", gzip.compress(text) if name.endswith(".gz") else text)

    def change_a_source(self):
        event = self.random.choice(["new", "new", "grow", "correct", "empty"])
        if event == "new" or not self.present:
            name = f"{next(self.ids)}.jsonl{self.random.choice(['', '.gz'])}"
            self.present.append(name)
            self.texts[name] = self.lines()
        else:
            name = self.random.choice(self.present)
            kept = self.texts[name] if event == "grow" else b""
            self.texts[name] = b"" if event == "empty" else kept + self.lines()
        self.store(name, self.texts[name])

    def append(self):
        self.site.append(options=self.options, changed="replace", **self.target)

    def fail(self):
        event = self.random.choice(["none", "stop", "stop", "misfit"])
        if event == "stop":
            error = self.random.choice([Killed, Killed, FileError, KeyboardInterrupt])
            with failing_at(self.random.randrange(25), error):
                self.append()
        elif event == "misfit" and "to" not in self.target:
            name, before = self.random.choice(self.present), set(self.site.ids())
            self.store(name, self.texts[name] + b'{"id": "misfit", "k": 1}\n')
            with pytest.raises(SchemaError):
                self.append()
            assert before & {row["id"] for row in self.expected([name])} <= set(self.site.ids())
            self.store(name, self.texts[name])

    def expected(self, names):
        lines = (line for name in names for line in self.texts[name].splitlines(True))
        rows = (json.loads(line) for line in lines if line not in BAD_LINES)
        return sorted(rows, key=lambda row: row["id"])

    def rows(self, folder):
        rows = self.site.rows(folder)
        if "partition_by" in self.target and rows:
            keys = pa.dataset.partitioning(pa.schema([("k", pa.int64())]), flavor="hive")
            table = pq.read_table(f"{self.site.top}/{folder}", partitioning=keys).sort_by("id")
            rows = [row | {"k": k} for row, k in zip(rows, table["k"].to_pylist(), strict=True)]
        return rows


@pytest.fixture(autouse=True)
def in_small_steps(monkeypatch):
    monkeypatch.setattr(tasks, "TASK_BYTES", 300)
    monkeypatch.setattr(commit_timer, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(commit_timer, "MOST_SHARE_IN_COMMITS", float("inf"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_row_is_there_once(site, seed):
    history = History(site, seed)
    for _ in range(6):
        for _ in range(history.random.randint(1, 3)):
            history.change_a_source()
        history.fail()
        history.append()
        assert_rows(history.rows("lake"), history.expected(history.texts))
        assert "_SUCCESS" in site.names()
        if len(history.present) > 1 and history.random.random() < 0.3:
            os.unlink(f"{site.top}/logs/{history.present.pop(0)}")

    for name, text in history.texts.items():
        history.store(name, text)
    site.convert("whole", history.options, **history.target)
    assert_rows(history.rows("lake"), history.rows("whole"))
    if "to" not in history.target and site.parts():
        lake, whole = (
            pq.read_schema(f"{site.top}/{f}/{site.parts(f)[0]}") for f in ("lake", "whole")
        )
        for path in json_text_paths(whole):
            assert any(path[: len(outer)] == outer for outer in json_text_paths(lake))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_row_of_a_delta_table_is_there_once(site, seed):
    from tests.support import delta

    history = History(site, seed)
    history.target = {"to": "delta", "partition_by": ["k"] if seed % 2 else []}
    history.options = OPTIONS
    for _ in range(6):
        for _ in range(history.random.randint(1, 3)):
            history.change_a_source()
        with failing_at(history.random.randrange(8)):
            history.append()
        history.append()
        assert_rows(delta.rows_of(site), history.expected(history.texts))


@pytest.mark.parametrize(
    ("site", "seed"),
    [
        *(("local", seed) for seed in sorted({*range(SEEDS), 63})),
        *(("s3", seed) for seed in range(SEEDS // 4)),
    ],
    indirect=["site"],
)
@pytest.mark.slow
def test_every_row_of_a_rotating_log_is_there_once(site, seed):
    """Lines are torn at any byte, days may be empty or start alike, and any run may be killed."""
    rng, ids = random.Random(seed), itertools.count(1)
    log, text, unwritten = Log(site, SCHEMES[seed % len(SCHEMES)], kept=4), b"", b""
    header = rng.choice([b"", jsonl([{"id": 0, "started": "x" * rng.choice([1, 2000])}])])
    target = rng.choice([{}, {"partition_by": ["k"]}, {"to": "jsonl"}])
    options = rng.choice([{"growing": True}, {"on_bad_lines": "skip"}])
    changed = rng.choice(["error", "keep", "replace"])

    has_had_a_quiet_day = False

    def write(data):
        nonlocal text
        log.write(data)
        text += data

    write(header + jsonl([{"id": next(ids), "k": 1}]))
    for _ in range(9):
        for _ in range(rng.randint(1, 2)):
            if rng.random() < 0.4:
                write(unwritten)
                if header and site.get("logs/app.jsonl") == header:
                    if has_had_a_quiet_day:  # A second could not be told from the deleted first.
                        write(jsonl([{"id": next(ids), "k": 1}]))
                    has_had_a_quiet_day = True
                log.rotate()
                unwritten = header
            rows = [
                {"id": next(ids), "k": rng.choice([1, 2])} for _ in range(rng.choice([0, 2, 9]))
            ]
            unwritten += jsonl(rows)
            cut = rng.choice([len(unwritten), rng.randint(0, len(unwritten))])
            write(unwritten[:cut])
            unwritten = unwritten[cut:]
        if rng.random() < 0.5:
            with failing_at(rng.randrange(20)):
                site.append(options=options, changed=changed, **target)
        site.append(options=options, changed=changed, **target)
        whole = [line for line in text.splitlines() if line.endswith(b"}")]
        assert site.ids() == sorted(json.loads(line)["id"] for line in whole)

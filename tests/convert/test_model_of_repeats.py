"""Random histories in which files repeat each other, against the lines that were written.

A run either stops with nothing changed and a way out that works, or leaves each written line
exactly once, under the right partition.
"""

import itertools
import json
import os
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysafe import DataError
from raysafe.convert.sources import survey
from tests.support.logrotate import LINKED, SCHEMES, Log
from tests.support.reading import jsonl

SEEDS = int(os.environ.get("RAYSAFE_TEST_EXAMPLES", "100")) // 10
SITES = [*(("local", seed) for seed in range(SEEDS)), *(("s3", seed) for seed in range(SEEDS // 3))]
OPTIONS = {"growing": True, "on_bad_lines": "skip"}


class Lake:
    """An output, and the lines that it must have by partition and id."""

    def __init__(self, site, key):
        self.site, self.key, self.name = site, key, "lake"
        self.written, self.stops = Counter(), 0

    def note(self, partition, text):
        self.written.update((partition, json.loads(line)["id"]) for line in text.splitlines())

    def found(self, name):
        rows = Counter()
        for part in self.site.parts(name):
            table = pq.ParquetFile(pa.BufferReader(self.site.get(f"{name}/{part}"))).read()
            rows.update((part.partition("/")[0], each) for each in table["id"].to_pylist())
        return rows

    def append(self, name, known="error"):
        self.site.append(name, OPTIONS, "keep", known, partition_by=[self.key])

    def run(self, is_rotating=False):
        before = self.site.snapshot(self.name)
        try:
            self.append(self.name)
        except DataError as error:
            assert self.site.snapshot(self.name) == before
            assert error.cures == [("on_known_text", "skip"), ("on_known_text", "add")]
            if not is_rotating:
                self._take_a_way_out(before)
        else:
            assert self.found(self.name) == self.written

    def _take_a_way_out(self, files):
        self.stops += 1
        for way in ("skip", "add"):
            self.name = f"lake-{self.stops}-{way}"
            for name, data in files.items():
                self.site.put(f"{self.name}/{name}", data)
            self.append(self.name, way)
            if self.found(self.name) == self.written:
                return
        pytest.fail("Neither way out gives the written lines.")


@pytest.fixture(autouse=True)
def without_waiting(monkeypatch):
    monkeypatch.setattr(survey, "QUIET_SECONDS", 0)


def logs_of_two_hosts(site, seed, days_are_alike):
    rng, ids, lake = random.Random(seed), itertools.count(1), Lake(site, "host")
    schemes = [*SCHEMES, LINKED] if site.plain.type_name == "local" else SCHEMES
    scheme, kept = schemes[seed % len(schemes)], rng.choice([2, 3])
    logs = {f"host={host}": Log(site, scheme, kept, f"logs/host={host}") for host in "ab"}
    banner = rng.choice([b"", jsonl([{"id": 0, "started": "x" * rng.choice([1, 2000])}])])

    def write(host, text):
        logs[host].write(text)
        lake.note(host, text)

    def lines():
        if days_are_alike:
            return jsonl([{"id": -1}] * 2)
        return jsonl({"id": rng.choice([-1, next(ids)])} for _ in range(rng.choice([0, 1, 3])))

    def start_day(host):
        write(host, banner + (b"" if days_are_alike else jsonl([{"id": next(ids)}])))

    for host in logs:
        start_day(host)
    lake.run()
    for _ in range(6):
        host = rng.choice(["host=a", "host=a", "host=b"])
        write(host, lines())
        if rng.random() < 0.5:
            lake.run()
        write(host, lines())
        for _ in logs[host].rotation():
            if rng.random() < 0.25:
                lake.run(is_rotating=True)
        if rng.random() < 0.5:
            lake.run()
        start_day(host)
        lake.run()
    return lake


@pytest.mark.parametrize(("site", "seed"), SITES, indirect=["site"])
def test_logs_with_banners_and_repeated_lines_need_no_flag(site, seed):
    assert logs_of_two_hosts(site, seed, days_are_alike=False).stops == 0


@pytest.mark.parametrize(("site", "seed"), SITES, indirect=["site"])
def test_logs_whose_days_are_alike_are_right_or_ask(site, seed):
    lake = logs_of_two_hosts(site, seed, days_are_alike=True)
    assert lake.found(lake.name) == lake.written


@pytest.mark.parametrize(("site", "seed"), SITES, indirect=["site"])
def test_exports_that_repeat_each_other_are_right_or_ask(site, seed):
    """Each export equals an earlier one or goes on from it. Old ones are deleted or renamed."""
    rng, ids, lake = random.Random(seed), itertools.count(1), Lake(site, "dt")
    text, present, kept = jsonl([{"id": 0}]), [], rng.choice([0, 1, 3])
    for day in range(7):
        text += jsonl({"id": next(ids)} for _ in range(rng.choice([0, 1])))
        name = f"logs/dt={day}/users.jsonl"
        site.put(name, text)
        lake.note(f"dt={day}", text)
        if site.plain.type_name == "local" and rng.random() < 0.3:
            os.link(f"{site.top}/{name}", f"{site.top}/logs/dt={day}/latest.jsonl")
            lake.run()
            site.delete(f"logs/dt={day}/latest.jsonl")
        lake.run()
        if rng.random() < 0.3:
            site.move(name, name := name.replace("users", "done"))
            lake.run()
        present.append(name)
        while len(present) > kept:
            site.delete(present.pop(0))

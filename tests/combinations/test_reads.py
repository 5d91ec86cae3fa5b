"""A drawn corpus, read under drawn options through a drawn door, has the rows of `json.loads`."""

import json
import os
import pickle
import random
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raysafe
from raysafe import Corpus, SafeJSONDatasource, decode_json
from raysafe.unpack.archives import is_archive
from raysafe.unpack.codecs import strip_codec_suffix
from tests.support.corpora import Drawn, draw_corpus, small_limits
from tests.support.reading import blocks_of, bytes_read, canonical, read

SCALE = int(os.environ.get("RAYSAFE_TEST_DRAWS", "1"))
QUICK, SLOW = 200, 1500 * SCALE
DRAWS_IN_A_TEST = 20
MOST_PASSES = 12  # A listing, a scan, a count and a read, of ranges that overlap by a buffer.
ONLY_FOR_READS = ("shuffle", "max_block_bytes", "include_row_id")
SHAPE_ROWS = ("columns", "include_paths", "include_line_numbers", "include_record")


@dataclass
class Case:
    rng: random.Random
    top: Path
    drawn: Drawn
    paths: list
    options: dict

    def rows_of(self, each):
        """With the columns that the options choose and add, but for the row id."""
        options, folders = self.options, each.name.split("/")[:-1]
        for record in each.records:
            row = json.loads(record.text) | dict(f.split("=") for f in folders if "=" in f)
            if "columns" in options:
                row = _chosen(row, options["columns"])
            if options.get("include_paths"):
                row["path"] = f"{self.top}/in/{each.name}"
            if options.get("include_line_numbers"):
                row["_line"] = record.line
            if options.get("include_record"):
                row["_record"] = json.loads(record.text)
            yield row

    @property
    def rows(self):
        rows = [row for each in self.drawn.inputs for row in self.rows_of(each)]
        if self.options.get("include_row_id"):
            return [row | {"_row_id": number} for number, row in enumerate(rows)]
        return rows

    def without(self, *names):
        self.options = {name: value for name, value in self.options.items() if name not in names}

    def corpus(self):
        corpus = Corpus(self.paths, **self.options)
        assert len(corpus) == len(self.rows)
        assert corpus.report.bad_lines == sum(each.bad_lines for each in self.drawn.inputs)
        assert len(corpus.report.bad_files) == sum(each.is_damaged for each in self.drawn.inputs)
        return pickle.loads(pickle.dumps(corpus)) if self.rng.random() < 0.2 else corpus

    def assert_pass(self, found, expected):
        """For a pass over a corpus, which keeps the order unless it shuffles."""
        if self.options.get("shuffle"):
            assert_same_rows(found, expected)
        else:
            assert canonical(found) == canonical(expected)

    def assert_bounded(self, blocks):
        limit = self.options.get("max_block_bytes")
        assert not [each for each in blocks if limit and each.nbytes > limit and len(each) > 1]


def _chosen(row, columns):
    chosen = {name: row.get(name) for name in columns if "." not in name}
    if "meta.score" in columns and "meta" in row:
        chosen["meta"] = {"score": row["meta"]["score"]}
    return chosen


def assert_same_rows(found, expected):
    def texts(rows):
        plain = json.loads(json.dumps(canonical(rows)), parse_int=float)
        return sorted(json.dumps(row, sort_keys=True) for row in plain)

    assert texts(found) == texts(expected)


def rows_in(blocks):
    return [row for block in blocks for row in decode_json(block)]


def by_tasks(case):
    source = SafeJSONDatasource(case.paths, **case.options)
    blocks = blocks_of(source, case.rng.choice([1, 2, 7, 100]))
    case.assert_bounded(blocks)
    assert_same_rows(rows_in(blocks), case.rows)


def by_iteration(case):
    case.assert_pass(list(case.corpus()), case.rows)


def by_blocks(case):
    blocks = list(case.corpus().blocks())
    case.assert_bounded(blocks)
    case.assert_pass(rows_in(blocks), case.rows)


def by_arrow_stream(case):
    case.assert_pass(decode_json(pa.table(case.corpus())), case.rows)


def by_position(case):
    corpus, rows = case.corpus(), case.rows
    positions = case.rng.choices(range(-len(rows), len(rows)), k=case.rng.choice([1, 5, 200]))
    assert canonical(corpus.take(positions)) == canonical([rows[at] for at in positions])
    assert canonical(corpus[positions[0]]) == canonical(rows[positions[0]])


def by_sample(case):
    assert_same_rows(case.corpus().sample(10**6, seed=0), case.rows)


def by_shards(case):
    corpus, rows, count = case.corpus(), case.rows, case.rng.choice([2, 3])
    for rank in range(count):
        expected = rows[len(rows) * rank // count : len(rows) * (rank + 1) // count]
        case.assert_pass(list(corpus.shard(rank, count)), expected)


def _convert(case, **arguments):
    case.without(*ONLY_FOR_READS)
    if case.rng.random() < 0.4:
        case.without(*SHAPE_ROWS)
        arguments["to"] = "jsonl"
    arguments["append"] = case.rng.random() < 0.4
    done = raysafe.convert_json(case.paths, case.top / "out", **arguments, **case.options)
    assert done.rows == len(case.rows)
    if arguments["append"]:
        again = raysafe.convert_json(case.paths, case.top / "out", **arguments, **case.options)
        assert again.rows == 0
    return sorted(path for path in (case.top / "out").rglob("[!._]*.*") if path.is_file())


def _written(path):
    if path.suffix == ".parquet":
        return decode_json(pq.ParquetFile(path).read())
    return read(path, partitioning=None)


def _without_folders(rows):
    return [{key: value for key, value in row.items() if key != "k"} for row in rows]


def by_convert(case):
    caps = case.rng.choice([{}, {}, {"max_rows_per_file": 50}, {"max_bytes_per_file": 20_000}])
    files = _convert(case, **caps)
    rows = case.rows if files[0].suffix == ".parquet" else _without_folders(case.rows)
    assert_same_rows([row for path in files for row in _written(path)], rows)


def by_mirror(case):
    case.paths = [case.top / "in", *case.paths]
    files = _convert(case, mirror=True)

    def stem(name):
        return strip_codec_suffix(name).rpartition(".")[0]

    written = {stem(str(path.relative_to(case.top / "out"))): _written(path) for path in files}
    expected = {stem(each.name): list(case.rows_of(each)) for each in case.drawn.inputs}
    assert written.keys() == expected.keys()
    for name, rows in expected.items():
        assert canonical(_without_folders(written[name])) == canonical(_without_folders(rows))


DOORS = [
    *[by_tasks] * 3,
    *(by_iteration, by_blocks, by_arrow_stream, by_position, by_sample, by_shards),
    *[by_convert, by_mirror] * 2,
]


def _draw_paths(rng, folder, stored):
    """Some ways name a file more than once."""
    files = [folder / name for name in stored]
    archives = [path for path in files if is_archive(path.name)]
    return rng.choice(
        [
            [folder, *archives],
            rng.sample(files, len(files)),
            [f"{folder}/**/f*"],
            [rng.choice(files), folder, *archives],
            [f"{folder}/**/f*", f"{folder}/**/f0*"],
        ]
    )


def _draw_options(rng):
    choices = {
        "shuffle": ["blocks", "blocks", "files"],
        "columns": [["id"], ["text", "meta.score"], ["mixed", "id"]],
        "scan_cache": [False],
        "include_paths": [True],
        "include_line_numbers": [True],
        "include_record": [True],
        "include_row_id": [True],
        "max_block_bytes": [4000, 50_000],
        "on_bad_lines": ["skip"],
        "on_bad_files": ["skip"],
    }
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}


def seeded_shuffles(rng):
    real = np.random.default_rng
    return mock.patch("numpy.random.default_rng", lambda seed: real(seed or rng.getrandbits(32)))


def run_draw(seed, top):
    rng = random.Random(seed)
    options = _draw_options(rng)
    drawn = draw_corpus(rng, top / "in", "on_bad_lines" in options, "on_bad_files" in options)
    paths = _draw_paths(rng, top / "in", drawn.stored)
    if rng.random() < 0.5:  # An earlier read, under other options, leaves its cache or an index.
        skipping = {name: value for name, value in options.items() if name.startswith("on_")}
        earlier = Corpus(paths, **_draw_options(rng) | skipping)
        if rng.random() < 0.6:
            earlier.save_index(top / "index")
            options["index"] = top / "index"
    door = rng.choice(DOORS)
    print(f"Draw {seed}: {door.__name__} of {drawn.stored} under {options}")
    with bytes_read() as counts, seeded_shuffles(rng):
        door(Case(rng, top, drawn, paths, options))
    stored_bytes = sum((top / "in" / name).stat().st_size for name in drawn.stored)
    assert sum(counts) <= MOST_PASSES * stored_bytes + (64 << 10)


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=[pytest.mark.slow] * (first >= QUICK))
        for first in range(0, QUICK + SLOW, DRAWS_IN_A_TEST)
    ],
)
def test_any_options_at_any_door(tmp_path, first):
    with small_limits():
        for seed in range(first, first + DRAWS_IN_A_TEST):
            run_draw(seed, tmp_path / str(seed))

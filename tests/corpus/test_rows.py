"""A row of a corpus is what `json.loads` gives, and a stream gives those rows in its order."""

import datetime
import gzip
import io
import json
import random
import tarfile

import duckdb
import polars as pl
import pyarrow as pa
import pytest

from raysafe import Corpus, OptionError, SchemaError, decode_json
from raysafe.corpus.order import Seat
from raysafe.corpus.stream import Mixture
from raysafe.unpack.codecs import zstd
from tests.support.reading import bytes_read, jsonl, put

ROWS = [
    {"id": 0, "n": 3, "m": [{"role": "user"}, {"tool": {"b": 1, "a": None}}]},
    {"n": 0.5, "id": 1, "big": 2**70, "m": None},
    {"id": 2, "n": float("inf"), "at": "2031-03-04T12:00:00"},
    {},
]


def many(count, start=0):
    draw = random.Random(start).randbytes
    return [{"id": id, "text": draw(500).hex()} for id in range(start, start + count)]


def by_every_way(corpus):
    """As text, which also shows the order of keys, and tells 3 from 3.0."""
    rows, count = list(corpus), len(corpus)
    assert repr(rows) == repr([corpus[at] for at in range(count)])
    assert repr(rows[::-1] * 2) == repr(corpus.take([*range(count)][::-1] * 2))
    streamed = Mixture(corpus, None, 0, 200).rows(0, Seat(), 0)
    assert sorted(map(repr, streamed)) == sorted(map(repr, rows))
    return repr(rows)


@pytest.mark.parametrize("write", [jsonl, lambda rows: json.dumps(rows, indent=1).encode()])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_row_is_its_record(tmp_path, write, pack):
    assert by_every_way(Corpus(put(tmp_path, pack(write(ROWS))))) == repr(ROWS)
    assert by_every_way(Corpus(tmp_path)[1:3]) == repr(ROWS[1:3])


def test_repairs_bad_lines_and_added_columns(tmp_path):
    put(tmp_path, b'{"a":"\\ud800"}\n\noops\n[1]\n{"b":1}{"a":"x"}\n', "k=1/a.jsonl")
    path = put(tmp_path, b'{"b":1}\n{"b":2}{"b":3}\n', "z.jsonl")
    added = {"include_line_numbers": True, "include_row_id": True, "include_record": True}
    records = [{"a": "\ufffd"}, {"b": 1}, {"a": "x"}, {"b": 1}, {"b": 2}, {"b": 3}]
    places = [("1", 1), ("1", 5), ("1", 5), (None, 1), (None, 2), (None, 2)]
    assert by_every_way(Corpus(tmp_path, on_bad_lines="skip", **added)) == repr(
        [
            record | {"k": k, "_line": line, "_record": record, "_row_id": id}
            for id, (record, (k, line)) in enumerate(zip(records, places, strict=True))
        ]
    )
    assert Corpus(path, include_paths=True)[2] == {"b": 3, "path": str(path)}


def test_columns_and_declared_types(tmp_path):
    path = put(tmp_path, ROWS)
    chosen = Corpus(path, columns=["n", "m[].role"])
    expected = [{"n": 3, "m": [{"role": "user"}, {}]}, {"n": 0.5, "m": None}, {"n": ROWS[2]["n"]}]
    assert by_every_way(chosen) == repr([*expected, {}])
    typed = Corpus(path, schema_overrides={"at": "timestamp[s]", "m[].tool.b": "float64"})
    expected = json.loads(json.dumps(ROWS).replace('"b": 1', '"b": 1.0'))
    expected[2]["at"] = datetime.datetime(2031, 3, 4, 12)
    assert by_every_way(typed) == repr(expected)


def test_rescues_and_misfits(tmp_path):
    path = put(tmp_path, [{"v": 1}, {"v": 2.5}, {"v": "x", "w": 1}, {}])
    assert list(Corpus(path, on_mixed_types="rescue")) == [
        {"v": 1, "_rescued": None},
        {"v": 2.5, "_rescued": None},
        {"v": None, "w": 1, "_rescued": {"v": "x"}},
        {"_rescued": None},
    ]
    declared = Corpus(path, schema=pa.schema({"v": pa.float64()}), on_extra_fields="ignore")
    assert repr(declared[0]) == "{'v': 1.0}"
    with pytest.raises(SchemaError, match="line 3"):
        declared[2]


def test_rows_as_a_table_has_them(tmp_path):
    corpus = Corpus(put(tmp_path, ROWS, "k=1/a.jsonl"), omit_nulls=False, include_paths=True)
    assert by_every_way(corpus) == repr(decode_json(pa.table(corpus)))


def in_a_tar(text):
    out, lines = io.BytesIO(), text.splitlines(keepends=True)
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for at in range(0, len(lines), 100):
            info, data = tarfile.TarInfo(f"{at}.jsonl"), b"".join(lines[at : at + 100])
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl.zst", zstd.compress), ("a.tgz", in_a_tar)])
def test_reading_on_unpacks_nothing_twice(tmp_path, name, pack):
    rows = many(3000)
    path = put(tmp_path, pack(jsonl(rows)), name)
    corpus = Corpus(path)
    with bytes_read() as counts:
        assert [r for at in range(0, 3000, 30) for r in corpus.take(range(at, at + 30))] == rows
    assert sum(counts) < 1.5 * path.stat().st_size


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress])
def test_an_epoch_reads_each_byte_about_once_and_a_resume_only_the_rest(tmp_path, pack):
    paths = [put(tmp_path, pack(jsonl(many(1000, n * 1000))), f"{n}.jsonl") for n in range(24)]
    size = sum(path.stat().st_size for path in paths)
    mixture = Mixture(Corpus(tmp_path), None, 0, 2 << 20)
    with bytes_read() as counts:
        ids = [row["id"] for row in mixture.rows(0, Seat(), 0)]
    assert sorted(ids) == list(range(24_000)) and len({id // 1000 for id in ids[:64]}) >= 5
    assert sum(counts) < 1.2 * size
    with bytes_read() as counts:
        assert [row["id"] for row in mixture.rows(0, Seat(), 22_000)] == ids[22_000:]
    assert sum(counts) < 0.5 * size


def test_the_fingerprint_is_of_the_bytes(tmp_path):
    def of(name, rows, **options):
        return Mixture(Corpus(put(tmp_path, rows, name), **options), None, 0, 99).fingerprint

    first = of("a/x.jsonl", [{"id": 1}])
    Corpus(tmp_path / "a").save_index(tmp_path / "index")
    assert first == of("b/x.jsonl", [{"id": 1}], index=tmp_path / "index")
    assert first != of("c/x.jsonl", [{"id": 2}])


@pytest.mark.parametrize("weights", [[1], [0, 0], [1, -1], [1, float("nan")], [1, 1]])
def test_weights_are_checked(tmp_path, weights):
    corpus = Corpus(put(tmp_path, ROWS))
    with pytest.raises(OptionError, match="weight"):
        Mixture([corpus, corpus[:0]], weights, 0, 99)


def test_a_lazy_frame_reads_only_the_columns_of_a_query(tmp_path, monkeypatch):
    asked, blocks = [], Corpus.blocks
    monkeypatch.setattr(Corpus, "blocks", lambda self, c: asked.append(c) or blocks(self, c))
    frame = Corpus(put(tmp_path, many(9))).to_polars()
    assert frame.select(pl.max("id")).collect().item() == 8 and asked == [["id"]]
    assert duckdb.sql("select max(id) from frame where id < 5").fetchall() == [(4,)]
    assert asked[1] == ["id"] or duckdb.__version__.startswith("1.")
    assert frame.join(frame.filter(pl.col("id") > 6), on="id").collect().height == 2
    assert frame.head(5).filter(pl.col("id") > 2).collect().height == 2
    assert frame.filter(pl.col("id") > 2).head(5).collect().height == 5
    assert frame.select(pl.len()).collect().item() == 9


@pytest.mark.parametrize("hand_over", [Corpus.to_polars, pa.table])
def test_columns_that_differ_only_by_case_are_warned_of(tmp_path, caplog, hand_over):
    hand_over(Corpus(put(tmp_path, [{"id": 1, "ID": 2}])))
    assert "differ only by case: id and ID" in caplog.text

"""Partitions by time."""

import datetime
import posixpath

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysafe import OptionError
from raysafe.blocks.json_text import json_text_field
from raysafe.read.columns import HIVE_NULL
from raysafe.write.partitioning.time_keys import time_key
from tests.support.commands import run
from tests.support.reading import put

HOURS = {
    "2031-03-04T05:06:07Z": "2031-03-04-05",
    "2031-03-04T23:30:00.123456789-02:00": "2031-03-05-01",
    "2031-03-04 00:10:00,5+0530": "2031-03-03-18",
    "2031-03-04 05:06:07 UTC": "2031-03-04-05",
    "2031-03-04t05:06:07z": "2031-03-04-05",
    "2016-12-31T23:59:60Z": "2016-12-31-23",
    "2031-03-04T05:06": "2031-03-04-05",
    "2031-03-04": "2031-03-04-00",
    "20310304T050607Z": "2031-03-04-05",
    "0001-01-01T00:00:00Z": "0001-01-01-00",
    **dict.fromkeys(
        ["0001-01-01T00:00+01:00", "2031-02-30", "2031-03-04T25:00", "2031-03-04T05:06:99"]
    ),
    **dict.fromkeys(["2031", "1767607200", "yesterday", "", "2031-03-04 é", None]),
}


def folders(site):
    return sorted({posixpath.dirname(name) for name in site.parts()})


def test_strings():
    table = pa.table({"ts": pa.array(HOURS, pa.large_string())})
    assert time_key("hour(ts)").values(table).to_pylist() == list(HOURS.values())


@pytest.mark.parametrize(
    "kind", [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo"), pa.date32(), pa.date64()], ids=str
)
def test_times(kind):
    times = pa.array([datetime.datetime(1969, 12, 31, 23, 59), None], pa.timestamp("s"))
    table = pa.table({"ts": times.cast(kind, safe=False)})
    assert time_key("day(ts)").values(table).to_pylist() == ["1969-12-31", None]


def test_json_text():
    table = pa.table([['"2031-03-04"', "20310304", "{}"]], pa.schema([json_text_field("ts")]))
    assert time_key("month(ts)").values(table).to_pylist() == ["2031-03", None, None]


def test_a_nested_field_stays_and_rows_without_a_time_are_counted(site, caplog):
    rows = [{"id": 1, "m": {"at": "2031-03-04T05:06:07Z"}}, {"id": 2, "m": {"at": "?"}}, {"id": 3}]
    site.put("logs/a.jsonl", rows)
    site.append(partition_by=["year(m.at)", "day(m.at)"])
    assert "'m.at' is null or no ISO 8601 time in 2 rows" in caplog.text
    assert "numbers" not in caplog.text
    site.put("logs/b.jsonl", [{"id": 4}])
    site.append(partition_by=["year(m.at)", "day(m.at)"])
    site.write([[pa.Table.from_pylist(rows[:1])]], partition_by=["year(m.at)", "day(m.at)"])
    assert folders(site) == [
        "m_at_year=2031/m_at_day=2031-03-04",
        f"m_at_year={HIVE_NULL}/m_at_day={HIVE_NULL}",
    ]
    assert site.rows()[1:3] == rows[:2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"time": "2031-03-04"}, "The columns are time"),
        ({"ts": 1767607200}, "epoch=s"),
        ({"ts": {"a": 1}}, "not a time"),
        ({"ts": "2031-03-04", "ts_day": 1}, "of its own"),
    ],
)
def test_what_cannot_give_a_time_is_refused(site, row, message):
    site.put("logs/a.jsonl", [row])
    with pytest.raises(OptionError, match=message):
        site.convert(partition_by=["day(ts)"])
    with pytest.raises(OptionError, match=message):
        site.write([[pa.Table.from_pylist([row])]], partition_by=["day(ts)"])


def test_tiny_files_are_pointed_out(tmp_path):
    path = put(tmp_path, [{"ts": f"2031-03-04T05:06:{n:02}Z", "id": n} for n in range(60)])
    assert "'day(ts)'" in run("convert", path, tmp_path / "a", "--partition-by", "ts").stderr
    assert not run("convert", path, tmp_path / "b", "--partition-by", "day(ts)").stderr
    assert set(pq.read_table(tmp_path / "b")["ts_day"].to_pylist()) == {"2031-03-04"}

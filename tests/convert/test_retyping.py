"""Types may be declared on a later run, and older files follow without their sources."""

import datetime
import decimal
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raysafe
from tests.support.commands import run


def append(site, *flags, code=0):
    return run("convert", f"{site.top}/logs", f"{site.top}/lake", "--append", *flags, code=code)


def converted_and_deleted(site, rows, *flags):
    site.put("logs/a.jsonl", rows)
    append(site, *flags)
    site.delete("logs/a.jsonl")


def test_json_text_becomes_strings_again(site):
    rows = [{"id": id, "user": user} for id, user in enumerate(["bob", 0, {"a": 1}, None])]
    converted_and_deleted(site, rows)
    before = site.snapshot()
    refused = append(site, "--type", "user=string", code=1).stderr
    assert "--on-extra-fields rescue" in refused
    assert site.snapshot() == before
    flags = ["--type", "user=string", "--on-extra-fields", "rescue"]
    assert "'user' changed from JSON text to large_string" in append(site, *flags).stdout
    table = pq.read_table(f"{site.top}/lake")
    assert table["user"].to_pylist() == ["bob", "0", None, None]
    assert table["_rescued"].to_pylist() == [None, None, '{"user":{"a": 1}}', None]
    assert "Rewrote 0" in append(site, *flags).stdout
    assert "--type" in append(site, code=2).stderr


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([], ["--type", "m.at=timestamp[s]", "--type", "n=int8"]),
        (["--type", "n=int8"], ["--type", "n=float32", "--type", "l[]=json"]),
        (["--on-mixed-types=rescue"], ["--on-mixed-types=rescue", "--type", "l[]=string"]),
        (
            ["--type", "l[]=int8", "--on-extra-fields=rescue"],
            ["--type", "l[]=json", "--on-extra-fields=rescue"],
        ),
        (["--type", "n=int8"], ["--type", "n=int8", "--on-extra-fields=rescue"]),
        *(
            (
                ["--type", kind],
                ["--type", kind, "--type", "m.at=date32", "--on-extra-fields=rescue"],
            )
            for kind in ("m.e=timestamp[us, epoch=s]", "m.b=binary", "m.d=duration[ms]")
        ),
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("partition", [[], ["--partition-by", "k"]], ids=str)
def test_older_rows_equal_those_of_one_run(site, first, later, partition):
    m = {"at": "2031-03-04T05:06:07", "e": 1767607200.25, "b": "é", "d": 1500}
    rows = [{"id": 1, "k": 1, "n": 5, "m": m, "l": [1, 2, "x"]}, {"id": 2, "k": 2}]
    site.put("all/a.jsonl", [*rows, rows[0] | {"id": 3}])
    converted_and_deleted(site, rows, *first, *partition)
    site.put("logs/b.jsonl", [rows[0] | {"id": 3}])
    append(site, *later, *partition)
    run("convert", f"{site.top}/all", f"{site.top}/whole", *later, *partition)
    assert site.rows() == site.rows("whole")


def test_a_wider_schema_takes_back_what_was_rescued(site, tmp_path):
    def flags(**fields):
        raysafe.save_schema(pa.schema({"id": pa.int64(), **fields}), tmp_path / "schema.json")
        return ["--schema", tmp_path / "schema.json", "--on-extra-fields=rescue", "--include-paths"]

    rows = [{"id": 1, "m": {"a": 1, "b": 2}, "day": "2031-03-04", "other": 1}]
    converted_and_deleted(site, rows, *flags(m=pa.struct({"a": pa.int64()})))
    shutil.rmtree(f"{site.top}/logs")
    site.put("logs/b.jsonl", [{"id": 2}])
    assert (
        "has m.a, which the schema lacks"
        in append(site, *flags(m=pa.struct({"b": pa.int8()})), code=2).stderr
    )
    append(site, *flags(m=pa.struct({"a": pa.int64(), "b": pa.int8()}), day=pa.date32()))
    assert site.rows()[0] == {
        "id": 1,
        "m": {"a": 1, "b": 2},
        "day": datetime.date(2031, 3, 4),
        "path": f"{site.top}/logs/a.jsonl",
        "_rescued": {"other": 1},
    }


def test_a_type_that_named_no_field_can_be_left_out_again(site):
    converted_and_deleted(site, [{"id": 1}])
    append(site, "--type", "typo=int8")
    assert append(site).exit_code == 0


LOSSY = [
    (b"0.10000000000000000001", "decimal128(30, 20)", decimal.Decimal("0.10000000000000000001")),
    (b"1.50", "string", "1.50"),
    (b"1767607200.123456789", "timestamp[ns, epoch=s]", 1767607200123456789),
]


@pytest.mark.parametrize(("text", "kind", "value"), LOSSY)
def test_digits_that_a_float_lost_are_read_from_the_source_or_refused(site, text, kind, value):
    source = b'{"id": 1, "v": %s}\n' % text
    site.put("logs/a.jsonl", source)
    site.put("logs/b.jsonl", [{"id": 2}])
    append(site)
    site.delete("logs/b.jsonl")
    site.move("logs/a.jsonl", "a.jsonl")
    before = site.snapshot()
    assert "may have lost digits" in append(site, "--type", f"v={kind}", code=1).stderr
    assert site.snapshot() == before

    site.move("a.jsonl", "logs/a.jsonl")
    append(site, "--type", f"v={kind}")
    column = pq.read_table(f"{site.top}/lake").sort_by("id")["v"]
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    assert column.to_pylist() == [value, None]

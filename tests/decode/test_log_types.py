"""The times of logs and the lists of embeddings, declared by name."""

import pyarrow as pa
import pytest

from raysafe import OptionError, SafeJSONDatasource, SchemaError, load_schema, save_schema
from tests.support.commands import run
from tests.support.reading import blocks_of, put


def column(tmp_path, texts, kind, **options):
    file = put(tmp_path, "".join(f'{{"v": {text}}}\n' for text in texts).encode())
    options = options or {"schema_overrides": {"v": kind}}
    return pa.concat_tables(blocks_of(SafeJSONDatasource(file, **options)))["v"]


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_an_overridden_timestamp_takes_quoted_counts(tmp_path, unit):
    found = column(tmp_path, ['"1767607200123456"', "5", "null"], f"timestamp[{unit}]")
    assert found.cast(pa.int64()).to_pylist() == [1767607200123456, 5, None]


def test_epoch_seconds_are_exact(tmp_path):
    texts = ["1767607200.123456789", '"1767607200.1"', "1", "-0.5", "1.7e9", "null"]
    expected = [1767607200123456789, 1767607200100000000, 10**9, -(10**9) // 2, 17 * 10**17, None]
    found = column(tmp_path, texts, "timestamp[ns, tz=UTC, epoch=s]")
    assert found.type == pa.timestamp("ns", "UTC")
    assert found.cast(pa.int64()).to_pylist() == expected


def test_a_saved_schema_still_counts_seconds(tmp_path):
    file = put(tmp_path, [{"v": 2}])
    source = SafeJSONDatasource(file, schema_overrides={"v": "timestamp[ms, epoch=s]"})
    save_schema(source.schema, tmp_path / "schema.json")
    found = column(tmp_path, ["3"], None, schema=load_schema(tmp_path / "schema.json"))
    assert found.cast(pa.int64()).to_pylist() == [3000]


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("1767607200.1234567", "timestamp[us, epoch=s]", "more digits than microseconds"),
        ("1e30", "timestamp[us, epoch=s]", "out of range"),
        ("true", "timestamp[us, epoch=s]", "not a number of seconds"),
        ("1767607200.5", "timestamp[us]", "epoch=s"),
        ('"99999999999999999999"', "timestamp[ns]", "out of range"),
        ("[1.5]", "list<float32, 2>", "does not fit"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, text, kind, words):
    with pytest.raises(SchemaError, match=words):
        column(tmp_path, [text], kind)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("list<float32>", pa.large_list(pa.float32())),
        ("list<float32, 2>", pa.list_(pa.float32(), 2)),
        (str(pa.list_(pa.float32(), 2)), pa.list_(pa.float32(), 2)),
    ],
)
def test_lists_have_names(tmp_path, name, kind):
    found = column(tmp_path, ["[1.5, 2]"], name)
    assert (found.type, found.to_pylist()) == (kind, [[1.5, 2.0]])
    run("schema", tmp_path, "--type", f"v={name}")


def test_a_list_of_no_type_is_refused(tmp_path):
    with pytest.raises(OptionError, match="is no type"):
        column(tmp_path, ["[]"], "list<floaty>")

"""An append gives the values that one run over the same sources gives."""

import pyarrow.parquet as pq
import pytest

from raysafe import DataError, SchemaError

SKIP = {"on_bad_lines": "skip"}
HISTORIES = {
    "json_text_is_the_sources_own": [
        {"a": [{"id": 1, "v": 7}]},
        {"b": [{"id": 2, "v": {"id": 8, "who": None, "s": 1}}, {"id": 3, "v": {"s": 0.5}}]},
    ],
    "nested_json_text": [
        {"a": [{"id": 1, "m": [{"v": 7}]}]},
        {"b": [{"id": 2, "m": [{"v": {"n": None}}]}]},
    ],
    "no_object_among_the_new_lines": [{"a": [{"id": 1}]}, {"b": b"502\nBad gateway\n"}],
    "only_empty_objects": [{"a": [{"id": 1}]}, {"b": [{}]}],
    "empty_objects_first": [{"a": [{}]}, {"b": b"502\n"}, {"c": [{"id": 1}]}],
    "the_only_source_is_corrected": [{"a": [{"id": "1", "typo": 1}]}, {"a": [{"id": 1}]}],
    "objects_are_corrected_to_numbers": [{"a": [{"id": 1}]}, {"a": b"1\n2\n"}],
    "beside_a_source_without_the_field": [
        {"a": [{"id": 1}], "b": [{"id": 2, "v": "1"}]},
        {"b": [{"id": 2, "v": 1}]},
    ],
    "a_stray_value_is_corrected": [
        {"a": [{"id": 1, "m": [{"v": {"n": 1, "e": {}}}]}], "b": [{"id": 2, "m": [{"v": "x"}]}]},
        {"b": [{"id": 2, "m": [{"v": {"n": 0.5}}]}]},
    ],
    "the_conflict_remains": [
        {"a": [{"id": 1, "v": {"n": None}}], "b": [{"id": 2, "v": "x"}]},
        {"b": [{"id": 2, "v": "y"}]},
    ],
}


def schema_of(site, folder):
    return pq.ParquetFile(f"{site.top}/{folder}/{site.parts(folder)[0]}").schema_arrow


@pytest.mark.parametrize("more", [{}, {"infer": "sample"}], ids=["scan", "sample"])
@pytest.mark.parametrize("history", HISTORIES)
def test_appends_equal_one_run(site, history, more):
    for sources in HISTORIES[history]:
        for name, content in sources.items():
            site.put(f"logs/{name}.jsonl", content)
        site.append(options=SKIP | more | {"on_mixed_types": "json"}, changed="replace")
    site.convert("whole", SKIP)
    assert repr(site.rows()) == repr(site.rows("whole"))
    assert schema_of(site, "lake") == schema_of(site, "whole")


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
def test_after_objects_another_row_is_a_bad_line(site, to):
    site.put("logs/a.jsonl", [{"id": 1}])
    site.append(to=to)
    site.put("logs/b.jsonl", b"502\n")
    with pytest.raises(DataError, match=r"b\.jsonl, line 1 .* not an object"):
        site.append(to=to)
    assert site.append(to=to, options=SKIP).report.bad_lines == 1
    assert site.rows() == [{"id": 1}]


def test_a_field_that_is_declared_json_text_stays_so(site):
    options = {"schema_overrides": {"v": "json"}}
    for name, row in (("a", {"id": 1, "v": 1}), ("b", {"id": 2}), ("b", {"id": 30})):
        site.put(f"logs/{name}.jsonl", [row])
        site.append(options=options, changed="replace")
    assert "json" in str(schema_of(site, "lake").field("v").type)


def test_new_rows_may_lack_the_partition_column_or_have_no_other(site):
    for name, row in (("a", {"k": 1}), ("b", {"id": 1}), ("c", {"k": 1.0}), ("d", {"k": 0.5})):
        site.put(f"logs/{name}.jsonl", [row])
        site.append(partition_by=["k"])
    assert site.rows() == [{"id": None}] * 3 + [{"id": 1}]
    assert [name[:4] for name in site.parts()] == ["k=0.", "k=1/", "k=1/", "k=__"]


def test_a_null_among_lists_of_a_fixed_size_is_written_or_refused_with_a_way_out(site):
    rows = [{"id": 1, "v": [1.0, 2.0]}, {"id": 2, "v": None}]
    site.put("logs/a.jsonl", rows)
    try:
        site.convert(options={"schema_overrides": {"v": "list<float32, 2>"}})
    except SchemaError as error:
        assert "without a size" in str(error)
        site.convert(options={"schema_overrides": {"v": "list<float32>"}})
    assert site.rows() == rows

"""A file whose start an earlier run has read."""

import gzip
from unittest import mock

import pytest

from raysafe import DataError
from raysafe.corpus.reader import open_reader
from raysafe.corpus.request import Request
from raysafe.options import Options, checked
from raysafe.stores.files import Skipped
from raysafe.stores.paths import resolve
from tests.support.reading import jsonl, put

OLD, NEW = jsonl({"old": n} for n in range(300)), jsonl({"id": n} for n in range(300))


def rows_after(path, text_bytes, lines, **options):
    request = Request(resolve(path), checked(Options(include_line_numbers=True, **options)))
    skipped = Skipped(text_bytes, lines, 0 if path.read_bytes()[0] == 0x1F else text_bytes)
    corpus = open_reader(request, [request.list_files()[0]._replace(skipped=skipped)])
    spec = corpus.tasks.read_spec(corpus.schema, 1 << 20)
    tasks = (
        corpus.tasks.task(spec, corpus.plan, at, at + 1) for at in range(len(corpus.plan.ranges))
    )
    return [row for task in tasks for block in task() for row in block.to_pylist()]


@pytest.mark.parametrize("options", [{}, {"infer": "sample"}, {"growing": True}], ids=str)
@pytest.mark.parametrize("task_bytes", [100, 1 << 20])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_only_the_rest_is_read_and_keeps_its_line_numbers(tmp_path, pack, task_bytes, options):
    path = put(tmp_path, pack(OLD + NEW))
    expected = [{"id": n, "_line": 301 + n} for n in range(300)]
    with mock.patch("raysafe.tasks.mapping._MIN_TASK_BYTES", task_bytes):
        assert rows_after(path, len(OLD), 300, **options) == expected
        assert rows_after(path, len(OLD) - 1, 299, **options) == expected
        assert rows_after(path, len(OLD + NEW), 600, **options) == []


def test_an_error_has_its_place_in_the_whole_file(tmp_path):
    with pytest.raises(DataError, match=rf"line 601 \(byte {len(OLD + NEW)}\)"):
        rows_after(put(tmp_path, OLD + NEW + b"oops\n"), len(OLD), 300)

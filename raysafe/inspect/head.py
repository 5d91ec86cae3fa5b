"""The first records of an input, with no scan and no schema."""

from collections.abc import Iterator
from typing import Any

from raysafe.blocks.to_json import to_json
from raysafe.decode.records import Records
from raysafe.decode.syntax import NotARow, inner_texts
from raysafe.errors import Damage
from raysafe.framing.ranges import OpenRange, StoredRange
from raysafe.framing.text import Texts
from raysafe.listing import find_files
from raysafe.options import Options
from raysafe.policies import OnBadFiles, OnBadLines
from raysafe.scan.bad_lines import refusal
from raysafe.scan.index import load_index
from raysafe.scan.report import BadFile, Report, warn_about
from raysafe.scan.whole_input import damage_error
from raysafe.stores.paths import Location

_WINDOW_BYTES = 64 << 10


def first_records(location: Location, options: Options) -> Iterator[str]:
    """Each record's text. Nothing is listed or read before it is needed."""
    if options.index is not None:  # The first records need no index, but a wrong one is told.
        load_index(options.index, location.store, options)
    texts = Texts(location.store, options, only_glances=True)
    for file in find_files(location.store, location.paths, options):
        count = 0
        try:
            for text in _records(OpenRange(texts, StoredRange(file, 0, file.size, 1)), options):
                count += 1
                yield text
        except Damage as damage:
            if options.on_bad_files is OnBadFiles.ERROR:
                raise damage_error([damage.template]) from None
            warn_about(
                Report(1, file.size, bad_files=(BadFile(file.name, damage.template, count),))
            )


def _records(opened: OpenRange, options: Options) -> Iterator[str]:
    line = 1
    for window in opened.windows(_WINDOW_BYTES):
        records = Records(window, opened.name, line, options.max_row_bytes)
        line += records.split.line_count
        for index in range(len(records)):
            try:
                yield from records.parse(index).texts
            except NotARow as error:
                if options.on_bad_lines is OnBadLines.ERROR:
                    has_rows = any(_is_good(records, at) for at in range(len(records)))
                    raise refusal(records.bad(index, error.refusal), options, has_rows) from None


def _is_good(records: Records, index: int) -> bool:
    try:
        records.parse(index)
    except NotARow:
        return False
    return True


def only_wanted(text: str, wanted: dict[str, Any] | None) -> str:
    """The value's text without the keys that are not wanted."""
    if wanted is None or text[0] not in "[{":
        return text
    inner = inner_texts(text)
    if text[0] == "[":
        return f"[{', '.join(only_wanted(item, wanted) for item in inner)}]"
    entries = (f"{to_json(k)}: {only_wanted(inner[k], w)}" for k, w in wanted.items() if k in inner)
    return f"{{{', '.join(entries)}}}"

"""`record_path` on a file with values on each line, such as the pages of an API."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby

import msgspec
import numpy as np

from raysafe.framing.causes import Cause, Refusal
from raysafe.framing.cursor import Cursor
from raysafe.framing.cutting import Found, flat, window_of
from raysafe.framing.documents import Document
from raysafe.framing.windows import SPACE, Excerpt, Window
from raysafe.options import Options

_FILLER = re.compile("[ \t\r\n\ufeff]*")
_OPENING = re.compile(rb"[ \t\r\n]*[\[{]")
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_skip_value = json.JSONDecoder(object_pairs_hook=len, parse_int=len).raw_decode


class Pages:
    """A record's place is that of its line, so a range can still start at any line.

    A line is held whole, since a broken one is skipped whole. Its records are cut out bit by bit.
    """

    def __init__(self, name: str, options: Options, line: int) -> None:
        self._name, self._options = name, options
        self.line = line  # Of the next window.

    def windows(self, windows: Iterable[Window], size: int) -> Iterator[Window]:
        for window in windows:
            lines = list(io.BytesIO(window.data))  # `readlines` would copy a long line.
            starts = list(accumulate(map(len, lines), initial=window.offset))
            excerpt = Excerpt(window.offset, self.line, window.data)
            held: list[Found] = []
            held_bytes = 0
            for found in self._found(lines, starts, excerpt):
                held.append(found)
                held_bytes += sum(map(len, found.records))
                if held_bytes >= size:
                    yield _window(held, starts, excerpt)
                    held, held_bytes = [], 0
            self.line += len(lines)
            if held:
                yield _window(held, starts, excerpt)
            del window, lines, excerpt  # Or two long lines would be held at once.

    def _found(self, lines: list[bytes], starts: list[int], excerpt: Excerpt) -> Iterator[Found]:
        refusals = list(map(_refusal, lines))
        for refusal, group in groupby(range(len(lines)), refusals.__getitem__):
            indices = list(group)
            if refusal:
                for at in indices:
                    yield Found([flat(lines[at].rstrip(SPACE))], [starts[at]], excerpt, (), refusal)
                continue
            first = indices[0]
            text = b"".join(lines[first : indices[-1] + 1])
            stream = io.BytesIO(text)
            cursor = Cursor(stream, self._name, starts[first], self.line + first, 0, len(text))
            yield from Document(cursor, self._options, is_partial=False).records()


def _window(found: list[Found], starts: list[int], excerpt: Excerpt) -> Window:
    window = window_of(found, is_document=False)
    assert window.origins is not None
    table = np.array(starts)
    offsets = table[table.searchsorted(window.origins.offsets, "right") - 1].tolist()
    origins = window.origins._replace(offsets=offsets, excerpts=[excerpt], frames=())
    return window._replace(origins=origins, offset=offsets[0])


def _refusal(line: bytes) -> Refusal | None:
    """Why a line holds something other than pages."""
    try:
        _skim(line)
        if _OPENING.match(line):
            return None
    except (msgspec.DecodeError, RecursionError):
        pass
    text, end = line.decode(errors="replace"), 0
    while (at := _FILLER.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            end = _skip_value(text, at)[1]
        except json.JSONDecodeError as error:
            problem = error.msg.lower().removesuffix(" at")
            return Refusal(Cause.SYNTAX, f"invalid JSON: {problem} at column {error.pos + 1}")
        except RecursionError:
            return Refusal(Cause.PAST_A_LIMIT, "nested too deeply")
        if text[at] not in "[{":
            return Refusal(Cause.NO_RECORDS, "the value is not an object")
    return None

"""`record_path` on a file with one value on each line, such as the pages of an API."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby

import msgspec
import numpy as np

from raysafe.framing.cursor import Cursor
from raysafe.framing.cutting import Found, flat, window_of
from raysafe.framing.documents import Document
from raysafe.framing.windows import SPACE, Excerpt, Window
from raysafe.options import Options

_skim = msgspec.json.Decoder(msgspec.Raw).decode


class Pages:
    """A record's place is that of its line, so a range can still start at any line."""

    def __init__(self, name: str, options: Options, line: int) -> None:
        self._name, self._options = name, options
        self.line = line  # Of the next window.

    def windows(self, windows: Iterable[Window]) -> Iterator[Window]:
        for window in windows:
            lines = io.BytesIO(window.data).readlines()
            starts = list(accumulate(map(len, lines), initial=window.offset))
            excerpt = Excerpt(window.offset, self.line, window.data)
            found: list[Found] = []
            for cause, group in groupby(range(len(lines)), list(map(_fault, lines)).__getitem__):
                indices = list(group)
                if cause:
                    found += [
                        Found([flat(lines[at].rstrip(SPACE))], [starts[at]], excerpt, (), cause)
                        for at in indices
                    ]
                else:
                    found += self._records(lines[indices[0] : indices[-1] + 1], starts, indices[0])
            self.line += len(lines)
            if found:
                yield self._window(found, starts, excerpt)

    def _records(self, lines: list[bytes], starts: list[int], first: int) -> Iterator[Found]:
        text = b"".join(lines)
        cursor = Cursor(
            io.BytesIO(text), self._name, starts[first], self.line + first, 0, len(text)
        )
        return Document(cursor, self._options, is_partial=False).records()

    def _window(self, found: list[Found], starts: list[int], excerpt: Excerpt) -> Window:
        window = window_of(found, is_document=False)
        assert window.origins is not None
        table = np.array(starts)
        offsets = table[table.searchsorted(window.origins.offsets, "right") - 1].tolist()
        origins = window.origins._replace(offsets=offsets, excerpts=[excerpt], frames=())
        return window._replace(origins=origins, offset=offsets[0])


def _fault(line: bytes) -> str | None:
    """Why a line is no page."""
    text = line.strip(SPACE + b"\xef\xbb\xbf")
    try:
        _skim(text or b"{}")
    except (msgspec.DecodeError, RecursionError):
        try:
            json.loads(text.decode(errors="replace"), parse_int=len)
        except json.JSONDecodeError as error:
            return (
                f"invalid JSON: {error.msg.lower().removesuffix(' at')} at column {error.pos + 1}"
            )
        except RecursionError:
            return "nested too deeply"
    return None if text[:1] in (b"{", b"[", b"") else "the value is not an object"

"""Run a msgspec decoder over a window's records, and stop at each that it must leave to `json`.

What it accepts, `syntax.parse_line` accepts too, with the same values.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import length_hint
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from raysafe.decode.depth import too_deep_lines
from raysafe.decode.records import Records

_REFUSED = (msgspec.MsgspecError, RecursionError, UnicodeDecodeError)
_DIGITS = bytes(48 if 48 <= byte <= 57 else 32 for byte in range(256))
_DIGIT_STRIDE, _DIGIT_RUN = 64, b"0" * 60  # Finds integers near Python's 4,300 digits.

Decode = Callable[[bytes], Any]

skim: Decode = msgspec.json.Decoder(msgspec.Raw).decode  # Checks the syntax, and builds nothing.
discard: Callable[[Iterator[Any]], object] = partial(deque, maxlen=0)


def refuse(text: bytes) -> Any:
    """The decoder that accepts nothing."""
    raise msgspec.DecodeError


def is_utf8(data: bytes) -> bool:
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


class QuickPass:
    """One pass of a quick decoder over a window, which stops at each record that it refuses.

    `texts` is what the decoder sees. Records that it must not judge are empty there.
    """

    def __init__(self, records: Records) -> None:
        self._records, self.texts = records, list(records.split.texts)
        self._pending = iter(self.texts)
        self._is_guarded = False
        self._hide(records.split.barred)

    def guard(self) -> None:
        """Call before a decoder that skips over values, since it checks little inside them."""
        if self._is_guarded:
            return
        data, split = self._records.window.data, self._records.split
        texts = split.texts
        if not is_utf8(data):
            self._hide(at for at, text in enumerate(texts) if not is_utf8(text))
        if _DIGIT_RUN in data[::_DIGIT_STRIDE].translate(_DIGITS):
            self._hide(at for at, text in enumerate(texts) if len(text) > 4000)
        self._hide(too_deep_lines(data, texts, split.starts))
        self._is_guarded = True

    def run(self, decode: Decode, consume: Callable[[Iterator[Any]], object]) -> int | None:
        """Hand decoded records to `consume` until one is refused. Returns that one's index."""
        try:
            consume(map(decode, self._pending))
        except _REFUSED:
            return len(self.texts) - length_hint(self._pending) - 1
        return None

    def _hide(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.texts[index] = b""

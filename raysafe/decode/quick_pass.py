"""Run a msgspec decoder over a window's records, and stop at each that it must leave to `json`.

What it accepts, `syntax.parse_line` accepts too, with the same values.
"""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import length_hint
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from raysafe.decode import nonfinite
from raysafe.decode.depth import too_deep_lines
from raysafe.decode.records import Records

RECORDS_PER_ODD_ONE = 50  # With more odd records than this, it pays to deal with them all at once.
_REFUSED = (msgspec.MsgspecError, RecursionError, UnicodeDecodeError)
_DIGITS = bytes(48 if 48 <= byte <= 57 else 32 for byte in range(256))
_DIGIT_STRIDE, _DIGIT_RUN = 64, b"0" * 60  # Finds integers near Python's 4,300 digits.

Decode = Callable[[bytes], Any]

skim: Decode = msgspec.json.Decoder(msgspec.Raw).decode  # Checks the syntax, and builds nothing.
discard: Callable[[Iterator[Any]], object] = partial(deque, maxlen=0)


def refuse(text: bytes) -> Any:
    """The decoder that accepts nothing."""
    raise msgspec.DecodeError


def is_strict(text: bytes) -> bool:
    try:
        skim(text)
    except _REFUSED:
        return False
    return True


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
        self._is_guarded = self.is_disguised = False
        self._nonfinite = 0
        self._hide(records.split.barred)

    def guard(self) -> None:
        """Call before a decoder that skips over values, since it checks little inside them."""
        if self._is_guarded:
            return
        data, (texts, starts, *_) = self._records.window.data, self._records.split
        if not is_utf8(data):
            self._hide(at for at, text in enumerate(texts) if not is_utf8(text))
        if _DIGIT_RUN in data[::_DIGIT_STRIDE].translate(_DIGITS):
            self._hide(at for at, text in enumerate(texts) if len(text) > 4000)
        self._hide(too_deep_lines(data, texts, starts))
        self._is_guarded = True

    def run(self, decode: Decode, consume: Callable[[Iterator[Any]], object]) -> int | None:
        """Hand decoded records to `consume` until one is refused. Returns that one's index."""
        while True:
            try:
                consume(map(decode, self._pending))
                return None
            except _REFUSED:
                index = len(self.texts) - length_hint(self._pending) - 1
            if not self._disguises_from(index):
                return index

    def _disguises_from(self, index: int) -> bool:
        """Once NaN has proved common, disguise it in the whole window, and step back."""
        if self._nonfinite < 0 or not nonfinite.may_be_in(self.texts[index]):
            return False
        self._nonfinite += 1
        if self._nonfinite <= 2 + index // RECORDS_PER_ODD_ONE:
            return False
        self._nonfinite = -1
        if (data := nonfinite.disguised(self._records.window.data)) is None:
            return False
        lines, positions = io.BytesIO(data).readlines(), self._records.split.positions.tolist()
        self.texts[:] = [text and lines[at] for text, at in zip(self.texts, positions, strict=True)]
        self._pending.__setstate__(index)  # type: ignore[attr-defined]
        self.is_disguised = True
        return True

    def _hide(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.texts[index] = b""

"""NaN and Infinity, which the quick decoders refuse, disguised as rare floats and back.

A tab goes before each disguise. Outside a string it is white space. Inside one it is invalid, so a
wrong guess is refused and never read. With a NaN in each row, this takes a tenth of `json`'s time.
"""

import re

import numpy as np

# Every number that rounds to one of the floats below starts with these digits: it differs from that
# float by less than one part in 10^15, so its next digit is 3 or 4.
_DIGITS = b"73519486201735"
_NAN, _INFINITY = b"7.35194862017354e293", b"7.35194862017354e294"
_DISGUISES = ((b"NaN", _NAN), (b"Infinity", _INFINITY), (b"-Infinity", b"-" + _INFINITY))
_BEFORE = (rb"[\[,]", rb"[\[,] ", rb'[^\\]":', rb'[^\\]": ', rb"  ")
_PATTERNS = {
    word: re.compile(
        rb"%s(?:%s)(?=[,\]} \r\n])" % (word, b"|".join(b"(?<=%s%s)" % (b, word) for b in _BEFORE))
    )
    for word, _ in _DISGUISES
}


def may_be_in(text: bytes) -> bool:
    return b"NaN" in text or b"Infinity" in text


def disguised(data: bytes) -> bytes | None:
    """None if there is nothing to disguise, or the data might hold one of the floats itself."""
    if (_DIGITS[:7] in data or _DIGITS[7:] in data) and _DIGITS in data.replace(b".", b""):
        return None
    size = len(data)
    for word, disguise in _DISGUISES:
        if word in data:
            data = _PATTERNS[word].sub(b"\t" + disguise, data)
    return data if len(data) > size else None


def is_disguise(floats: np.ndarray) -> np.ndarray:
    return np.isin(np.abs(floats), [float(_NAN), float(_INFINITY)])


def restore_floats(floats: np.ndarray) -> None:
    for word, disguise in _DISGUISES:
        floats[floats == float(disguise)] = float(word)


def restored_text(text: bytes) -> bytes:
    if _DIGITS[1:] in text:
        for word, disguise in _DISGUISES[::-1]:
            text = text.replace(b"\t" + disguise, word).replace(disguise, word)
    return text

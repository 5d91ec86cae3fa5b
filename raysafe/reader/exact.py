"""One line through Python's `json`. This defines what a line means, and which lines are bad."""

import json
import re
import sys
from typing import Any

from raysafe.options import MAX_NESTING
from raysafe.reader.depth import is_too_deep

_SPACE = re.compile("[ \t\r\n\ufeff]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.I)
_NOT_TEXT = (
    "If the file has another encoding, pass encoding=; if it is compressed, give it its suffix"
)


class NotARow(Exception):
    """The line is bad. The message is the cause."""


class FloatText(float):
    """A float that remembers how it was written."""

    text: str

    def __new__(cls, text: str) -> "FloatText":
        number = super().__new__(cls, text)
        number.text = text
        return number


_PLAIN = json.JSONDecoder()
_KEEPING_TEXT = json.JSONDecoder(parse_float=FloatText)


def parse_line(line: bytes, keep_float_text: bool = False) -> tuple[list[Any], int]:
    """The line's rows (none if it is blank), and how many lone surrogates became U+FFFD."""
    try:
        text = line.decode()
    except UnicodeDecodeError as error:
        byte = f"0x{line[error.start]:02x}"
        raise NotARow(f"invalid UTF-8 (byte {byte}). {_NOT_TEXT}") from None
    if is_too_deep(line):
        raise NotARow(f"nested deeper than {MAX_NESTING} levels")
    repairs = 0
    if _SURROGATE.search(text):
        repairs = sum(1 for lone in _ESCAPES.findall(text) if lone)
        text = _ESCAPES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)
    return _values(text.rstrip("\r\n"), _KEEPING_TEXT if keep_float_text else _PLAIN), repairs


def _values(text: str, decoder: json.JSONDecoder) -> list[Any]:
    """One value, or several objects, as `cat` leaves them after a file without a last newline."""
    values: list[Any] = []
    at = 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            if values and not (type(values[0]) is dict and text[at] == "{"):
                raise json.JSONDecodeError("Extra data", text, at)
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise NotARow(_cause(error)) from None
        except ValueError:
            limit = sys.get_int_max_str_digits()
            raise NotARow(f"an integer has more than Python's limit of {limit} digits") from None
        values.append(value)
    return values


def _cause(error: json.JSONDecodeError) -> str:
    if error.doc[error.pos : error.pos + 1] == "\0":
        return f"invalid JSON: a NUL byte at column {error.pos + 1}. {_NOT_TEXT}"
    if error.msg.startswith("Unterminated") or error.pos >= len(error.doc):
        return "invalid JSON: the line is cut short"
    if error.pos == 0:
        return "invalid JSON: the line starts with other text, such as a comment or a title"
    problem = error.msg.removesuffix(" at")
    return f"invalid JSON: {problem[0].lower()}{problem[1:]} at column {error.pos + 1}"

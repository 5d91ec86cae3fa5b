"""One record through Python's `json`. This defines what a record means, and which ones are bad."""

import json
import re
import sys
from typing import Any, NamedTuple

from raysafe.advice import argument
from raysafe.decode.depth import is_too_deep
from raysafe.framing.causes import CUT_SHORT, Cause, Refusal
from raysafe.framing.documents import COMMA_AFTER_ROW
from raysafe.options import MAX_NESTING

_SPACE = re.compile("[ \t\r\n\ufeff]*")
_BETWEEN = re.compile("[ \t\r\n]*[,:]?[ \t\r\n]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.I)
_PYTHON = re.compile(r"'|(True|False|None|nan)\b")
_NOT_TEXT = (
    f"If the file has another encoding, pass {argument('encoding')}; if it is compressed, give it "
    "its suffix"
)


class NotARow(Exception):
    """The record is bad. `at` is the byte where the cause lies.

    `without_place` tells it for a record that is no line of its file, so with no line or column.
    """

    def __init__(self, refusal: Refusal, at: int = 0, without_place: str = "") -> None:
        super().__init__(refusal.text)
        self.refusal, self.at = refusal, at
        self.without_place = without_place or refusal.text


class FloatText(float):
    """A float that remembers how it was written."""

    text: str

    def __new__(cls, text: str) -> "FloatText":
        number = super().__new__(cls, text)
        number.text = text
        return number


class Parsed(NamedTuple):
    """A line holds one value, or several objects as `cat` leaves them."""

    values: list[Any]
    texts: list[str]
    repairs: int  # Lone surrogates that became U+FFFD.


_PLAIN = json.JSONDecoder()
_KEEPING_TEXT = json.JSONDecoder(parse_float=FloatText)
_skip_value = json.JSONDecoder(object_pairs_hook=len, parse_int=len).raw_decode


def parse_line(line: bytes, keep_float_text: bool = False, only_one: bool = False) -> Parsed:
    try:
        text = line.decode()
    except UnicodeDecodeError as error:
        byte = f"0x{line[error.start]:02x}"
        raise NotARow(
            Refusal(Cause.ENCODING, f"invalid UTF-8 (byte {byte}). {_NOT_TEXT}")
        ) from None
    if is_too_deep(line):
        raise NotARow(Refusal(Cause.PAST_A_LIMIT, f"nested deeper than {MAX_NESTING} levels"))
    repairs = 0
    if _SURROGATE.search(text):
        repairs = sum(1 for lone in _ESCAPES.findall(text) if lone)
        text = _ESCAPES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)
    text, decoder = text.rstrip("\r\n"), _KEEPING_TEXT if keep_float_text else _PLAIN
    parsed, end = Parsed([], [], repairs), 0
    while (at := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            if parsed.values and (
                only_one or type(parsed.values[0]) is not dict or text[at] != "{"
            ):
                raise json.JSONDecodeError("Extra data", text, at)
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise _not_a_row(error) from None
        except ValueError:
            limit = sys.get_int_max_str_digits()
            problem = f"an integer has more than Python's limit of {limit} digits"
            raise NotARow(Refusal(Cause.PAST_A_LIMIT, problem)) from None
        parsed.values.append(value)
        parsed.texts.append(text[at:end])
    return parsed


def inner_texts(text: str) -> Any:
    """The text of each value in a valid array, or by key in a valid object."""
    texts, end = [], 1
    while (at := _BETWEEN.match(text, end).end()) < len(text) - 1:  # type: ignore[union-attr]
        end = _skip_value(text, at)[1]
        texts.append(text[at:end])
    if text[0] == "[":
        return texts
    return dict(zip(map(_PLAIN.decode, texts[::2]), texts[1::2], strict=True))


def _not_a_row(error: json.JSONDecodeError) -> NotARow:
    at = len(error.doc[: error.pos].encode())
    if error.msg.startswith("Unterminated") or error.pos >= len(error.doc):
        return NotARow(CUT_SHORT, at, "invalid JSON: a row is cut short")
    problem = _syntax_problem(error, "the line", f" at column {error.pos + 1}")
    return NotARow(Refusal(Cause.SYNTAX, problem), at, _syntax_problem(error, "a row", ""))


def _starts_with_other_text(text: str) -> bool:
    """As each line does that CloudWatch exports, or that Kubernetes logs."""
    start = text.find("{")
    if start <= 0 or text[:start].strip()[:1] in ("", '"', ","):
        return False
    try:
        return not text[_skip_value(text, start)[1] :].strip()
    except ValueError:
        return False


def _syntax_problem(error: json.JSONDecodeError, record: str, column: str) -> str:
    text, at = error.doc, error.pos
    if text[at : at + 1] == "\0":
        return f"invalid JSON: a NUL byte{column}. {_NOT_TEXT}"
    if _starts_with_other_text(text):
        return (
            "invalid JSON: other text stands before the JSON, such as a time stamp. Cut it off "
            "first, for example with `sed 's/^[^{]*//'`"
        )
    if error.msg == "Extra data" and text[at:].strip() == ",":
        return f"invalid JSON: {COMMA_AFTER_ROW}"
    if at == 0:
        return f"invalid JSON: {record} starts with other text, such as a comment or a title"
    if error.msg.startswith("Expecting") and _PYTHON.match(text, at):
        return (
            f"invalid JSON{column}: this is Python's repr, with single quotes, True or "
            "None. Write the rows with json.dumps"
        )
    problem = error.msg.removesuffix(" at")
    return f"invalid JSON: {problem[0].lower()}{problem[1:]}{column}"

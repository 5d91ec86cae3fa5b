"""Tell from a file's first bytes whether its records are lines, or lie in a larger document."""

import json
import re

from raysafe.io.codecs import strip_codec_suffix
from raysafe.options import Options

HEAD_BYTES = 1 << 20
SEPARATOR = b"\x1e"  # Before each record of a JSON text sequence (RFC 7464).
_VOTING_LINES = 200
_LONGEST_TOKEN = 16
_FRAGMENT = re.compile(
    r'\s*[\[\]{}]+,?|\s*"(?:[^"\\]|\\.){0,200}"\s*:.*|\s*[{\["].*,|\s+[{\[].*[{\[]'
)
_LOG_LINE = re.compile(r"\[\s*(?!true|false|null|NaN|Infinity)[A-Za-z]|\[[\d.]+[-:/ ]+\w")
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)(?!.*\n\{\")": (
        "an HTML page, such as that of a login or an error. Download the raw file"
    ),
    rb"PAR1\x15": "a Parquet file. Read it with ray.data.read_parquet",
    rb"PK\x03\x04": "a zip archive. Give it the suffix .zip, and name it",
    rb"(?s).{257}ustar(\x0000|  \x00)": "a tar archive. Give it the suffix .tar, and name it",
}
_FOREIGN_PATTERNS = [(re.compile(pattern).match, what) for pattern, what in _FOREIGN.items()]

# Only the end of a value is wanted, so containers and numbers are not built.
_scan_value = json.JSONDecoder(object_pairs_hook=len, parse_int=len).raw_decode
_skip_space = re.compile("(?:[ \t\r\n]+|\xef\xbb\xbf)*").match


def foreign_format(head: bytes) -> str | None:
    """What the file is instead of JSON, and the way out."""
    return next((what for matches, what in _FOREIGN_PATTERNS if matches(head)), None)


def starts_with_object_lines(head: bytes) -> bool:
    """The usual case, which needs no parser: the first lines are each one object."""
    lines = head.split(b"\n", 3)[:-1]
    return bool(lines) and all(line[:1] == b"{" and line.rstrip()[-1:] == b"}" for line in lines)


def is_line_delimited(head: bytes, name: str, options: Options) -> bool:
    """`head` is the file's first `HEAD_BYTES`, or all of it."""
    text = head.decode("latin-1")
    is_whole = len(head) < HEAD_BYTES
    start = _skip_space(text).end()  # type: ignore[union-attr]
    is_container = not options.lines and (options.digs or text.startswith("[", start))
    line_end = text.find("\n", start)
    if (is_container and line_end < 0 and not is_whole) or _looks_indented(text):
        return False
    try:
        end = _scan_value(text, start)[1]
    except RecursionError:
        return True
    except json.JSONDecodeError as error:
        ran_out = error.msg.startswith("Unterminated") or error.pos >= len(text) - _LONGEST_TOKEN
        if ran_out and not is_whole:
            return line_end < 0 and not is_container
        if is_container and not text[start:].strip().count("\n"):
            return _is_one_bad_line(text[start:], name, options)
        is_cut_container = is_container and error.pos >= len(text.rstrip())
        return not is_cut_container
    if 0 <= line_end < end:
        return False
    if is_container and not text[end:].strip():
        return False
    return line_end >= 0 or is_whole  # Or objects in a row, as Kinesis Firehose writes them.


def _is_one_bad_line(text: str, name: str, options: Options) -> bool:
    """Or else a damaged document, of which records may be salvaged."""
    promises_lines = strip_codec_suffix(name.lower()).endswith((".jsonl", ".ndjson"))
    return bool(_LOG_LINE.match(text)) or (promises_lines and options.on_bad_files != "salvage")


def _looks_indented(text: str) -> bool:
    """Whether more of the first lines are fragments of a row than are whole objects."""
    lines = [line.rstrip() for line in text.split("\n", _VOTING_LINES)[:_VOTING_LINES]]
    whole = sum(line[:1] == "{" and line[-1:] == "}" for line in lines)
    return sum(bool(_FRAGMENT.fullmatch(line)) for line in lines) > max(whole, 1)

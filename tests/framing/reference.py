"""Which records a text holds: the definition, written to be read and not to be quick.

It leaves out byte order marks, `key_column`, the limits, and which suffix calls a cut line bad.
"""

import json
import re
from typing import NamedTuple

STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
FRAGMENT = re.compile(r'\s*[\[\]{}]+,?|\s*"[^"]*"\s*:.*|\s*[{\["].*,|\s+[{\[].*[{\[]')
decode = json.JSONDecoder().raw_decode


class Found(NamedTuple):
    rows: list
    has_bad_lines: bool = False
    is_damaged: bool = False  # Then `rows` are those before the damage.
    has_other_values: bool = False  # Such lines are rows where no line is an object.


def records(text, path=None, lines=False):
    """`path` is one key, as `record_path`."""
    filled = [line for line in text.split("\n") if line.strip()]
    if lines or not is_document(filled, path):
        return of_lines(filled, path)
    rows, without_path = [], []
    try:
        at = 0
        while (at := after_space(text, at)) < len(text):
            at = top_value(text, at, path, rows, without_path)
    except ValueError:
        return Found(rows, bool(without_path), is_damaged=True)
    return Found(rows, bool(without_path))


def depth(text):
    bare = STRING.sub("", text)
    return None if '"' in bare else sum(map(bare.count, "[{")) - sum(map(bare.count, "]}"))


def is_document(lines, path):
    ends = [line[0] + line.rstrip()[-1] for line in lines]
    if len(lines) >= 3 and set(ends[:3]) <= {"{}", "[]"}:
        return False
    opens = bool(lines) and lines[0].strip()[0] in "[{"
    if len(lines) == 1:
        line = lines[0].strip()
        if not opens or "\0" in line:
            return False
        closed = next((n for n in range(1, len(line)) if depth(line[:n]) == 0), len(line))
        return line[0] == "[" or path is not None or line[closed:].strip()[:1] in ("{", "[")
    fragments = [line for line in lines[:200] if FRAGMENT.fullmatch(line.rstrip())]
    if len([f for f in fragments if f.rstrip() not in ("{}", "[]")]) > max(
        ends[:200].count("{}"), 1
    ):
        return True
    for count in range(1, min(len(lines), 200) + 1 if opens else 0):
        still_open = depth("\n".join(lines[:count]))
        if still_open == 0:
            return count > 1
        if count == len(lines):
            return lines[0].strip()[0] == "[" or path is not None
        goes_on = lines[count - 1].strip()[-1] in "[{,:" or lines[count].strip()[0] in "]},:"
        if still_open is None or still_open < 0 or not goes_on:
            return False
    return opens


def of_lines(lines, path):
    rows, has_bad_lines, has_other_values = [], False, False
    if path is None:  # Objects beside a run of NUL bytes are records of their own.
        lines = [part for line in lines for part in re.split("(\0+)", line) if part.strip()]
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        looks_inner = after.strip()[:1] in ("]", "}", ",") or line.startswith(("  ", "\t"))
        is_inner = before.strip()[-1:] in ("[", ",", ":") and looks_inner
        try:
            values, at = [], 0
            while (at := after_space(line, at)) < len(line):
                value, at = decode(line, at)
                values.append(value)
            has_other_values |= not any(isinstance(value, dict) for value in values)
        except ValueError:
            values = [None]
        if (is_inner and path is None) or not all(isinstance(value, dict) for value in values):
            has_bad_lines = True
        elif path is None:
            rows += values
        else:
            has_bad_lines |= any(path not in value for value in values)
            rows += [row for value in values for row in value.get(path, [])]
    return Found(rows, has_bad_lines, has_other_values=has_other_values)


def after_space(text, at):
    return len(text) - len(text[at:].lstrip(" \t\r\n"))


def expect(text, at, marks):
    at = after_space(text, at)
    if at == len(text) or text[at] not in marks:
        raise ValueError
    return text[at], at + 1


def items(text, at, read_item):
    """The items of the array or object that opens at `at`. Returns the offset behind it."""
    closing = {"[": "]", "{": "}"}[text[at]]
    if text[after_space(text, at + 1) :][:1] == closing:
        return after_space(text, at + 1) + 1
    mark, at = ",", at + 1
    while mark == ",":
        mark, at = expect(text, read_item(after_space(text, at)), "," + closing)
    return at


def top_value(text, at, path, rows, without_path):
    def row(at):
        value, end = decode(text, at)
        rows.append(value)
        return end

    def entry(at):
        key, end = decode(text, at)
        at = after_space(text, expect(text, end, ":")[1])
        return (
            items(text, expect(text, at, "[")[1] - 1, row) if key == path else decode(text, at)[1]
        )

    def envelope(at):
        end = items(text, expect(text, at, "{")[1] - 1, entry)
        if path not in decode(text, at)[0]:
            without_path.append(at)
        return end

    read = row if path is None else envelope
    return items(text, at, read) if expect(text, at, "[{")[0] == "[" else read(at)

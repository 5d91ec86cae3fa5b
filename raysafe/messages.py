"""Users' text inside messages: shortened, and never able to steer a terminal."""

import re
from collections.abc import Iterable


def printable(text: str, limit: int = 300) -> str:
    """Escape control characters and cut the middle out of a long text."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}...{text[-limit // 2 :]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(names: Iterable[str], most: int = 12) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    shown = ", ".join(printable(name, 120) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def indented(entries: list[str], most: int = 100) -> list[str]:
    """The first entries of a list in a message, each on a line, and how many more there are."""
    lines = [f"  {entry}" for entry in entries[:most]]
    if len(entries) > most:
        lines.append(f"  and {len(entries) - most:,} more")
    return lines


def place(path: str, line: int | None, offset: int | None = None) -> str:
    """Where a row stands, such as `a.jsonl, line 7 (byte 512)`."""
    if line is None:
        return f"{printable(path)}, byte {offset}"
    return f"{printable(path)}, line {line}" + ("" if offset is None else f" (byte {offset})")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def child_path(parent: str, key: str) -> str:
    """The name of a struct's field, such as `meta.at`. A list's items are `tags[]`."""
    return f"{parent}.{key}" if parent else key


def redact(text: str) -> str:
    """Drop the two parts of a URI that carry credentials: user information and the query."""
    text = re.sub(r"://(?![^\s/]*:\d+/)[^\s@]*:[^\s@]*@", "://", text)
    return re.sub(r"(https?://[^\s?]*)\?[^\s']*|(://[^\s?]*)\?\w+=[^\s']*", r"\1\2", text)

"""The record of sources: which one gave which rows of an output. docs/formats.md describes it."""

import json
from typing import Any

import msgspec

from raysafe.policies import OnBadFiles
from raysafe.write.runs import Run

FORMAT, VERSION = "raysafe-manifest", 2


class Source(msgspec.Struct, omit_defaults=True):
    """An input file as it was when its rows were written, and what was left out of it."""

    size: int
    mtime_ns: int | None
    version: str | None
    has_objects: bool | None = None  # Whether its rows are objects. None: not known.
    on_bad_files: OnBadFiles | None = None  # If it was damaged: how that was dealt with.
    max_row_bytes: int | None = None  # If it had bad lines or damage: the limit at that time.


class Entry(msgspec.Struct):
    """A data file of the output as it was written."""

    runs: list[Run]
    size: int | None = None
    checksum: str | None = None


class Manifest(msgspec.Struct):
    """A source that has rows in `files` but is not in `sources` is not all there."""

    format: str = FORMAT
    version: int = VERSION
    settings: dict[str, Any] = {}  # The options that shape the rows.
    sources: dict[str, Source] = {}  # By `file_id`.
    files: dict[str, Entry] = {}  # By name in the output.

    def encode(self) -> bytes:
        """Python's `json` also takes the names that are not UTF-8."""
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":")).encode()

"""The record of sources: which one gave which rows of an output. docs/formats.md describes it."""

import json
from typing import Any

import msgspec

from raysafe.advice import cure
from raysafe.policies import OnBadFiles
from raysafe.stores.stamps import Stamp
from raysafe.write.manifest.runs import Run

FORMAT, VERSION = "raysafe-manifest", 5
START_AFRESH = (
    f"Or start afresh with {cure(append=True, overwrite=True)}, which loses the rows of every "
    "source that is not among its input, such as logs that have been rotated away."
)


class Content(msgspec.Struct, frozen=True, omit_defaults=True):
    """The unpacked text of a source, as far as it was converted."""

    size: int
    lines: int
    head: str  # A hash of its first KiB, by which a file finds the sources that it may continue.
    pieces: tuple[str, ...]  # A hash of each MiB.
    # What followed, and may yet change: an unfinished line, or the bracket that ends an array.
    rest_size: int = 0
    rest: str = ""
    can_resume: bool = True  # What is added to it can be read alone.
    marks: str = ""  # Hashes up to the ends of its first lines, by which a short start is known.


class Inode(msgspec.Struct, frozen=True):
    """What a local file keeps when it is moved or written to."""

    number: int
    birth_ns: int | None  # None if its disk does not say when it was created.


class Source(msgspec.Struct, omit_defaults=True):
    """One input as it was when its rows were written. It keeps its id under any name."""

    name: str | None  # The id of the path where it was last seen. None: another has that now.
    stamp: Stamp | None = None  # None: its file must be looked at again.
    content: Content | None = None  # None: its text is not known, so no file is taken for it.
    listing: str | None = None  # The id of the paths and filters under which it was last listed.
    inode: Inode | None = None
    parts: tuple[str, ...] = ()  # The earlier sources whose texts were joined to its own.
    is_rotated: bool = False  # Its name was that of a rotated log, such as app.log.1.
    is_open: bool = False  # It was read as a growing file, so its end may have been cut off.
    has_objects: bool | None = None  # Whether its rows are objects. None: not known.
    on_bad_files: OnBadFiles | None = None  # If it was damaged: how that was dealt with.
    max_row_bytes: int | None = None  # If it had bad lines or damage: the limit at that time.
    lacks_rows: bool = False  # It must be converted again, as after the loss of a data file.
    untraced_rows: int = 0  # Were in files that another program has rewritten or removed.
    expired_rows: dict[str, int] = {}  # By folder, the rows that went with a deleted partition.


class FileEntry(msgspec.Struct):
    """A data file of the output as it was written."""

    runs: list[Run]
    size: int | None = None
    checksum: str | None = None


class Manifest(msgspec.Struct):
    """The sources of an output, and its data files."""

    format: str = FORMAT
    version: int = VERSION
    serial: int = 0  # Makes the ids of new sources differ from all earlier ones.
    settings: dict[str, Any] = {}  # The options that shape the rows.
    sources: dict[str, Source] = {}  # By their ids.
    files: dict[str, FileEntry] = {}  # By name in the output.
    twins: dict[str, Stamp] = {}  # By name, the files that only repeat a source.

    def encode(self) -> bytes:
        """Python's `json` also takes the names that are not UTF-8."""
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":")).encode()

"""A file as it was listed, and the errors for one that is no longer so."""

from __future__ import annotations

from typing import NamedTuple

from raysafe.advice import cure, option
from raysafe.errors import FileError, MissingFileError
from raysafe.messages import printable, redact


class Restart(NamedTuple):
    """A place from which compressed data can be unpacked."""

    stored: int = 0  # The offset in the file.
    text: int = 0  # The offset in what it unpacks to.
    history: bytes | None = None  # Inside a gzip member: the 32 KiB before, deflated.


class ZipEntry(NamedTuple):
    """What a zip's directory says of a member, so that a task need not read that directory."""

    stored_bytes: int
    method: int
    flags: int
    crc: int


class Member(NamedTuple):
    """Where a file lies in its archive."""

    archive: File
    place: int  # In a zip, the offset of its header. In a tar, of its bytes once that is unpacked.
    restart: Restart | None = None  # Only in a compressed tar.
    zip_entry: ZipEntry | None = None
    sparse: tuple[tuple[int, int], ...] | None = None  # The offset and size of each stored stretch.


class Skipped(NamedTuple):
    """The start of a file that is not read, since an earlier run has read it."""

    text_bytes: int = 0
    lines: int = 0
    stored_bytes: int = 0  # Not even fetched. It is 0 unless the stored bytes are the text.
    last_byte: bytes = b""  # The last that is not white space. After "[", no row can start.


CHECKED_BYTES = 64 << 10  # An index has one checksum for each step of this many stored bytes.
CHECKSUM_BYTES = 8


class Checksums(NamedTuple):
    """What an index says that a file's stored bytes are. A task carries only its own steps."""

    digests: bytes
    first_step: int = 0

    def at(self, step: int) -> bytes:
        """The checksum of one step. It is empty for a step that is not among these."""
        start = (step - self.first_step) * CHECKSUM_BYTES
        return self.digests[start : start + CHECKSUM_BYTES] if start >= 0 else b""

    def between(self, start: int, stop: int) -> Checksums:
        """Only those of the steps that hold the stored bytes from `start` up to `stop`."""
        first = max(start // CHECKED_BYTES - self.first_step, 0)
        last = -(-stop // CHECKED_BYTES) - self.first_step
        digests = self.digests[first * CHECKSUM_BYTES : last * CHECKSUM_BYTES]
        return Checksums(digests, self.first_step + first)


class File(NamedTuple):
    """One input as it was listed. A member of an archive is a file too."""

    path: str
    size: int
    mtime_ns: int | None
    version: str | None = None  # Its ETag or generation; locally, its inode and change time.
    is_stream: bool = False  # It can only be read from its start, and `size` is not its length.
    fingerprint: int | None = None  # A growing file has a checksum of both its listed ends.
    member: Member | None = None
    damage: str | None = None  # Why the listing of an archive ended early.
    skipped: Skipped = Skipped()
    source_id: str | None = None  # In an append: tells it from earlier files under its path.
    is_closed: bool = False  # It is a rotated log, so it is not growing even if other files are.
    checksums: Checksums | None = None  # From an index. Each byte is checked as it is read.

    @property
    def start(self) -> int:
        """Where its first range starts."""
        return self.skipped.stored_bytes

    @property
    def unread_bytes(self) -> int:
        return self.size - self.start

    @property
    def name(self) -> str:
        """The path as users see it. On HTTP it is a URL, which may carry credentials."""
        if self.member:
            archive = self.member.archive
            return archive.name + self.path[len(archive.path) :]
        if self.path.startswith(("http://", "https://")):
            return redact(self.path.partition("?")[0])
        return self.path

    @property
    def stored(self) -> File:
        """The file that the store knows."""
        return self.member.archive if self.member else self

    def may_grow(self, growing: bool) -> bool:
        """Whether the file may still be being written, under that value of the option."""
        return growing and not self.stored.is_closed

    def follows_in_stream(self, earlier: File) -> bool:
        """Whether the way to this file leads through the bytes of `earlier`."""
        ours, theirs = self.member, earlier.member
        if ours is None or theirs is None or ours.restart is None:
            return False
        return ours.archive == theirs.archive and ours.restart == theirs.restart


def changed(file: File, grew: bool = False) -> FileError:
    if file.stored.checksums is not None and not grew:
        return FileError(
            f"{printable(file.name)} is not the file that was indexed, or has changed since it "
            f"was listed. Run `raysafe index` again, or leave out {option('index')}."
        )
    advice = ""
    if grew:
        advice = f" If it is a log that is still being written, pass {cure(growing=True)}."
    return FileError(
        f"{printable(file.name)} changed after it was listed or scanned. "
        f"Wait until nothing writes to it, then try again.{advice}"
    )


def misreported(file: File, how: str) -> FileError:
    return FileError(
        f"{printable(file.name)} is {how} than the {file.size:,} bytes that its store lists, "
        "so it cannot be read safely. Download it first."
    )


def vanished(file: File) -> FileError:
    return MissingFileError(
        f"{printable(file.name)} was listed, but is not found now. Either it was deleted, or a "
        "task runs on another machine that cannot see it. In that case put the data on shared "
        "storage, or prefix the path with local:// to read it on the machine that listed it."
    )

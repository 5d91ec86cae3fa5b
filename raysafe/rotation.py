"""The names that log rotators and compressors give to files.

A rotator adds a number or a date to the name of the live log. logrotate adds it at the end, as in
`app.log.1` and `app.log-20310304.gz`. log4j adds it before the extension, as in
`app-2031-03-04-1.log.gz`.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from raysafe.stores import local
from raysafe.stores.files import File
from raysafe.unpack.codecs import codec_by_name, strip_codec_suffix

_TAG = r"[-._]\d[-._\dTt]*Z?"
_TAG_AT_END = re.compile(rf"{_TAG}$")
_TAG_AND_EXTENSION = re.compile(rf"(?=(?P<tag>{_TAG})(?P<extension>\.[A-Za-z]\w*)?$)")
_NUMBER = re.compile(r"[-._]\d{1,3}")
_DATE = re.compile(r"[-._](19|20)\d\d[-._]?\d\d[-._]?\d\d")
_UNFINISHED = ".tmp"  # The kubelet packs a rotated log under this suffix, and then renames it.


class Rotation(NamedTuple):
    """A rotated path in its parts: "logs/app-3.log" is "logs/app", "-3" and ".log"."""

    stem: str
    tag: str  # What the rotator added, with the character that sets it apart.
    extension: str  # Empty if the tag ends the name.

    @property
    def live(self) -> str:
        """The path of the log that is being written."""
        return self.stem + self.extension

    @property
    def number(self) -> int | None:
        """The number that rises with each rotation. None if the tag is a date."""
        return int(self.tag[1:]) if _NUMBER.fullmatch(self.tag) else None

    def with_number(self, number: int) -> str:
        """The path that the file has at another step of its rotation, without a codec's suffix."""
        width = len(self.tag) - 1 if self.tag[1] == "0" else 1
        return f"{self.stem}{self.tag[0]}{number:0{width}}{self.extension}"


def without_tag(name: str) -> str:
    """The name before rotation and compression, if a tag ends it: "a.jsonl" for "a.jsonl.2.gz"."""
    return _TAG_AT_END.sub("", strip_codec_suffix(name))


def unpacked_path(path: str) -> str:
    """The path without what compression has added to it."""
    if path.endswith(_UNFINISHED) and _TAG_AT_END.search(path.removesuffix(_UNFINISHED)):
        return path.removesuffix(_UNFINISHED)
    return strip_codec_suffix(path)


def rotation_of(path: str, exists: Callable[[str], bool]) -> Rotation | None:
    """How a rotator made this path, or None if none did. `exists` is asked about live logs.

    `users-01.jsonl` is a rotated log only where there is a `users.jsonl`. Names that end as
    `app.log.1` does, and names with a date, need no live log beside them.
    """
    readings = list(_readings(unpacked_path(path)))
    for reading in readings:
        if exists(reading.live):
            return reading
    for reading in readings:
        is_numbered_at_end = reading.tag[0] == "." and not reading.extension
        if _DATE.match(reading.tag) or is_numbered_at_end:
            return reading
    return None


def _readings(path: str) -> Iterator[Rotation]:
    """Each way to find a tag in the name. "node-1-2.log" may come from "node" or "node-1"."""
    name_start = len(path) - len(posixpath.basename(path))
    for found in _TAG_AND_EXTENSION.finditer(path, name_start + 1):
        yield Rotation(path[: found.start()], found["tag"], found["extension"] or "")


def with_closed_logs_marked(files: Sequence[File]) -> list[File]:
    """The files, with `is_closed` set on those that a rotation has taken from their writer.

    The latest of some dated files counts as live unless a live log stands beside it. It is live,
    too, while that log is only a link to it. `rotatelogs` writes its files in these ways.
    """
    by_path = {file.path: file for file in files}
    rotations = [rotation_of(file.path, by_path.__contains__) for file in files]
    latest: dict[str, str] = {}
    for each in filter(None, rotations):
        latest[each.live] = max(latest.get(each.live, ""), each.tag)

    def is_closed(file: File, rotation: Rotation | None) -> bool:
        if rotation is None:
            return False
        if live := by_path.get(rotation.live):
            return not local.are_links(file, live)
        is_packed_at_end = codec_by_name(file.path) is not None and not rotation.extension
        is_latest = rotation.tag == latest[rotation.live]
        return rotation.number is not None or is_packed_at_end or not is_latest

    pairs = zip(files, rotations, strict=True)
    return [file._replace(is_closed=is_closed(file, rotation)) for file, rotation in pairs]

"""What each file of a mirror was made of. docs/formats.md describes this record.

Polars reads every file in a folder that is not empty. So the record is a hidden folder of empty
*markers*, and all that it says is in their names. Like a manifest, it names no path and no host.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from raysafe.errors import FileError
from raysafe.messages import printable
from raysafe.policies import OnBadFiles
from raysafe.stores.identity import id_of
from raysafe.stores.stamps import Stamp

RECORD_FOLDER = ".raysafe-mirror"
_VERSION = "v1"


class Standing(Enum):
    """How an output stands to the input that its record describes."""

    MADE = "made"
    KEPT = "kept"  # It was made of an earlier state, and the user has chosen to keep it.
    UNCLAIMED = "unclaimed"  # It had no record, and no run has listed its input since.


class Leniency(NamedTuple):
    """The options under which a part of an input is left out."""

    on_bad_files: OnBadFiles | None = None
    max_row_bytes: int | None = None  # It is given if bad lines are skipped.

    def allows(self, used: "Leniency") -> bool:
        """Whether a run under these options leaves out the same as one that needed `used`."""
        return all(theirs in (None, ours) for ours, theirs in zip(self, used, strict=True))


class Origin(NamedTuple):
    """The input of one output file, as it was when it was read."""

    stem: str  # The id of its stem below the top folder.
    top: str  # The id of that folder.
    stamp: Stamp  # With a hashed version. An unclaimed output has its own time here.
    digest: str | None = None
    leniency: Leniency = Leniency()  # Only what this input has needed.
    standing: Standing = Standing.MADE


@dataclass
class MirrorRecord:
    """The options under which a mirror was made, and the origin of each of its files."""

    options: dict[str, str] = field(default_factory=dict)  # By name, the id of each value.
    files: dict[str, Origin] = field(default_factory=dict)  # By name in the output.

    def markers(self) -> set[str]:
        if not self.files:
            return set()
        options = (f"{_VERSION}_option_{value}_{name}" for name, value in self.options.items())
        return {*options, *(_marker(name, origin) for name, origin in self.files.items())}


def load_record(markers: Collection[str], names: Iterable[str], output: str) -> MirrorRecord:
    """The record of those files that are still among these `names` in the output."""
    record, by_id = MirrorRecord(), {id_of(name): name for name in names}
    counts = Counter(recorded_ids(markers))
    for marker in sorted(markers):
        try:
            version, kind, key, rest = marker.split("_", 3)
            if version != _VERSION:
                raise ValueError("it is of another version; upgrade raysafe")
            if kind == "option":
                record.options[rest] = key
            elif counts[key] > 1:
                raise ValueError("its file has several")
            elif key in by_id:
                record.files[by_id[key]] = _origin(rest)
        except ValueError as error:
            shown = printable(f"{output}/{RECORD_FOLDER}/{marker} is not usable ({error})", 600)
            raise FileError(f"The mirror's marker {shown}.") from None
    return record


def recorded_ids(markers: Iterable[str]) -> list[str]:
    """The ids of the output files that these markers are about."""
    return [each.split("_")[2] for each in markers if each.startswith(f"{_VERSION}_file_")]


def _marker(name: str, origin: Origin) -> str:
    stamp, (on_bad_files, max_row_bytes) = origin.stamp, origin.leniency
    parts = [_VERSION, "file", id_of(name), origin.stem, origin.top]
    values = [stamp.size, stamp.mtime_ns, stamp.version, origin.digest]
    values += [on_bad_files.value if on_bad_files else None, max_row_bytes, origin.standing.value]
    return "_".join([*parts, *("" if value is None else str(value) for value in values)])


def _origin(text: str) -> Origin:
    stem, top, size, time, version, digest, on_bad_files, max_row_bytes, standing = text.split("_")
    stamp = Stamp(int(size), int(time) if time else None, version or None)
    leniency = Leniency(
        OnBadFiles(on_bad_files) if on_bad_files else None,
        int(max_row_bytes) if max_row_bytes else None,
    )
    return Origin(stem, top, stamp, digest or None, leniency, Standing(standing))

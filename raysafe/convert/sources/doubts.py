"""The cases in which two readings with different rows remain, and the error that asks."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from raysafe.advice import cure
from raysafe.errors import DataError
from raysafe.messages import counted, indented, listed, printable


class Reason(Enum):
    """Why a file's text may or may not be in the output already. Each value is the sentence."""

    PERHAPS_MOVED = "{file} starts with the text of {other} whose file is not among this input"
    ALSO_STARTS_SO = "{file} starts with the same known text as {other}"
    PERHAPS_A_START = "{file} may be only the start of what was converted, as in a copy under way"
    PERHAPS_A_COPY = "{file} is also the start of {other}, as in the middle of a rotation"
    PERHAPS_A_LIKE_DAY = "{file} has its old text, but may be a later day of {other} that is alike"


class Doubt(NamedTuple):
    """Two files with the same text, which may be one source or two."""

    reason: Reason
    file: str
    other: str
    rows: int  # Those that one reading adds and the other does not.

    def __str__(self) -> str:
        sentence = self.reason.value.format(file=printable(self.file), other=printable(self.other))
        return f"{sentence}: {counted(self.rows, 'row')}" if self.rows else sentence


def doubts_error(doubts: Sequence[Doubt], new: Sequence[str]) -> DataError:
    """`new` are the files that hold no known source."""
    at_stake = counted(sum(doubt.rows for doubt in doubts), "row")
    lines = ["Equal text does not show that two files are one source, so nothing was changed:"]
    lines += indented(list(map(str, doubts)))
    if others := [name for name in new if all(doubt.file != name for doubt in doubts)]:
        lines.append(f"Either answer takes {listed(others)} for new, and adds all rows there.")
    if any(doubt.reason in (Reason.PERHAPS_A_COPY, Reason.PERHAPS_A_START) for doubt in doubts):
        lines.append("If a rotation or a copy is under way, run this again once it has ended.")
    lines += [
        f"If these are the same rows under another name, count the {at_stake} once:",
        f"  {cure(on_known_text='skip')}",
        f"If they are other rows that only look the same, add the {at_stake} again:",
        f"  {cure(on_known_text='add')}",
    ]
    return DataError("\n".join(lines))

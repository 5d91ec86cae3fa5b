"""The choices that options offer. Users give their values as strings."""

from enum import Enum
from typing import NamedTuple


class OnBadLines(Enum):
    """What becomes of a line that is no row."""

    ERROR = "error"
    SKIP = "skip"


class OnBadFiles(Enum):
    """What becomes of a damaged file."""

    ERROR = "error"
    SKIP = "skip"
    SALVAGE = "salvage"


class OnExtraFields(Enum):
    """What becomes of a value outside a declared or sampled schema."""

    ERROR = "error"
    IGNORE = "ignore"
    RESCUE = "rescue"


class OnMixedTypes(Enum):
    """What becomes of a field whose values no one type holds."""

    ERROR = "error"
    RESCUE = "rescue"
    JSON = "json"


class Infer(Enum):
    """How much of the input is looked at for its schema."""

    FULL = "full"
    SAMPLE = "sample"


class OnChangedSource(Enum):
    """What an append makes of a file that no longer holds what it converted of it."""

    ERROR = "error"
    REPLACE = "replace"
    KEEP = "keep"


class OnKnownText(Enum):
    """What an append makes of converted text in a file that may or may not be its source."""

    ERROR = "error"
    SKIP = "skip"
    ADD = "add"


class Policies(NamedTuple):
    """What the user has decided for the inputs that would stop an append."""

    on_changed_source: OnChangedSource = OnChangedSource.ERROR
    on_known_text: OnKnownText = OnKnownText.ERROR

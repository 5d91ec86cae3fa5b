"""Where a schema came from, which says how far the data is known to fit it."""

from enum import Enum


class Origin(Enum):
    """The source of a schema."""

    SCANNED = "scanned"
    SAMPLED = "sampled"
    DECLARED = "declared"

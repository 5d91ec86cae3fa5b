"""Why a record is no row. Code asks for the `Cause`, and only users read the words."""

from enum import Enum
from typing import NamedTuple


class Cause(Enum):
    """The kinds of bad line."""

    SYNTAX = "syntax"
    CUT_SHORT = "cut short"
    ENCODING = "encoding"
    NUL_RUN = "NUL run"
    PAST_A_LIMIT = "past a limit"
    NOT_AN_OBJECT = "not an object"
    INNER_VALUE = "inner value"
    NO_RECORDS = "no records"  # The value lacks what `record_path` or `key_column` asks for.
    MISFIT = "misfit"  # No bad line, but a row that its schema refuses.


class Refusal(NamedTuple):
    """A cause, with the words that tell it."""

    cause: Cause
    text: str


CUT_SHORT = Refusal(Cause.CUT_SHORT, "invalid JSON: the line is cut short")
NUL_RUN = Refusal(Cause.NUL_RUN, "a run of NUL bytes, as a crash or a log's rotation leaves")
NOT_AN_OBJECT = Refusal(Cause.NOT_AN_OBJECT, "the row is not an object, but other rows are")
INNER_VALUE = Refusal(
    Cause.INNER_VALUE, "the line is a value inside a row that spans several lines"
)
INDENTED = Refusal(
    Cause.SYNTAX,
    "indented JSON where one row a line is expected (`jq -c` puts each row on one line)",
)

"""Every error that raysafe raises. Each survives pickling."""

from typing import Any

from raysafe.advice import Cure, as_python, cures_in


class RaySafeError(Exception):
    """The base class of all raysafe errors. The message names the cause and the way out.

    Examples:
        >>> _ = open("cut.jsonl", "w").write('{"id": 1}\\n{"id":\\n')
        >>> try:
        ...     raysafe.Corpus("cut.jsonl")
        ... except raysafe.RaySafeError as error:
        ...     dict(error.cures)
        {'on_bad_lines': 'skip'}
    """

    def __init__(self, template: str = "") -> None:
        super().__init__(as_python(template))
        self.template = template  # The message with its advice not yet spelt.

    @property
    def cures(self) -> list[Cure]:
        """The options, each with a value, that the message advises."""
        return cures_in(self.template)


class OptionError(RaySafeError, ValueError):
    """An argument is wrong, or does not go with another."""


class ArgumentError(OptionError, TypeError):
    """A function has no argument of that name."""


class DataError(RaySafeError, ValueError):
    """The input is not valid JSON, or is past a stated limit."""


class SchemaError(RaySafeError, ValueError):
    """A value does not fit the type of its field, or two types conflict."""


class FileError(RaySafeError, OSError):
    """A file cannot be listed, read or written, or changed while in use."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.template,)


class MissingFileError(FileError, FileNotFoundError):
    """A path names nothing."""


class RowIndexError(OptionError, IndexError):
    """A row number lies outside the table."""


class Damage(DataError):
    """A file's content is broken. The first `intact` bytes of its text can still be trusted.

    Only damage to its packing has `verified`: how much of the text a checksum has confirmed.
    `problem` is the message without the file's name, for telling it of an archive's member.
    """

    def __init__(
        self,
        message: str,
        intact: int = 0,
        is_cut: bool = False,
        verified: int | None = None,
        problem: str = "",
    ) -> None:
        super().__init__(message)
        self.intact, self.is_cut, self.verified = intact, is_cut, verified
        self.problem = problem

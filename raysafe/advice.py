"""The cures that messages advise, kept as data, and spelt here as Python or as flags.

A message is written once for both the library and the command. `cure(growing=True)` gives a
placeholder that holds the option and its value, and the message is spelt when it is shown:

    f"Pass {cure(growing=True)}."  ->  Pass growing=True.  or  Pass --growing.

A placeholder is text between two control characters, so it can travel in an f-string, a pickle or
the scan cache. Users' text cannot pose as one, since `printable` escapes those characters.
"""

import json
import logging
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

_PLACEHOLDER = re.compile("\x02([^\x03]*)\x03")
_NO_OPTION = ""
_PLAIN_KEY = re.compile(r"[^.=\[\]]+")

Path = Sequence[str | int | None]  # The keys of a field. Anything else stands for a list's items.


class Flag(NamedTuple):
    """How the commands take an option. A switch with `sets` gives the option that value."""

    name: str
    help: str
    kind: Any = str
    sets: Any = None
    value_name: str | None = None  # What the help calls its value, such as "FILE".


class Cure(NamedTuple):
    """An option with the value to give it. Without a value, the user must choose one."""

    option: str
    value: Any = ...


def option(name: str) -> str:
    """The placeholder for an option's name alone."""
    return f"\x02{json.dumps([[name]])}\x03"


def argument(name: str) -> str:
    """The placeholder for an option whose value the user must choose: `exclude=` or `--exclude`."""
    return option(f"{name}=")


def cure(**values: Any) -> str:
    """The placeholder for these options with their values. Fields are given by `field_name`."""
    pairs = [[name, _packed(value)] for name, value in values.items()]
    return f"\x02{json.dumps(pairs)}\x03"


def keys(path: Path) -> str:
    """The placeholder for a field, named by its keys."""
    return cure(**{_NO_OPTION: tuple(path)})


def field_name(path: Path) -> str | tuple[str | None, ...]:
    """Such as "a[].b", or else the keys one by one where that text could be misread."""
    steps = tuple(key if isinstance(key, str) else None for key in path)
    if all(key is None or (key.isprintable() and _PLAIN_KEY.fullmatch(key)) for key in steps):
        return "".join("[]" if key is None else f".{key}" for key in steps).removeprefix(".")
    return steps


def cures_in(text: str) -> list[Cure]:
    return [each for each in _all_in(text) if each.value is not ... and each.option != _NO_OPTION]


def options_in(text: str) -> set[str]:
    """The options that a message advises, with a value or for the user to choose one."""
    advised = (each for each in _all_in(text) if each.value is not ... or each.option.endswith("="))
    return {each.option.removesuffix("=") for each in advised}


def as_python(text: str) -> str:
    def spell(each: Cure) -> str:
        if each.option == _NO_OPTION:
            return _literal(each.value)
        return each.option if each.value is ... else f"{each.option}={_literal(each.value)}"

    return _spelt(text, spell, ", ")


def as_flags(text: str, flags: Mapping[str, Flag]) -> str:
    """An option that has no flag is spelt as in Python."""

    def spell(each: Cure) -> str:
        if each.option == _NO_OPTION:
            return shlex.quote(_word(each.value))
        name = each.option.removesuffix("=")
        if name not in flags:
            return as_python(option(each.option) if each.value is ... else cure(**dict([each])))
        return shlex.join(_arguments(flags[name], each.value))

    return _spelt(text, spell, " ")


def _spelt(text: str, spell: Callable[[Cure], str], joint: str) -> str:
    return _PLACEHOLDER.sub(lambda match: joint.join(map(spell, _cures(match[1]))), text)


def _all_in(text: str) -> list[Cure]:
    """What all placeholders in a text hold, also those that only name an option or a field."""
    return [each for match in _PLACEHOLDER.finditer(text) for each in _cures(match[1])]


def _cures(packed: str) -> list[Cure]:
    return [Cure(name, *map(_unpacked, value)) for name, *value in json.loads(packed)]


def _packed(value: Any) -> Any:
    """JSON has no tuples for keys, so a dict becomes its pairs."""
    return {"pairs": list(value.items())} if isinstance(value, dict) else value


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        return {_unpacked(key): item for key, item in value["pairs"]}
    return tuple(value) if isinstance(value, list) else value


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple):
        items = ", ".join(map(_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, str):
        return '"' + "".join('\\"' if char == '"' else repr(char)[1:-1] for char in value) + '"'
    return repr(value)


def _arguments(flag: Flag, value: Any) -> list[str]:
    if value is ... or flag.kind is bool:
        return [flag.name]
    if flag.kind == bool | str:
        return [f"{flag.name}={value}"]
    if isinstance(value, dict):
        texts = [f"{_word(name)}={kind}" for name, kind in value.items()]
    else:
        texts = [_word(value)]
    return [word for text in texts for word in (flag.name, text)]


def _word(value: Any) -> str:
    """A field's keys are a JSON list, in which nothing that a terminal acts on is left."""
    if isinstance(value, tuple):
        return json.dumps(value, separators=(",", ":")).replace("\x7f", "\\u007f")
    return "*" if value is None else str(value)  # As in --extension '*'.


def _spell_warning(record: logging.LogRecord) -> bool:
    """A record keeps its placeholders in `template`, for the command."""
    record.template = record.getMessage()
    record.msg, record.args = as_python(record.getMessage()), ()
    return True


logging.getLogger("raysafe").addFilter(_spell_warning)

"""The flags that commands share. Those of the reader come from their declarations in `options`."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Annotated, Any

from typer import Argument, Option

from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.options import FieldName, Flag, Options, checked

Paths = Annotated[
    list[str], Argument(help="Files, folders, globs, archives or URIs.", show_default=False)
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Address = Annotated[
    str | None, Option(help="A Ray cluster, such as 'auto' or HOST:PORT. Default: a local Ray.")
]
Partitions = Annotated[bool, Option(help="Make columns of key=value folders.")]

# Groups of options, by the stage that they steer.
INPUT = (
    *("file_extensions", "exclude", "growing", "encoding", "lines"),
    *("record_path", "key_column", "max_row_bytes", "columns"),
)
SKIPPING = ("on_bad_lines", "on_bad_files")
KEEPING = ("bad_lines_path", "max_bad_lines")
TYPING = ("infer", "schema_overrides", "max_struct_keys", "on_extra_fields")
ADDING = ("include_paths", "include_line_numbers", "include_record")

_DECLARED = {each.name: each for each in fields(Options) if each.metadata["flag"]}
# The library's messages name its arguments; on the command line they are flags.
_SPELLED = {
    'on_bad_lines="skip"': "--skip-bad-lines",
    "partitioning=None": "--no-partitions",
    'infer="sample"': "--sample",
}
_ARGUMENT = re.compile(
    rf'(?<=\s)(?:{"|".join(_SPELLED)}|schema_overrides=\{{"(?P<path>.*?)": "json"\}}'
    r'|(?P<name>\w+)(?:=True|=(?P<value>["\d])?|(?=[ ,]|\.\s|\.$)))'
)


def with_flags(text: str) -> str:
    def spell(match: re.Match[str]) -> str:
        name = match["name"]
        if match["path"] is not None:
            return f"--type '{match['path']}=json'"
        if name is None:
            return _SPELLED[match[0]]
        if name not in _DECLARED or not ("_" in name or "=" in match[0]):
            return match[0]
        flag = _DECLARED[name].metadata["flag"].name
        return f"{flag} {match['value']}" if match["value"] else str(flag)

    return _ARGUMENT.sub(spell, f" {text}")[1:]


def takes(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of these options. It gets them together, as `given`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_options(**values: Any) -> None:
            given = {name: values.pop(name) for name in names}
            command(given=given, **values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "given"]
        parameters = [*own, *map(_parameter, names)]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        del with_options.__wrapped__
        return with_options

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    declared = _DECLARED[name]
    flag: Flag = declared.metadata["flag"]
    kind, default = (
        (bool, declared.default is True) if flag.kind is bool else (flag.kind | None, None)
    )
    more = " Repeatable." * (flag.kind == list[str])
    annotation = Annotated[kind, Option(flag.name, help=flag.help + more, show_default=False)]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def options_from(given: dict[str, Any], **fixed: Any) -> Options:
    """Flags that were not given leave the defaults alone."""
    values = {}
    for name, value in given.items():
        sets = _DECLARED[name].metadata["flag"].sets
        if value not in (None, []) and (value or not sets):
            values[name] = sets or _PARSERS.get(name, lambda same: same)(value)
    return checked(Options(**values | fixed))


def _field_name(text: str) -> FieldName:
    """A JSON list such as ["a.b"] names a field by its keys."""
    try:
        return tuple(json.loads(text)) if text.startswith('["') else text
    except ValueError:
        return text


def _overrides(texts: Sequence[str]) -> dict[FieldName, str]:
    overrides = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.*?)=(\w+(\[.*\]|\(.*\))?)", text, re.S)):
            raise OptionError(f"--type takes PATH=TYPE, such as id=int64, not {printable(text)}.")
        overrides[_field_name(match[1])] = match[2]
    return overrides


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "schema_overrides": _overrides,
    "columns": lambda texts: list(map(_field_name, texts)),
    "record_path": _field_name,
}

"""The flags that commands share. Those of the reader come from their declarations in `options`."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from enum import Enum
from typing import Any

import click

from raysafe.advice import Flag, as_flags
from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.options import FieldName, Options, checked

paths = click.argument("paths", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
address = click.option(
    "--address",
    metavar="HOST:PORT",
    help="Run on this Ray cluster, or on 'auto'. Default: this machine, without Ray.",
)
workers = click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="COUNT",
    help="The most tasks at a time. Default: as many as the CPUs and the memory allow.",
)
partitions = click.option(
    "--partitions/--no-partitions", default=True, help="Make columns of key=value folders."
)

# Groups of options, by the stage that they steer.
INPUT = (
    *("file_extensions", "exclude", "growing", "encoding", "lines"),
    *("record_path", "key_column", "max_row_bytes", "columns"),
)
SKIPPING = ("on_bad_lines", "on_bad_files")
STORED_SCANS = ("scan_cache", "index")
KEEPING = ("bad_lines_path", "max_bad_lines")
TYPING = ("infer", "schema_overrides", "max_struct_keys", "on_extra_fields", "on_mixed_types")
ADDING = ("include_paths", "include_line_numbers", "include_record")

_GROUPS = {  # By title, the flags that a command's help shows together. The others are "Output".
    "Appending": ("append", "on_changed_source", "on_known_text"),
    "Input": INPUT,
    "Bad lines and files": (*SKIPPING, *KEEPING),
    "Types": ("schema", *TYPING),
    "Added columns": (*ADDING, "partitions"),
    "Running": (*STORED_SCANS, "workers", "address", "help"),
}

_JSON_LIST = r'\[(?:"(?:[^"\\]|\\.)*"|[^"\]])*\]'
_OVERRIDE = re.compile(rf"({_JSON_LIST}|.*?)=(\w+(\[.*\]|\(.*\)|<.*[>\]])?)", re.S)
_DECLARED = {each.name: each for each in fields(Options) if each.metadata["flag"]}
_FLAGS = {name: each.metadata["flag"] for name, each in _DECLARED.items()}
_FLAGS["partitioning"] = Flag("--no-partitions", "", bool)
_FLAGS |= {name: Flag(f"--{name}", "", bool) for name in ("append", "overwrite", "mirror")}
_FLAGS |= {
    name: Flag(f"--{name.replace('_', '-')}", "")
    for name in (
        "to",
        "compression",
        "partition_by",
        "on_changed_source",
        "on_known_text",
        "workers",
        "max_rows_per_file",
        "max_bytes_per_file",
    )
}


def with_flags(text: str) -> str:
    """A message with its advice spelt for the command line."""
    return as_flags(text, _FLAGS)


class Command(click.Command):
    """One of our commands. Its help shows the flags in groups."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Output", *_GROUPS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                titles = (title for title, names in _GROUPS.items() if parameter.name in names)
                spelling = record[0].replace(" [=NAME]", "[=NAME]")
                groups[next(titles, "Output")].append((spelling, record[1]))
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A switch such as --include-paths takes a name only after "=".

        click would take the next argument for that name, also where it is a path.
        """
        flags = (each.metadata["flag"] for each in _DECLARED.values())
        switches = {flag.name for flag in flags if flag.kind == bool | str}
        return super().parse_args(ctx, [f"{arg}=" if arg in switches else arg for arg in args])


def takes(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of these options. It gets them as keyword arguments."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for name in reversed(names):
            flag: Flag = _DECLARED[name].metadata["flag"]
            how: dict[str, Any] = {"type": flag.kind, "metavar": flag.value_name}
            if isinstance(default := _DECLARED[name].default, Enum) and flag.kind is str:
                how["metavar"] = f"[{'|'.join(each.value for each in type(default))}]"
            if flag.kind is bool:
                how = {"is_flag": True, "default": _DECLARED[name].default is True}
            elif flag.kind == bool | str:
                how = {"metavar": "[=NAME]"}
            elif flag.kind == list[str]:
                how = {"multiple": True, "metavar": flag.value_name}
            text = f"{flag.help} Repeatable." if "multiple" in how else flag.help
            command = click.option(flag.name, name, help=text, **how)(command)
        return command

    return decorate


def options_from(given: dict[str, Any], **fixed: Any) -> Options:
    return checked(Options(**arguments_from(given) | fixed))


def arguments_from(given: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the keyword arguments that Python users pass."""
    values = {}
    for name, value in given.items():
        sets = _FLAGS[name].sets
        if value not in (None, ()) and (value or not sets):
            values[name] = sets or _PARSERS.get(name, lambda same: same)(value)
    if "*" in values.get("file_extensions", ()):
        values["file_extensions"] = None
    return values


def _field_name(text: str) -> FieldName:
    """A JSON list such as ["a.b"] names a field by its keys."""
    try:
        return tuple(json.loads(text)) if text.startswith('["') else text
    except ValueError:
        return text


def _overrides(texts: Sequence[str]) -> dict[FieldName, str]:
    overrides = {}
    for text in texts:
        if not (match := _OVERRIDE.fullmatch(text)):
            raise OptionError(f"--type takes PATH=TYPE, such as id=int64, not {printable(text)}.")
        overrides[_field_name(match[1])] = match[2]
    return overrides


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "schema_overrides": _overrides,
    "columns": lambda texts: list(map(_field_name, texts)),
    "record_path": _field_name,
    "include_paths": lambda name: name or True,
    "include_record": lambda name: name or True,
}

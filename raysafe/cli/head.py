"""`raysafe head`"""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import click
import msgspec

from raysafe.cli import flags
from raysafe.cli.output import printing
from raysafe.cli.session import session
from raysafe.errors import OptionError
from raysafe.inspect.head import first_records, only_wanted
from raysafe.messages import listed
from raysafe.schema.selection import wanted_keys
from raysafe.stores.paths import resolve

# What valid JSON may hold unescaped in a string, and a terminal would act on.
_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@click.command(cls=flags.Command)
@flags.paths
@click.option(
    "-n",
    "--count",
    type=click.IntRange(0),
    default=10,
    metavar="COUNT",
    help="How many records. Default: 10.",
)
@flags.takes(*flags.INPUT, *flags.SKIPPING, "index")
def head(paths: Sequence[str], count: int, **given: Any) -> None:
    """Show the first records of JSON files, without a scan.

    They are printed as JSON lines, indented and coloured on a terminal.

    \b
    Examples:
      raysafe head corpus/ -n 3
      raysafe head logs.jsonl.gz --column meta.at
    """
    with session():
        options = flags.options_from(given)
        texts: Iterable[str] = islice(first_records(resolve(paths), options), count)
        if options.columns:
            texts = _with_columns(texts, options.columns)
        with printing():
            _print(_CONTROLS.sub(lambda char: f"\\u{ord(char[0]):04x}", text) for text in texts)


def _with_columns(texts: Iterable[str], columns: Any) -> Iterable[str]:
    wanted, first, has_any = wanted_keys(columns), None, False
    held = 0
    for text in texts:
        first, kept = first or text, only_wanted(text, wanted)
        has_any |= kept != "{}"
        held += 1
        if has_any:
            yield from [*["{}"] * (held - 1), kept]
            held = 0
    if held and first:
        raise OptionError(
            f"None of these records has {listed(map(str, columns))}. "
            f"The first has {listed(json.loads(first))}."
        )


def _print(texts: Iterable[str]) -> None:
    if not sys.stdout.isatty():
        for text in texts:
            sys.stdout.buffer.write(text.replace("\r", " ").replace("\t", " ").encode() + b"\n")
        sys.stdout.flush()
        return
    from rich.console import Console
    from rich.highlighter import JSONHighlighter

    console, highlight = Console(soft_wrap=True), JSONHighlighter()
    for text in texts:
        try:
            text = msgspec.json.format(text, indent=2)
        except msgspec.DecodeError:  # NaN
            text = json.dumps(json.loads(text), indent=2)
        console.print(highlight(text))

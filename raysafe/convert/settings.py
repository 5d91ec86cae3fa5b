"""The options that shape an output's rows, and how far they may change between appends."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import fields

from raysafe.advice import cure, option, options_in
from raysafe.convert.target import Target
from raysafe.corpus.request import Request
from raysafe.corpus.row_options import Settings, option_of, row_options
from raysafe.errors import OptionError, RaySafeError
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.policies import OnExtraFields
from raysafe.write.manifest.entries import START_AFRESH
from raysafe.write.outputs import NO_CODEC, OutputKind

# These say where the records are, and not what becomes of their values.
_ABOUT_RECORDS = {
    "to",
    "compression",
    "encoding",
    "lines",
    "record_path",
    "key_column",
    "no_partitions",
}
# The first append of an output chooses these for good.
_FIXED_OPTIONS = {
    "partitioning",
    *(each.name for each in fields(Options) if each.metadata["shapes_rows"]),
} - {"schema", "schema_overrides", "on_extra_fields"}


def settings_of(request: Request, target: Target) -> Settings:
    """Defaults are left out, so that new options need no migration."""
    settings = row_options(request)
    if target.to is not OutputKind.PARQUET:
        settings["to"] = target.to.value
    if target.to is OutputKind.JSONL and target.compression not in (None, NO_CODEC):
        settings["compression"] = target.compression  # A file that is rewritten keeps its suffix.
    if target.partition_by:
        settings["partition_by"] = list(target.partition_by)
    return settings


def require_only_records(settings: Settings) -> None:
    """Refuse the options that shape values, since this format writes records as they are."""
    if unfit := settings.keys() - _ABOUT_RECORDS:
        raise OptionError(
            f"{cure(to=settings['to'])} writes the records as they are, so it takes no "
            f"{option_of(min(unfit))}."
        )


def require_compatible(
    before: Settings, now: Settings, output: str, is_stored: Callable[[str], bool]
) -> None:
    """Older rows can be brought to what `now` declares. `is_stored` is asked of a field's name."""
    for name in before | now:
        if before.get(name) == now.get(name) or _may_follow(name, before, now, is_stored):
            continue
        flag = option_of(name)
        was = (
            f"with {flag} {printable(json.dumps(before[name]))}"
            if name in before
            else f"without {flag}"
        )
        raise OptionError(
            f"{output} was converted {was}, and this run differs in that, so old and "
            f"new rows would not agree. Pass the same. {START_AFRESH}"
        )


@contextlib.contextmanager
def telling_what_is_fixed(output: str) -> Iterator[None]:
    """An error of the reader may advise an option that a later append cannot add. Say that."""
    try:
        yield
    except RaySafeError as error:
        fixed = sorted(options_in(error.template) & _FIXED_OPTIONS)
        if not fixed:
            raise
        names = " or ".join(map(option, fixed))
        raise type(error)(
            f"{error.template} {output} has rows already, so another {names} needs a new folder."
        ) from None


def _may_follow(
    name: str, before: Settings, now: Settings, is_stored: Callable[[str], bool]
) -> bool:
    if name == "schema_overrides":
        dropped = before.get(name, {}).keys() - now.get(name, {}).keys()
        return not any(map(is_stored, dropped))
    if name == "on_extra_fields":
        return now.get(name) == OnExtraFields.RESCUE.value
    return name == "schema" and name in now

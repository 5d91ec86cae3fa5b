"""What the Delta protocol asks of a writer, where raysafe must refuse because it cannot comply."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from raysafe.advice import argument
from raysafe.blocks.fields import path_text, walk_fields
from raysafe.errors import FileError, OptionError
from raysafe.messages import listed, printable
from raysafe.write.destinations.delta.types import name_error

# The keys in a field's metadata that put a rule on its values, by how they start.
_FIELD_RULES = {
    b"delta.generationExpression": "a generated column",
    b"delta.identity.": "an identity column",
    b"delta.invariants": "an invariant on",
    b"CURRENT_DEFAULT": "a default for",
}
_ONLY_WITH_COLUMN_MAPPING = " ,;{}()\n\t="
_CHANGE_FEED_COLUMNS = ("_change_type", "_commit_version", "_commit_timestamp")
_TABLES_OWN_FOLDERS = ("_delta_log", "_delta_index", "_change_data")


def require_no_rules(name: str, settings: Mapping[str, str], schema: pa.Schema) -> None:
    """Refuse a table with rules that only a writer that evaluates SQL would keep."""
    rules = [key for key in settings if key.startswith("delta.constraints.")]
    if settings.get("delta.columnMapping.mode", "none") != "none":
        rules.append("delta.columnMapping.mode")
    rules += dict.fromkeys(_rules_of_fields(schema))
    if rules:
        raise FileError(
            f"The table {name} has {listed(rules)}, which raysafe cannot keep to. Drop that, or "
            "name another folder."
        )


def _rules_of_fields(schema: pa.Schema) -> Iterator[str]:
    for path, field in walk_fields(schema):
        if not field.nullable:
            yield f"{path_text(path)} NOT NULL"
        for key in field.metadata or {}:
            for start, rule in _FIELD_RULES.items():
                if key.startswith(start):
                    yield f"{rule} {path_text(path)}"


def require_allowed_names(
    schema: pa.Schema, before: pa.Schema, settings: Mapping[str, str]
) -> None:
    """Refuse new fields whose names need a feature that the table lacks, or clash with one.

    The fields that the table had `before` may stay, whatever their names are.
    """
    has_change_feed = settings.get("delta.enableChangeDataFeed", "").lower() == "true"
    known = dict(walk_fields(before))
    for path, _ in walk_fields(schema):
        key = path[-1]
        if key is None or path in known:
            continue
        if characters := [each for each in _ONLY_WITH_COLUMN_MAPPING if each in key]:
            problem = f"has {characters[0]!r} in its name, which needs column mapping"
        elif has_change_feed and len(path) == 1 and key.lower() in _CHANGE_FEED_COLUMNS:
            problem = "has a name that the table's change data feed uses"
        else:
            continue
        raise name_error(f"the field '{path_text(path)}', which {problem}", path[:-1])


def require_safe_from_vacuum(name: str, folder: str) -> None:
    """Refuse a folder for bad lines, given by its path in the table, that `vacuum` would empty."""
    top = folder.partition("/")[0]
    is_hidden = top.startswith(("_", ".")) and "=" not in top
    if not is_hidden or top.startswith(_TABLES_OWN_FOLDERS):
        raise OptionError(
            f"{argument('bad_lines_path')} names a folder inside the Delta table {name}, where a "
            "full vacuum would delete the bad lines. Name a folder outside of the table, or one "
            f"that vacuum leaves, such as {printable(f'{name}/_bad_lines')}."
        )

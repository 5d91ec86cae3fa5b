"""Warn where a sound output will be read wrongly by other programs."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import pyarrow as pa

from raysafe.messages import counted, printable
from raysafe.read.columns import HIVE_NULL
from raysafe.schema.letter_case import warn_about_case
from raysafe.write.files import DataFile
from raysafe.write.partitioning.time_keys import time_key

logger = logging.getLogger("raysafe")

_MANY_PARTITIONS, _TINY_BYTES = 50, 32 << 10
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|0[xX][0-9a-fA-F]+")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def warn_about_names(schema: pa.Schema, partition_columns: Sequence[str]) -> None:
    warn_about_case(
        pa.schema([*(pa.field(name, pa.null()) for name in partition_columns), *schema]),
        "Spark refuses such an output, and DuckDB gives one for the other. To avoid that, rename "
        "one of each in the input, and write to a new folder.",
    )


def warn_about_partitions(staged: Sequence[DataFile], keys: Sequence[str]) -> None:
    _warn_about_rows_without_a_time(staged, keys)
    _warn_about_tiny_files(staged, keys)
    _warn_about_empty_strings(staged)


def _warn_about_rows_without_a_time(staged: Sequence[DataFile], keys: Sequence[str]) -> None:
    for key in filter(None, map(time_key, keys)):
        rows = sum(file.rows for file in staged if (key.column, None) in file.partition.values)
        if rows:
            logger.warning(
                "'%s' is null or no ISO 8601 time in %s. Those go to the folder %s.",
                printable(key.field),
                counted(rows, "row"),
                printable(f"{key.column}={HIVE_NULL}"),
            )


def _warn_about_tiny_files(staged: Sequence[DataFile], keys: Sequence[str]) -> None:
    folders = {file.partition.folder for file in staged}
    rows = sum(file.rows for file in staged)
    if len(folders) < _MANY_PARTITIONS or sum(f.size for f in staged) > _TINY_BYTES * len(staged):
        return
    plain = [name for name in keys if not time_key(name)]
    advice = "Partition by a longer time, such as month(...) or year(...)."
    if plain:
        values = Counter(name for name, _ in {v for f in staged for v in f.partition.values})
        name = printable(max(plain, key=values.__getitem__))
        advice = f"If '{name}' is a time, partition by 'day({name})'. Or choose fewer values."
    logger.warning(
        "Partitioning put %s into %s, which are tiny and so slow to read. %s",
        counted(rows, "row"),
        counted(len(staged), "file"),
        advice,
    )


def _warn_about_empty_strings(staged: Sequence[DataFile]) -> None:
    emptied: dict[str, int] = defaultdict(int)
    for file in staged:
        for column, value in file.partition.values:
            if value == "" and HIVE_NULL in file.partition.folder:
                emptied[column] += file.rows
    for column, rows in emptied.items():
        logger.warning(
            "The partition column '%s' is an empty string in %s. As in Hive, those go to the "
            "folder for null, and are read back as null. To keep them apart, partition by "
            "another column.",
            printable(column),
            counted(rows, "row"),
        )


def warn_about_guessed_types(
    staged: Sequence[DataFile], keys: Sequence[str], from_folders: Collection[str]
) -> None:
    """The values of the columns `from_folders` were folder names in the input already."""
    texts: dict[str, set[str]] = defaultdict(set)
    for file in staged:
        for column, value in file.partition.values:
            if value and isinstance(value, str) and column in keys:
                texts[column].add(value)
    for column, values in texts.items():
        numbers = sorted(filter(_NUMBER.fullmatch, values))
        changed = [text for text in numbers if not _PLAIN_INTEGER.fullmatch(text)]
        if changed or (len(numbers) == len(values) and column not in from_folders):
            logger.warning(
                "The partition column '%s' holds strings such as \"%s\", which pyarrow, pandas, "
                "Polars and DuckDB may take for numbers. Give the reader this column's type.",
                printable(column),
                printable((changed or numbers)[0], 60),
            )

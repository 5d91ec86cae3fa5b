"""A 128-bit key for each row, which is the same for rows whose chosen fields are equal.

It depends on the values alone, and not on the types that one block happens to have.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from pyarrow import types

from raysafe.blocks.fields import FieldPath, arrays_at, find_path, path_text, walk_fields
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.layout import is_valid, raw_offsets
from raysafe.blocks.split import split_block
from raysafe.blocks.values import EVERY_FIELD, parsed_json_text, to_values
from raysafe.errors import OptionError
from raysafe.messages import listed, printable
from raysafe.options import FieldName

KEY_COLUMNS = ("raysafe.key.0", "raysafe.key.1")  # Where a shuffle carries the two halves.
_PART_BYTES = 4 << 20  # Python's objects take many times the room of Arrow's buffers.
_NULL = bytes(16)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def row_keys(table: pa.Table, names: Sequence[FieldName] | None, option: str) -> np.ndarray:
    """Two integers for each row. Without `names`, all columns count.

    Each field has a seed of its own, and the hashes of a row's fields are added up. A null adds
    nothing, so a column that a block lacks counts as null.
    """
    fields = dict(walk_fields(table.schema))
    paths: list[FieldPath] = [(name,) for name in table.column_names]
    if names is not None:
        paths = [_path_of(name, list(fields), option) for name in names]
    keys = np.zeros((table.num_rows, 2), np.uint64)
    for path in dict.fromkeys(paths):
        seed = xxhash.xxh3_64_intdigest(repr(path).encode())
        digests = b"".join(_digests(table, path, fields[path], seed))
        keys += np.frombuffer(digests, np.uint64).reshape(-1, 2)
    return keys.view(np.int64)


def sorted_runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of their keys, and the bounds of each run of equal keys among them."""
    order = np.lexsort((keys[:, 1], keys[:, 0]))
    differs = (np.diff(keys[order], axis=0) != 0).any(axis=1)
    return order, np.concatenate([[0], np.flatnonzero(differs) + 1, [len(order)]])


def canonical(value: Any) -> Any:
    """One form for all equal values: keys are in order, and 1.0 and the decimal 1.00 are 1."""
    kind = type(value)
    if kind is dict:
        return {key: canonical(value[key]) for key in sorted(value)}
    if kind is list:
        return [canonical(item) for item in value]
    if kind is Decimal:
        return _exact_number(value)
    return int(value) if kind is float and value.is_integer() else value


def _exact_number(number: Decimal) -> int | float | Fraction:
    """An integer or a float if one equals it, as the float 1.5 does the decimal 1.50."""
    fraction = Fraction(number)
    if fraction.denominator == 1:
        return fraction.numerator
    return float(number) if fraction == float(number) else fraction


def _plain_values(array: pa.Array, field: pa.Field, path: FieldPath) -> list[Any] | None:
    """Values without what only their type says, such as the unit and the zone of a time."""
    kind = field.type
    if types.is_dictionary(kind):
        decoded = array.dictionary_decode()
        return to_values(decoded, field.with_type(decoded.type), path, _plain_values, EVERY_FIELD)
    if types.is_float16(kind):
        return list(array.cast(pa.float64()).to_pylist())
    if types.is_temporal(kind) and not types.is_interval(kind):
        meaning, nanoseconds = _meaning_of_time(kind)
        counts = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        return [None if count is None else (meaning, count * nanoseconds) for count in counts]
    return parsed_json_text(array, field, path)


def _meaning_of_time(kind: pa.DataType) -> tuple[str, int]:
    """What a temporal type counts, and the nanoseconds in its unit."""
    if types.is_date(kind):
        return "date", _NANOSECONDS["ms"] * (86_400_000 if types.is_date32(kind) else 1)
    if types.is_timestamp(kind):
        return "local time" if kind.tz is None else "instant", _NANOSECONDS[kind.unit]
    return "time of day" if types.is_time(kind) else "duration", _NANOSECONDS[kind.unit]


def _path_of(name: FieldName, paths: list[FieldPath], option: str) -> FieldPath:
    path = (name,) if isinstance(name, str) and (name,) in paths else find_path(name, paths, option)
    if path is None:
        raise OptionError(
            f"{option} names '{printable(str(name))}', which is no field, or lies inside JSON "
            f"text. The fields are {listed(map(path_text, paths))}."
        )
    return path


def _digests(table: pa.Table, path: FieldPath, field: pa.Field, seed: int) -> Iterator[bytes]:
    is_string = field.type in (pa.string(), pa.large_string()) and not is_json_text(field)
    if is_string and None not in path:
        for array in arrays_at(table, path):
            yield from _of_strings(array, seed)
        return
    for part in split_block(table.select([path[0]]), _PART_BYTES):
        for chunk in part.column(0).chunks:
            for value in to_values(chunk, part.field(0), path[:1], _plain_values, EVERY_FIELD):
                yield _of_value(_inside(value, path[1:]), seed)


def _of_strings(array: pa.Array, seed: int) -> Iterator[bytes]:
    """As `_of_value` gives them, without a copy of the text."""
    data = memoryview(array.buffers()[2] or b"") if len(array) else memoryview(b"")
    bounds = pairwise(raw_offsets(array).tolist())
    for (start, stop), is_there in zip(bounds, is_valid(array).tolist(), strict=True):
        yield xxhash.xxh3_128_digest(data[start:stop], seed) if is_there else _NULL


def _of_value(value: Any, seed: int) -> bytes:
    if value is None:
        return _NULL
    if type(value) is str:
        return xxhash.xxh3_128_digest(value.encode(errors="surrogatepass"), seed)
    return xxhash.xxh3_128_digest(ascii(canonical(value)).encode(), seed ^ 1)


def _inside(value: Any, path: FieldPath) -> Any:
    if value is None or not path:
        return value
    if path[0] is not None:
        return _inside(value.get(path[0]), path[1:])
    if isinstance(value, dict):
        return {key: _inside(item, path[1:]) for key, item in value.items()}
    return [_inside(item, path[1:]) for item in value]

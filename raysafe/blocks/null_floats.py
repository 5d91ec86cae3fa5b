"""Null floats in numpy, which has only NaN to stand for them.

A NaN has spare bits, and copying, selecting and most arithmetic keep them. So a null is handed over
as a NaN with a pattern of its own, as R does for `NA`, and is known again under any column name.
The pattern lies in the highest bits, which every width of float has.
"""

import numpy as np
import pyarrow as pa

from raysafe.blocks.layout import is_valid

_PATTERN, _PATTERN_BITS = 0b1101101001, 10  # Its first bit makes the NaN a quiet one.


def floats_of(column: pa.ChunkedArray) -> np.ndarray:
    """The floats, with that NaN for each null."""
    values = column.to_numpy()
    if column.null_count:
        values = values.copy()
        _bits(values)[~is_valid(column.combine_chunks())] = _null_bits(values.dtype)
    return values


def with_nulls_back(array: pa.Array) -> pa.Array:
    """The array with a null for each such NaN. An array of another type is left as it is."""
    if not pa.types.is_floating(array.type):
        return array
    values = array.to_numpy(zero_copy_only=False)
    if not np.isnan(values).any():
        return array
    is_null = _bits(np.abs(values)) == _null_bits(values.dtype)
    return pa.array(values, mask=is_null | ~is_valid(array))


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def _null_bits(dtype: np.dtype) -> int:
    infinity = int(_bits(np.array([np.inf], dtype))[0])
    return infinity | _PATTERN << (np.finfo(dtype).nmant - _PATTERN_BITS)

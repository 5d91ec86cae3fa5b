"""Read any JSONL into Ray Data in bounded blocks, with one exact schema.

Names are imported on first use, so the table helpers need no Ray, and the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from raysafe.errors import DataError, FileError, OptionError, RaySafeError, SchemaError

if TYPE_CHECKING:
    from raysafe.blocks.convert import promote
    from raysafe.blocks.copy import combine_chunks, copy_block, slice_block
    from raysafe.blocks.decode_json import decode_json
    from raysafe.blocks.split import split_block
    from raysafe.blocks.take import sort_block, take_rows
    from raysafe.conversion import convert_json
    from raysafe.convert.outcome import FieldChange, Outcome
    from raysafe.corpus.corpus import Corpus
    from raysafe.decode.records import BadLine
    from raysafe.ray_data.datasets import from_arrow, protect
    from raysafe.ray_data.datasource import SafeJSONDatasource
    from raysafe.ray_data.functions import filter as filter
    from raysafe.ray_data.functions import flat_map, iter_batches, map_batches
    from raysafe.ray_data.functions import map as map
    from raysafe.ray_data.grouping import drop_duplicates, map_groups
    from raysafe.ray_data.join import join
    from raysafe.ray_data.read_json import read_json
    from raysafe.ray_data.read_parquet import read_parquet
    from raysafe.ray_data.remaining import read_remaining
    from raysafe.ray_data.union import union
    from raysafe.ray_data.writers import write_json, write_parquet
    from raysafe.scan.report import BadFile, Report
    from raysafe.scan.schema_file import load_schema, save_schema
    from raysafe.schema.concat import concat_blocks

__version__ = "0.1.0"

# Without `map` and `filter`, which `from raysafe import *` would put in place of Python's own.
__all__ = [
    "BadFile",
    "BadLine",
    "Corpus",
    "DataError",
    "FieldChange",
    "FileError",
    "OptionError",
    "Outcome",
    "RaySafeError",
    "Report",
    "SafeJSONDatasource",
    "SchemaError",
    "combine_chunks",
    "concat_blocks",
    "convert_json",
    "copy_block",
    "decode_json",
    "drop_duplicates",
    "flat_map",
    "from_arrow",
    "iter_batches",
    "join",
    "load_schema",
    "map_batches",
    "map_groups",
    "promote",
    "protect",
    "read_json",
    "read_parquet",
    "read_remaining",
    "save_schema",
    "slice_block",
    "sort_block",
    "split_block",
    "take_rows",
    "union",
    "write_json",
    "write_parquet",
]

_LAZY = {
    "BadFile": "scan.report",
    "BadLine": "decode.records",
    "FieldChange": "convert.outcome",
    "Outcome": "convert.outcome",
    "Report": "scan.report",
    "Corpus": "corpus.corpus",
    "convert_json": "conversion",
    "concat_blocks": "schema.concat",
    "promote": "blocks.convert",
    "combine_chunks": "blocks.copy",
    "copy_block": "blocks.copy",
    "slice_block": "blocks.copy",
    "split_block": "blocks.split",
    "sort_block": "blocks.take",
    "take_rows": "blocks.take",
    "decode_json": "blocks.decode_json",
    "SafeJSONDatasource": "ray_data.datasource",
    "from_arrow": "ray_data.datasets",
    "load_schema": "scan.schema_file",
    "map_batches": "ray_data.functions",
    "map": "ray_data.functions",
    "flat_map": "ray_data.functions",
    "filter": "ray_data.functions",
    "iter_batches": "ray_data.functions",
    "drop_duplicates": "ray_data.grouping",
    "map_groups": "ray_data.grouping",
    "join": "ray_data.join",
    "union": "ray_data.union",
    "protect": "ray_data.datasets",
    "read_json": "ray_data.read_json",
    "read_parquet": "ray_data.read_parquet",
    "read_remaining": "ray_data.remaining",
    "save_schema": "scan.schema_file",
    "write_json": "ray_data.writers",
    "write_parquet": "ray_data.writers",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'raysafe' has no attribute {name!r}")
    return getattr(importlib.import_module(f"raysafe.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})

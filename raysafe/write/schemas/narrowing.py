"""Give JSON text a plain type again, once the rows that made it JSON text are gone.

With {"id": 1} in one source and {"id": "x"} in another, `id` is JSON text. When the second is
corrected to {"id": 2}, only the stored values can tell that `id` may now be an integer.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import pyarrow as pa

from raysafe.blocks.fields import FieldPath, arrays_at
from raysafe.blocks.json_text import json_text_paths
from raysafe.schema.comparison import reshaped
from raysafe.schema.merge import Part
from raysafe.schema.shape import Place, Shape
from raysafe.stores.store import Store
from raysafe.tasks.mapping import Mapper, for_size
from raysafe.write.files import DataFile
from raysafe.write.formats.parquet_reading import read_tables

_NOWHERE = Place(0, 0)

Shapes = dict[FieldPath, Shape]


def fitting_shapes(
    store: Store, files: Sequence[DataFile], paths: Collection[FieldPath], mapper: Mapper, keys: int
) -> Shapes:
    """The shapes of those JSON-text fields whose stored values some plain type holds."""
    if not paths:
        return {}
    shapes = {path: Shape() for path in paths}
    mapper = for_size(mapper, sum(file.size for file in files))
    for found in mapper(partial(_observe, store, paths, keys), files):
        for path, shape in shapes.items():
            shape.merge(found[path], _NOWHERE, keys, depth=len(path))
        if all(shape.is_text for shape in shapes.values()):
            break
    return {path: shape for path, shape in shapes.items() if not shape.is_text}


def narrowed(part: Part, shapes: Shapes, max_keys: int) -> Part:
    """The part with the types of these shapes in place of its JSON text."""
    texts = set(json_text_paths(part.schema))
    return reshaped(part, {path: each for path, each in shapes.items() if path in texts}, max_keys)


def _observe(store: Store, paths: Collection[FieldPath], max_keys: int, file: DataFile) -> Shapes:
    shapes = {path: Shape() for path in paths}
    present = set(json_text_paths(file.schema or ())) & shapes.keys()
    columns = list({str(path[0]) for path in present})
    if columns:
        for table in read_tables(store, file, columns):
            for path in present:
                for text in _texts(table, path):
                    shapes[path].observe(json.loads(text), _NOWHERE, max_keys, depth=len(path))
                    if shapes[path].is_text:
                        break
            if all(shapes[path].is_text for path in present):
                break
    return shapes


def _texts(table: pa.Table, path: FieldPath) -> Iterator[str]:
    for array in arrays_at(table, path):
        yield from array.drop_null().to_pylist()

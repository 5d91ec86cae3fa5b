"""How nested fields are decoded, checked and built, a whole column at a time."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter, is_not, methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from raysafe.blocks.fields import FieldPath, children
from raysafe.blocks.json_text import is_json_text
from raysafe.blocks.layout import bitmap_of, make_list, make_struct, make_table, offsets_of
from raysafe.decode import declared_fields, msgspec_types
from raysafe.decode.row_spec import RowSpec
from raysafe.decode.scalar_fields import (
    Fitting,
    JsonText,
    Misfit,
    Node,
    Number,
    Plain,
    Unfit,
    of_another_kind,
)
from raysafe.decode.syntax import inner_texts
from raysafe.policies import OnExtraFields
from raysafe.schema.declared import counts_epoch_seconds
from raysafe.schema.origin import Origin
from raysafe.schema.rescued import Trail


@lru_cache(maxsize=8)
def root_of(spec: RowSpec) -> "Struct":
    root = _node(pa.field("", pa.struct(list(spec.schema))), (), spec, False)
    assert isinstance(root, Struct)
    return root


def _node(field: pa.Field, path: FieldPath, spec: RowSpec, is_overridden: bool) -> Node:
    kind, is_overridden = field.type, is_overridden or path in spec.overridden
    if is_json_text(field):
        return JsonText(kind)
    inner = [_node(child, (*path, key), spec, is_overridden) for key, child in children(kind)]
    if types.is_struct(kind):
        return Struct(
            kind,
            inner,
            spec.on_extra_fields is not OnExtraFields.IGNORE and path not in spec.partial,
        )
    if inner:
        return Map(kind, inner[0]) if types.is_map(kind) else List(kind, inner[0])
    is_declared = is_overridden or spec.origin is Origin.DECLARED
    if types.is_integer(kind) or types.is_floating(kind):
        return Number(kind, is_declared, is_overridden)
    if counts_epoch_seconds(field):
        return declared_fields.EpochSeconds(kind)
    if types.is_temporal(kind):
        return declared_fields.Temporal(
            kind, takes_quoted=is_overridden and types.is_timestamp(kind)
        )
    for is_such, leaf in (
        (types.is_decimal, declared_fields.Decimal),
        (types.is_large_binary, declared_fields.Binary),
        (types.is_dictionary, declared_fields.Dictionary),
    ):
        if is_such(kind):
            return leaf(kind)
    return Plain(kind, is_declared)


def _without_nulls(values: Sequence[Any], filler: Any) -> tuple[Sequence[Any], pa.Buffer | None]:
    bitmap = bitmap_of(np.fromiter(map(is_not, values, repeat(None)), bool, len(values)))
    return (values if bitmap is None else [filler if v is None else v for v in values]), bitmap


def _offsets(containers: Sequence[Any]) -> np.ndarray:
    return offsets_of(np.fromiter(map(len, containers), np.int64, len(containers)))


class Struct(Node):
    """A field of objects with known keys."""

    def __init__(self, kind: pa.DataType, inner: list[Node], is_closed: bool) -> None:
        super().__init__(kind)
        self.children, self._is_closed, self._keys = inner, is_closed, kind.names
        self._index = {key: index for index, key in enumerate(self._keys)}
        self._empties = [child.empty for child in inner]
        fields = [
            msgspec_types.Key(key, c.hint, c.empty)
            for key, c in zip(self._keys, inner, strict=True)
        ]
        self.row_hint = msgspec_types.object_of(fields, is_closed)
        self.hint = self.row_hint.or_null()
        self.needs_text = any(child.needs_text for child in inner)
        self._is_struct = msgspec_types.is_struct(self._keys)
        self._getters = [
            attrgetter(f"f{at}") if self._is_struct else methodcaller("get", key, empty)
            for at, (key, _, empty) in enumerate(fields)
        ]
        if all(child.wire_type is not None for child in inner):
            self.wire_type = pa.struct(zip(self._keys, [c.wire_type for c in inner], strict=True))

    def row(self, values: Sequence[Any]) -> Any:
        if self._is_struct:
            return self.row_hint.type(*values)
        return dict(zip(self._keys, values, strict=False))

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        if type(value) is not dict:
            raise of_another_kind(value)
        fitted, texts = self._empties.copy(), inner_texts(text) if self.needs_text else {}
        for key, item in value.items():
            if (at := self._index.get(key)) is not None:
                fitted[at] = self.children[at].conform(item, texts.get(key), (*trail, key), fitting)
            elif self._is_closed:
                fitting.report(Misfit((*trail, key), item, None))
        return self.row(fitted)

    def build(self, values: Sequence[Any]) -> pa.Array:
        rows, valid = _without_nulls(values, self.row(()))
        return make_struct(self.kind, len(rows), self._columns(rows), valid)

    def table(self, schema: pa.Schema, rows: Sequence[Any]) -> pa.Table:
        columns = [[column] for column in self._columns(rows)]
        return make_table(schema, columns, len(rows))

    def _columns(self, rows: Sequence[Any]) -> list[pa.Array]:
        pairs = zip(self.children, self._getters, strict=True)
        return [child.build(list(map(get, rows))) for child, get in pairs]


class List(Node):
    """A field of arrays, of any length or of a fixed one."""

    def __init__(self, kind: pa.DataType, item: Node) -> None:
        super().__init__(kind)
        self._item, self.needs_text = item, item.needs_text
        self._size: int | None = kind.list_size if types.is_fixed_size_list(kind) else None
        self.hint = msgspec_types.list_of(item.hint, self._size).or_null()
        if self._size is None and item.wire_type is not None:
            self.wire_type = pa.list_(item.wire_type)

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        if type(value) is not list:
            raise of_another_kind(value)
        if self._size not in (None, len(value)):
            raise Unfit(f"it has {len(value):,} items")
        pairs = zip(value, inner_texts(text) if self.needs_text else repeat(None), strict=False)
        return [self._item.conform(*pair, (*trail, at), fitting) for at, pair in enumerate(pairs)]

    def build(self, values: Sequence[Any]) -> pa.Array:
        lists, valid = _without_nulls(values, [self._item.empty] * (self._size or 0))
        items = self._item.build(list(chain.from_iterable(lists)))
        return make_list(self.kind, _offsets(lists), items, valid)


class Map(Node):
    """A field of objects whose keys are data."""

    def __init__(self, kind: pa.DataType, item: Node) -> None:
        super().__init__(kind)
        self._item, self.needs_text = item, item.needs_text
        self.hint = msgspec_types.map_of(item.hint)

    def _fit(self, value: Any, text: Any, trail: Trail, fitting: Fitting) -> Any:
        if type(value) is not dict:
            raise of_another_kind(value)
        texts, conform = inner_texts(text) if self.needs_text else {}, self._item.conform
        return {key: conform(x, texts.get(key), (*trail, key), fitting) for key, x in value.items()}

    def build(self, values: Sequence[Any]) -> pa.Array:
        maps, valid = _without_nulls(values, {})
        keys = pa.array(chain.from_iterable(maps), pa.large_string())
        items = self._item.build([x for entries in maps for x in entries.values()])
        entries = make_struct(self.kind.field(0).type, len(keys), [keys, items], None)
        return make_list(self.kind, _offsets(maps), entries, valid)

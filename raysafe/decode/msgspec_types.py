"""Type hints from which msgspec compiles a decoder, built from the leaves up."""

import re
from collections.abc import Collection, Sequence
from types import new_class
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import msgspec

from raysafe.decode.quick_pass import Decode

REQUIRED = msgspec.NODEFAULT
_UNNAMEABLE = re.compile(r'["\\\x00-\x1f]')


class Hint(NamedTuple):
    """A msgspec struct cannot have a key that needs escapes, and a typed dict allows any key.

    Such objects become typed dicts. Their keys are checked by further decoders, one for each depth
    at which they lie inside each other.
    """

    type: Any
    key_checks: tuple[Any, ...] = ()

    def or_null(self) -> "Hint":
        return self._replace(type=self.type | None)


class Unsigned:
    """Stands for a uint64, whose upper bound msgspec cannot check."""

    __slots__ = ("value",)

    def __init__(self, value: int) -> None:
        self.value = value


def integer_between(low: int, high: int) -> Any:
    return Annotated[int, msgspec.Meta(ge=low, le=min(high, 2**63 - 1))]


def float_between(low: float, high: float) -> Any:
    return Annotated[float, msgspec.Meta(ge=low, le=high)]


def text_like(pattern: re.Pattern[str]) -> Any:
    return Annotated[str, msgspec.Meta(pattern=pattern.pattern)]


def list_of(item: Hint, size: int | None = None) -> Hint:
    kind: Any = list[item.type]  # type: ignore[name-defined]
    if size is not None:
        kind = Annotated[kind, msgspec.Meta(min_length=size, max_length=size)]
    return Hint(kind, tuple(list[check] | None for check in item.key_checks))  # type: ignore[valid-type]


def map_of(item: Hint) -> Hint:
    kind, *checks = (dict[str, each] | None for each in (item.type, *item.key_checks))  # type: ignore[valid-type]
    return Hint(kind, tuple(checks))


def is_struct(keys: Sequence[str]) -> bool:
    """Then its attributes are `f0`, `f1` and so on. Otherwise it is decoded as a dict."""
    return not any(map(_UNNAMEABLE.search, keys))


class Key(NamedTuple):
    """One key of an object."""

    name: str
    hint: Hint
    default: Any = None  # What stands for an absent key. With REQUIRED, its object is refused.


def object_of(fields: Sequence[Key], is_closed: bool) -> Hint:
    """A closed object refuses other keys."""
    keys = tuple(key for key, _, _ in fields)
    required = {key for key, _, default in fields if default is REQUIRED}
    depths = range(max((len(hint.key_checks) for _, hint, _ in fields), default=0))
    checks = [
        _typed_dict({key: h.key_checks[at] for key, h, _ in fields if at < len(h.key_checks)})
        | None
        for at in depths
    ]
    if not is_struct(keys):
        own = []
        if is_closed:
            own.append(dict[Literal[keys], msgspec.Raw] | None)  # type: ignore[valid-type]
        return Hint(_typed_dict({key: h.type for key, h, _ in fields}, required), (*own, *checks))
    struct = msgspec.defstruct(
        "Row",
        [(f"f{at}", hint.type, default) for at, (_, hint, default) in enumerate(fields)],
        rename={f"f{at}": key for at, key in enumerate(keys)},
        forbid_unknown_fields=is_closed,
        kw_only=bool(required),  # Or else required keys would have to come first.
        gc=False,
    )
    return Hint(struct, tuple(checks))


def decoder(hint: Hint) -> Decode:
    decode, *checks = (
        msgspec.json.Decoder(kind, dec_hook=_custom).decode
        for kind in (hint.type, *hint.key_checks)
    )

    def checked(text: bytes) -> Any:
        for check in checks:
            check(text)
        return decode(text)

    return checked if checks else decode


def some_keys(keys: Sequence[str]) -> Decode:
    """Decodes an object to a dict of just these keys, whatever they hold."""
    return decoder(Hint(_typed_dict(dict.fromkeys(keys, Any))))


def _typed_dict(types: dict[str, Any], required: Collection[str] = ()) -> Any:
    """msgspec passes over a key that is not ASCII, unless that very string has been encoded."""
    msgspec.json.encode(list(types))
    make: Any = TypedDict
    optional = make("Row", {k: t for k, t in types.items() if k not in required}, total=False)
    if not required:
        return optional
    return new_class("Row", (optional, make("Row", {key: types[key] for key in required})))


def _custom(kind: type, value: Any) -> Unsigned:
    if kind is Unsigned and type(value) is int and 0 <= value < 2**64:
        return Unsigned(value)
    raise ValueError

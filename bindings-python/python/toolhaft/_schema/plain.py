"""Derives schemas, without pydantic, for the hints that JSON holds as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from .hints import UNIONS, note_of

_NONE = type(None)
_SCALARS: dict[Any, str] = {str: "string", int: "integer", float: "number", bool: "boolean", _NONE: "null"}


class PlainHint(NamedTuple):
    schema: dict[str, Any]
    convert: Callable[[Any], Any] | None = None
    """Gives numbers their hinted type. JSON has one kind of number, so 2.0 is a valid integer and 2 a valid float."""


def plain(hint: Any) -> PlainHint | None:
    """Returns None if the hint needs pydantic."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any or hint is object:
        return PlainHint({})
    if isinstance(origin, type) and origin in _SCALARS:
        return PlainHint({"type": _SCALARS[origin]}, {int: _exact_int, float: float}.get(origin))
    if origin is Literal and all(type(option) is str for option in arguments):
        return PlainHint({"type": "string", "enum": list(arguments)})
    if origin is Annotated and all(isinstance(note, str) for note in arguments[1:]):
        inner = plain(arguments[0])
        if inner is None:
            return None
        return PlainHint(inner.schema | {"description": note_of(hint)}, inner.convert)
    if origin in UNIONS and len(arguments) == 2 and _NONE in arguments:
        other = arguments[1] if arguments[0] is _NONE else arguments[0]
        return _container(other, _optional)
    if origin is list:
        return _container(arguments[0] if arguments else Any, _list)
    if origin is dict and (not arguments or arguments[0] is str):
        return _container(arguments[1] if arguments else Any, _dict)
    return None


def is_plain_value(value: object) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(is_plain_value, value.items() if isinstance(value, dict) else value))  # type: ignore[call-overload]
    return type(value) in _SCALARS


def _container(hint: Any, wrap: Callable[[dict[str, Any], Any], PlainHint]) -> PlainHint | None:
    """The schema of an optional, a list or a dict of `hint`. It needs converting only if its items do."""
    inner = plain(hint)
    if inner is None:
        return None
    outer = wrap(*inner)
    return outer if inner.convert else PlainHint(outer.schema)


def _optional(schema: dict[str, Any], convert: Any) -> PlainHint:
    return PlainHint({"anyOf": [schema, {"type": "null"}]}, lambda value: None if value is None else convert(value))


def _list(schema: dict[str, Any], convert: Any) -> PlainHint:
    return PlainHint({"type": "array", "items": schema}, lambda items: list(map(convert, items)))


def _dict(schema: dict[str, Any], convert: Any) -> PlainHint:
    whole = {"type": "object", "additionalProperties": schema or True}
    return PlainHint(whole, lambda fields: {name: convert(value) for name, value in fields.items()})


def _exact_int(number: float) -> int:
    if type(number) is int:
        return number
    # Beyond this, a float may not be the integer that was written.
    if abs(number) > 2**53:
        raise OverflowError
    return int(number)

"""Gives a JSON form to values that the native module does not know.

That module calls `plain`, `setting`, `argument` and `to_store` by name, again and again until it knows the value.
"""

import binascii
import dataclasses
import functools
import os
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any, get_args


def plain(value: object) -> object:
    """Converts the value one step towards dicts, lists and scalars. Raises if it has no JSON form."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if _is_array(value):
        return array_or_scalar(value)
    from pydantic_core import to_jsonable_python

    kind: type = type(value)
    return to_jsonable_python(value, by_alias=_class_writes_aliases(kind), fallback=array_or_scalar)


def writes_aliases(hint: object) -> bool:
    """Whether a result is written by its aliases. It is, unless every model in it that cares has turned that off."""
    return _alias_choices(hint, set()) != {False}


_class_writes_aliases = functools.lru_cache(maxsize=256)(writes_aliases)


def _alias_choices(hint: object, seen: set[int]) -> set[bool]:
    """The set holds False for a model that turns its aliases off, and True for any other that has some."""
    if id(hint) in seen:
        return set()
    seen.add(id(hint))
    config = getattr(hint, "model_config", None) or getattr(hint, "__pydantic_config__", None)
    if isinstance(config, Mapping) and config.get("serialize_by_alias") is False:
        return {False}
    fields = [*getattr(hint, "__pydantic_fields__", {}).values()]
    computed = [*getattr(hint, "__pydantic_computed_fields__", {}).values()]
    if any(field.serialization_alias for field in fields) or any(field.alias for field in computed):
        return {True}
    parts = [*get_args(hint), *(field.annotation for field in fields)]
    return {choice for part in parts for choice in _alias_choices(part, seen)}


def _is_array(value: object) -> bool:
    """Whether it is like a numpy array. A pandas Series does not count, since as a list it would lose its keys."""
    kind = type(value)
    return hasattr(kind, "__array__") and hasattr(kind, "tolist") and not hasattr(kind, "keys")


def array_or_scalar(value: Any) -> object:
    """Converts a value of numpy, or of a library that follows it, to Python's types. Raises for anything else."""
    if not _is_array(value):
        raise TypeError(f"a value of type {type(value).__name__} has no JSON form")
    # `tolist` would give a time in nanoseconds as a bare integer.
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "M":
        return value.astype(str).tolist()
    if kind == "m":
        return value.astype("timedelta64[us]").tolist()
    return value.tolist()


def setting(value: object) -> object:
    """Like `plain`, but refuses what would arrive as something else: a pattern as a glob, or a secret as stars."""
    if isinstance(value, re.Pattern) or hasattr(value, "get_secret_value"):
        raise TypeError("it cannot be a setting")
    # `plain` would convert their items too, without this check.
    if isinstance(value, Set | Iterator):
        return list(value)
    return plain(value)


def argument(value: Any) -> object:
    """Like `plain`, but the tool must get the same value back, and pydantic's dump masks, omits and renames."""
    if reveal := getattr(value, "get_secret_value", None):
        return reveal()
    if isinstance(value, set | frozenset):
        # A set's order differs between processes, and a step of a durable tool is recognised by its arguments.
        return sorted(value, key=repr)
    fields = getattr(type(value), "model_fields", None)
    if fields and getattr(value, "__pydantic_root_model__", False):
        return value.root if _dump_is_lossy(value) else plain(value)
    if not fields:
        if dataclasses.is_dataclass(value) and _dump_is_lossy(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return plain(value)
    dumped = value.model_dump(mode="json", by_alias=False, round_trip=True)
    form = {name: dumped[name] for name in dumped if name not in fields}
    for name, field in fields.items():
        alias = field.validation_alias
        key = next((one for one in getattr(alias, "choices", [alias]) if isinstance(one, str)), name)
        item = getattr(value, name)
        form[key] = dumped[name] if name in dumped and not _dump_is_lossy(item) else item
    return form


def _dump_is_lossy(value: Any) -> bool:
    """Whether the value is or holds a secret, a set or a model, which `argument` must convert itself."""
    if hasattr(value, "get_secret_value") or isinstance(value, set | frozenset):
        return True
    if getattr(value, "__pydantic_root_model__", False):
        return _dump_is_lossy(value.root)
    if dataclasses.is_dataclass(value):
        return any(_dump_is_lossy(getattr(value, field.name)) for field in dataclasses.fields(value))
    if isinstance(value, Mapping | list | tuple):
        return any(map(_dump_is_lossy, value.values() if isinstance(value, Mapping) else value))
    return hasattr(type(value), "model_fields")


def to_store(value: object) -> object:
    """Like `argument`, for what may be stored. It refuses a secret."""
    if hasattr(value, "get_secret_value"):
        raise TypeError("a secret is never stored")
    return argument(value)


def base64(data: bytes | bytearray) -> str:
    return binascii.b2a_base64(data, newline=False).decode()

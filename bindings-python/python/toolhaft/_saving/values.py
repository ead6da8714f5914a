"""Writes data as the expression that makes it again, the same in every run."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import inspect
import logging
import math
import pathlib
import re
import string
import types
import uuid
from typing import Any

from .._class_options import ClassStyleTool
from .installed import is_installed
from .parts import RUNTIME, Part, Unsavable, through
from .secrets import check_name
from .walk import Walk

_SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes)
_CONTAINERS = (list, dict, set, bytearray, collections.deque)
_FROM_TEXT = (decimal.Decimal, fractions.Fraction, uuid.UUID, pathlib.PosixPath, pathlib.PurePosixPath)


def is_plain(value: Any) -> bool:
    """Whether it consists only of scalars and built-in containers."""
    if type(value) is dict:
        return all(map(is_plain, value.items()))
    return all(map(is_plain, value)) if type(value) in (list, tuple, set, frozenset) else type(value) in _SCALARS


def is_record(value: object) -> bool:
    """Whether the object consists only of its fields."""
    kind = type(value)
    is_model = hasattr(kind, "__pydantic_fields_set__")
    return dataclasses.is_dataclass(kind) or is_model or isinstance(value, ClassStyleTool)


def is_shared(value: object) -> bool:
    """Whether two variables that hold it must go on holding the same one."""
    return isinstance(value, (*_CONTAINERS, types.SimpleNamespace)) or is_record(value)


def attributes_of(value: object) -> dict[str, Any]:
    """The object's attributes, without the marks that a kit leaves on its tools."""
    slots = [
        name for base in type(value).__mro__ for name, slot in vars(base).items() if inspect.ismemberdescriptor(slot)
    ]
    held = {} if inspect.isfunction(value) else {name: getattr(value, name) for name in slots if hasattr(value, name)}
    held |= getattr(value, "__dict__", {})
    ours = ("__dict__", "__weakref__", "_kit" if isinstance(value, ClassStyleTool) else "")
    return {name: item for name, item in held.items() if name not in ours and not name.startswith("__toolhaft_")}


class ValueWriter:
    """Writes expressions for use inside one part."""

    def __init__(self, walk: Walk, part: Part) -> None:
        self._walk = walk
        self._part = part

    def write(self, value: Any) -> str:
        """The expression for the value itself. What it holds may be written as a name."""
        kind = type(value)
        if kind in _SCALARS:
            return self._scalar(value)
        if kind in (list, tuple):
            items = ", ".join(map(self._item, value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind is dict:
            return self._mapping(value)
        if kind in (set, frozenset):
            items = ", ".join(sorted(map(self._item, sorted(value, key=repr))))
            return f"{{{items}}}" if value and kind is set else f"{self._item(kind)}([{items}])"
        if isinstance(value, enum.Enum):
            if value.name in kind.__members__:
                return f"{self._item(kind)}[{value.name!r}]"
            return self._call(kind, value.value)
        if isinstance(value, functools.partial):
            given = [self._named("argument", item) for item in (value.func, *value.args)]
            if value.keywords:
                given.append(f"**{self._fields(value.keywords)}")
            return f"{self._item(functools.partial)}({', '.join(given)})"
        if inspect.isroutine(value) and not isinstance(getattr(value, "__self__", None), types.ModuleType | None):
            owner = self._walk.reference(value.__self__, self._part, as_tool=True)  # type: ignore[union-attr]
            return f"{owner}.{value.__name__}"
        if call := _constructor_call(value):
            return self._call(*call)
        if is_record(value) or kind is types.SimpleNamespace:
            return self.instance(value)
        raise _live_object(value)

    def instance(self, value: object) -> str:
        """Writes an object by its attributes, so that `__init__` does not run again."""
        kind = type(value)
        is_ours = not is_installed(kind.__module__) or is_record(value) or kind is types.SimpleNamespace
        # A base that is written in C holds state that no attribute shows.
        if not is_ours or (kind.__new__ is not object.__new__ and kind is not types.SimpleNamespace):
            raise _live_object(value)
        self._walk.origins(self._walk.defining_module(kind) or self._part.module).check(kind.__name__)
        return f"{RUNTIME}.instance({self._item(kind)}, {self._fields(attributes_of(value))})"

    def _scalar(self, value: Any) -> str:
        if isinstance(value, str | bytes):
            self._walk.check_string(value if isinstance(value, str) else value.decode("latin-1"), self._part)
        if isinstance(value, complex):
            return self._call(complex, value.real, value.imag)
        if isinstance(value, float) and not math.isfinite(value):
            return self._call(float, str(value))
        # Python refuses to convert very long decimal numbers.
        return hex(value) if type(value) is int and value.bit_length() > 2000 else repr(value)

    def _item(self, value: object) -> str:
        return self._walk.expression(value, self._part)

    def _named(self, name: str, value: object) -> str:
        check_name(name, value)
        if is_shared(value):
            return self._walk.reference(value, self._part, hint=name)
        return self._walk.expression(value, self._part, as_tool=callable(value))

    def _fields(self, fields: dict[str, Any]) -> str:
        written = []
        for name, value in fields.items():
            with through(name):
                written.append(f"{name!r}: {self._item(value) if name[:2] == '__' else self._named(name, value)}")
        return f"{{{', '.join(written)}}}"

    def _mapping(self, mapping: dict[Any, Any]) -> str:
        for key, value in mapping.items():
            check_name(key, value)
        return f"{{{', '.join(f'{self._item(key)}: {self._item(value)}' for key, value in mapping.items())}}}"

    def _call(self, maker: object, *arguments: object) -> str:
        return f"{self._item(maker)}({', '.join(map(self._item, arguments))})"


def _constructor_call(value: Any) -> tuple[Any, ...] | None:
    """The callable that makes the value again, followed by its arguments. It is None if there is no known one."""
    kind = type(value)
    if kind in _FROM_TEXT:
        return kind, str(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        for name, item in zip(kind._fields, value, strict=True):
            check_name(name, item)
        return kind, *value
    if isinstance(value, logging.Logger):
        return logging.getLogger, None if value.parent is None else value.name
    if kind is datetime.datetime or kind is datetime.time:
        day = value.timetuple()[:3] if kind is datetime.datetime else ()
        return kind, *day, value.hour, value.minute, value.second, value.microsecond, value.tzinfo
    if kind.__name__ == "ZoneInfo" and kind.__module__ == "zoneinfo" and value.key:
        return kind, value.key
    if kind is re.Pattern:
        return re.compile, value.pattern, int(value.flags)
    if arguments_of := _ARGUMENTS.get(kind):
        return kind, *arguments_of(value)
    return None


_ARGUMENTS: dict[type, Any] = {
    bytearray: lambda value: [bytes(value)],
    range: lambda value: [value.start, value.stop, value.step],
    string.Template: lambda value: [value.template],
    datetime.date: lambda value: value.timetuple()[:3],
    datetime.timedelta: lambda value: [value.days, value.seconds, value.microseconds],
    datetime.timezone: lambda value: value.__getinitargs__(),
    collections.deque: lambda value: [list(value), value.maxlen],
    collections.defaultdict: lambda value: [value.default_factory, dict(value)],
    collections.Counter: lambda value: [dict(value)],
    collections.OrderedDict: lambda value: [dict(value)],
}


def _live_object(value: object) -> Unsavable:
    kind = type(value)
    name = f"{kind.__module__}.{kind.__name__}" if is_installed(kind.__module__) else kind.__name__
    return Unsavable(
        f"is a live object ({name.removeprefix('builtins.')}). Make it inside the tool, or pass it in `resources`"
    )

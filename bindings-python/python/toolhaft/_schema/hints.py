"""Turns annotations, including postponed ones, into types."""

from __future__ import annotations

import contextlib
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, get_args, get_origin

from .._callables import underlying
from .._context import ToolContext

UNIONS = (typing.Union, types.UnionType)
_REMEMBERED = "__toolhaft_names__"


class Namespace:
    """The names that a function's annotations can use."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source = inspect.unwrap(underlying(function))
        self._globals: dict[str, Any] = getattr(source, "__globals__", {})
        # Linters move an import that only annotations use under TYPE_CHECKING, so `ToolContext` may be missing.
        self.locals: dict[str, Any] = {} if "ToolContext" in self._globals else {"ToolContext": ToolContext}
        self.locals |= getattr(source, _REMEMBERED, None) or _local_names(source)
        self.locals |= {parameter.__name__: parameter for parameter in getattr(source, "__type_params__", ())}
        owner = getattr(underlying(function), "__self__", function)
        for base in reversed((owner if isinstance(owner, type) else type(owner)).__mro__):
            if base.__module__ not in ("builtins", "functools"):
                self.locals |= {name: value for name, value in vars(base).items() if _is_type(value)}
                self.locals.setdefault(base.__name__, base)

    def resolve(self, annotation: object) -> Any:
        """Resolves a single annotation, so that one which is not needed cannot make the others fail."""
        if annotation is inspect.Parameter.empty:
            return Any
        if isinstance(annotation, type) and not get_args(annotation):
            return annotation
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        return typing.get_type_hints(holder, self._globals, self.locals, include_extras=True)["hint"]

    def fields(self, record: type) -> dict[str, Any]:
        """The hints of a class's fields."""
        return typing.get_type_hints(record, None, self.locals | {record.__name__: record}, include_extras=True)


def remember_local_names(function: Callable[..., Any]) -> None:
    """Stores the locals that the function's hints use, since a kit may add it after their function has returned."""
    source = inspect.unwrap(underlying(function))
    if names := _local_names(source):
        with contextlib.suppress(AttributeError):
            setattr(source, _REMEMBERED, names)


def _local_names(function: Callable[..., Any]) -> dict[str, Any]:
    """The enclosing functions' variables that its annotations may use, from their running frames or its closure."""
    path = getattr(function, "__qualname__", "")
    if "<locals>" not in path or not hasattr(function, "__code__"):
        return {}
    wanted = set(re.findall(r"\w+", repr(list(function.__annotations__.values()))))
    found: dict[str, Any] = {}
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        is_around = frame.f_globals is function.__globals__ and f"{code.co_name}.<locals>" in path
        # Reading `f_locals` keeps every local alive as long as the frame, so it is done only for a reason.
        if is_around and not wanted.isdisjoint((*code.co_varnames, *code.co_cellvars, *code.co_freevars)):
            found = {**frame.f_locals, **found}
        frame = frame.f_back
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    # Other types are kept too, since the fields of a local class may name them.
    return {name: value for name, value in found.items() if name in wanted or _is_type(value)}


def _is_type(value: object) -> bool:
    return isinstance(value, type) or get_origin(value) is not None


def alternatives(hint: Any) -> Iterator[Any]:
    """The types that a value may have, without their unions and `Annotated`."""
    if get_origin(hint) is Annotated:
        yield from alternatives(get_args(hint)[0])
    elif get_origin(hint) in UNIONS:
        for member in get_args(hint):
            yield from alternatives(member)
    else:
        yield hint


def note_of(hint: Any) -> str | None:
    """The plain string in `Annotated[int, "..."]`."""
    if get_origin(hint) is Annotated:
        return next((note for note in reversed(get_args(hint)[1:]) if isinstance(note, str)), None)
    if get_origin(hint) in UNIONS:
        return next(filter(None, map(note_of, get_args(hint))), None)
    return None

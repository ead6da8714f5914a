"""A tool's options, and the decorators that leave them on a function until a kit adds it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from types import UnionType
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, overload

from ._functions import living
from ._native import SetupError
from ._schema import remember_local_names

if TYPE_CHECKING:
    from typing_extensions import Unpack

F = TypeVar("F", bound=Callable[..., Any])

_MARKS = "__toolhaft_options__"
_ADDED = "__toolhaft_added_to__"
# The drive loop has built on these, so they cannot change.
_SETTLED = ("name", "output_schema", "inline")


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    input_schema: dict[str, Any]
    """In place of the one from the hints, for a function that takes `**arguments`."""
    output_schema: dict[str, Any] | None | type | UnionType  # noqa: RUF036
    """A JSON Schema, or a type such as a pydantic model, in place of the return hint. None turns the check off."""
    timeout: float
    read_only: bool
    destructive: bool
    idempotent: bool
    permission: str
    """What a caller with a principal must hold."""
    approval: bool | str
    """Ask before every call. In a message, `{name}` stands for that argument."""
    durable: bool
    """It may stop for an approval or a task, and is then run again from its top."""
    inline: bool
    """Run a plain function on the thread that drives the call, even under `acall` and `serve`."""


class TaskOptions(TypedDict, total=False):
    name: str
    description: str
    retries: int
    """How often it runs again after a failure. The default is 0."""
    backoff: float
    """The seconds before the first retry, 1 by default. Each further one waits twice as long."""
    timeout: float
    """For each attempt."""
    permission: str
    """What a caller with a principal must hold, to defer it."""


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(name: str = ..., /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Like `Toolkit.tool`, for a kit that comes later. Returns the function itself."""
    if function is None or isinstance(function, str):
        return _decorator(options if function is None else {"name": function, **options})
    return _mark(function, options)


def auto_timeout(seconds: float) -> Callable[[F], F]:
    """The option `timeout`, as a decorator."""
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise SetupError("`auto_timeout` takes a number, as in `@auto_timeout(seconds=30)`.")
    return _decorator({"timeout": seconds})


@overload
def require_human_approval(message: str | None = None) -> Callable[[F], F]: ...
@overload
def require_human_approval(message: F) -> F: ...
def require_human_approval(message: Any = None) -> Any:
    """The option `approval`, as a decorator. In the message, `{name}` stands for that argument."""
    return _mark(message, {"approval": True}) if callable(message) else _decorator({"approval": message or True})


def _decorator(options: dict[str, Any]) -> Callable[[F], F]:
    return lambda function: _mark(function, options)


def is_marked(target: object) -> bool:
    return hasattr(target, _MARKS)


def marks_of(target: object) -> dict[str, Any]:
    inner = marks_of(target.func) if isinstance(target, functools.partial) else {}
    return inner | getattr(target, _MARKS, {})


def options_for(marks: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """All that applies to a function that a kit is adding."""
    options = marks | given
    if marks.get("approval") and not options["approval"]:
        raise SetupError("`approval=False` contradicts the tool's own demand for approval. Remove one of them.")
    if marks.get("permission") is not None and options["permission"] is None:
        # None is what a caller passes on when it has no choice of its own.
        options["permission"] = marks["permission"]
    return options


def note_added(target: object, kit: int, name: str) -> None:
    """So that a decorator above `@kit.tool`, which is applied after it, finds the tool."""
    target = target.__func__ if isinstance(target, staticmethod) else target
    with contextlib.suppress(AttributeError, TypeError):
        setattr(target, _ADDED, (*(place for place in _places(target) if place[0] in living), (kit, name)))


def _places(target: object) -> tuple[tuple[int, str], ...]:
    return tuple(getattr(target, "__dict__", {}).get(_ADDED, ()))


def _amend(function: object, options: dict[str, Any]) -> None:
    for kit, name in _places(function):
        if (functions := living.get(kit)) is None:
            continue
        held = functions.tools[name]
        present = held.spec | {"inline": held.inline}
        changes = {key: value for key, value in options.items() if present.get(key) != value}
        if late := next((key for key in _SETTLED if key in changes), None):
            raise SetupError(
                f"tool `{name}` is already in a kit, so `{late}` comes too late. "
                f"Put this decorator below the one that adds it, or pass `{late}=` there."
            )
        options_for(held.spec, changes)
        if changes:
            functions.amend(name, changes)


def _mark(function: Any, options: dict[str, Any]) -> Any:
    if isinstance(function, staticmethod | classmethod):
        _mark(function.__func__, options)
        return function
    if not callable(function):
        raise SetupError(f"a tool must be a function, not {type(function).__name__}.")
    _amend(function, options)
    remember_local_names(function)
    try:
        setattr(function, _MARKS, marks_of(function) | options)
    except (AttributeError, TypeError):
        # A bound method, or a function written in C.
        function = functools.partial(function)
        setattr(function, _MARKS, options)
    return function

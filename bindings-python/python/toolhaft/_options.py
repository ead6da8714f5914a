"""A tool's options, and the decorators that leave them on a function until a kit adds it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Awaitable, Callable
from types import UnionType
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, overload

from ._functions import live_kits
from ._native import SetupError
from ._schema import remember_local_names

if TYPE_CHECKING:
    from typing_extensions import Unpack

F = TypeVar("F", bound=Callable[..., Any])

# The attribute that holds a function's "marks", which are the options that decorators have left on it.
_MARKS = "__toolhaft_options__"
# The attribute that holds the id of each kit that has added a function, and the tool's name there.
_ADDED = "__toolhaft_added_to__"
# These cannot change once a kit has added the tool, since its `Function` was built from them.
_FIXED_OPTIONS = ("name", "output_schema", "inline")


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
    approval: bool | str | Callable[[dict[str, Any]], bool | str | Awaitable[bool | str]]
    """Ask before every call. In a message, `{name}` stands for that argument.

    A function gets the arguments as JSON values, and says for each call: False, True or the message.
    """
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


def merge_options(marks: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Combines a function's own options with those that a kit is given for it. Its own guards stay."""
    options = marks | given
    if marks.get("approval") and not options["approval"]:
        raise SetupError("`approval=False` contradicts the tool's own demand for approval. Remove one of them.")
    if marks.get("permission") is not None and options["permission"] is None:
        # None means "not given", as when a wrapper passes on its own default.
        options["permission"] = marks["permission"]
    return options


def note_added(target: object, kit_id: int, name: str) -> None:
    """Notes the tool on its function, so that a decorator above `@kit.tool`, which is applied later, finds it."""
    target = target.__func__ if isinstance(target, staticmethod) else target
    with contextlib.suppress(AttributeError, TypeError):
        earlier = [addition for addition in _additions(target) if addition[0] in live_kits]
        setattr(target, _ADDED, (*earlier, (kit_id, name)))


def _additions(target: object) -> tuple[tuple[int, str], ...]:
    return tuple(getattr(target, "__dict__", {}).get(_ADDED, ()))


def _amend_added(function: object, options: dict[str, Any]) -> None:
    """Applies a late decorator's options in each kit that has already added the function."""
    for kit_id, name in _additions(function):
        functions = live_kits.get(kit_id)
        if functions is None or name not in functions.tools:
            continue
        added = functions.tools[name]
        present = added.spec | {"inline": added.inline}
        changes = {key: value for key, value in options.items() if present.get(key) != value}
        for key in _FIXED_OPTIONS:
            if key in changes:
                raise SetupError(
                    f"tool `{name}` is already in a kit, so `{key}` comes too late. "
                    f"Put this decorator below the one that adds it, or pass `{key}=` there."
                )
        # This raises if the changes contradict a guard that the tool has.
        merge_options(added.spec, changes)
        if changes:
            functions.amend_tool(name, changes)


def _mark(function: Any, options: dict[str, Any]) -> Any:
    if isinstance(function, staticmethod | classmethod):
        _mark(function.__func__, options)
        return function
    if not callable(function):
        raise SetupError(f"a tool must be a function, not {type(function).__name__}.")
    _amend_added(function, options)
    remember_local_names(function)
    try:
        setattr(function, _MARKS, marks_of(function) | options)
    except (AttributeError, TypeError):
        # A bound method or a function written in C takes no attributes, so a wrapper gets them.
        function = functools.partial(function)
        setattr(function, _MARKS, options)
    return function

"""Reads the options of a class-style tool from its attributes and its decorators."""

from __future__ import annotations

import dis
import inspect
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._handle import Handle
from ._native import SetupError
from ._options import ToolOptions, marks_of

# An instance may set these for itself. To overlook one of the last two would drop a guard.
_INSTANCE_OPTIONS = ("name", "description", "permission", "approval")
# These are other libraries' names for `approval`.
_FOREIGN_GUARDS = ("needs_approval", "requires_approval", "require_approval", "requires_confirmation")
_KEPT_OPTIONS = "__toolhaft_kept__"


class ClassStyleTool:
    """The base of `BaseTool`, by which a kit recognises one. `BaseTool` can make a kit, so it lies above that code."""

    _kit: Callable[[], Handle | None] = staticmethod(lambda: None)
    """A weak reference to the kit that added it last."""

    if TYPE_CHECKING:

        def call(self, *args: Any, **kwargs: Any) -> Any: ...


def options_of(tool: ClassStyleTool) -> dict[str, Any]:
    """All of the tool's options. A base class's apply too, since a subclass's `call` may lead to the base's."""
    options: dict[str, Any] = {}
    for base in reversed(type(tool).__mro__):
        options |= marks_of(vars(base).get("call")) | marks_of(base)
    for key in ToolOptions.__annotations__:
        # The others count only as class attributes: an instance's own `timeout` may be about something else.
        is_option = key in _INSTANCE_OPTIONS or hasattr(type(tool), key)
        if is_option and (value := getattr(tool, key, None)) is not None:
            options.setdefault(key, value)
    # To overlook True here would drop a guard, but any other value may be the instance's own data.
    if getattr(tool, "destructive", None) is True:
        options.setdefault("destructive", True)
    options |= marks_of(tool)
    options |= vars(tool).get(_KEPT_OPTIONS, {})
    if not options.get("approval"):
        _refuse_foreign_guards(tool)
    return options


def keep_options(tool: ClassStyleTool, options: dict[str, Any]) -> None:
    """Leaves on a tool that is taken out of a kit the options that it had there, for the next kit that adds it."""
    vars(tool)[_KEPT_OPTIONS] = options


def attach(tool: ClassStyleTool, handle: Handle, spec: dict[str, Any]) -> None:
    """Tells a tool which kit has added it, and fills in a missing `name` or `description`."""
    # This goes through `vars`, since a frozen dataclass refuses assignment.
    vars(tool)["_kit"] = weakref.ref(handle)
    for key in "name", "description":
        if not hasattr(tool, key):
            vars(tool)[key] = spec[key]


def _refuse_foreign_guards(tool: ClassStyleTool) -> None:
    """Another library's guard would be ignored here, unless the tool's own code looks at it."""
    for key in _FOREIGN_GUARDS:
        if getattr(tool, key, None) and not _reads_attribute(type(tool), key):
            raise SetupError(f"`{type(tool).__name__}.{key}` would not be honoured. Set `approval` instead.")


def _reads_attribute(cls: type, attribute: str) -> bool:
    """Whether one of the class's methods reads the attribute. A constructor that only sets it does not count."""
    methods = [member for base in cls.__mro__ for member in vars(base).values() if inspect.isfunction(member)]
    for method in methods:
        code = getattr(inspect.unwrap(method), "__code__", method.__code__)
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and instruction.argval == attribute:
                return True
    return False

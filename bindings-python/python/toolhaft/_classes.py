"""Tools written as classes."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import os
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any

from ._context import ToolContext, current
from ._native import SetupError
from ._options import ToolOptions, marks_of
from ._outcome import ToolError
from ._schema import remember_local_names

if TYPE_CHECKING:
    from pathlib import Path

    from ._calling import BoundToolkit
    from ._permissions import PermissionManager

# An instance may set these for itself. To overlook one of the last two would drop a guard.
_OWN_OPTIONS = ("name", "description", "permission", "approval")
# How other libraries spell `approval`.
_FOREIGN_GUARDS = ("needs_approval", "requires_approval", "require_approval", "requires_confirmation")


class BaseTool(ABC):
    """Give it `name`, `description` and `call`. Other options, such as `permission`, are class attributes."""

    if TYPE_CHECKING:
        # A subclass may make each an attribute or a property.
        @property
        def name(self) -> str: ...
        @property
        def description(self) -> str: ...

    _kit: Callable[[], BoundToolkit | None] = staticmethod(lambda: None)
    """The kit that added it last."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if inspect.isfunction(call := vars(cls).get("call")):
            remember_local_names(call)
            cls.call = _with_its_context(call)  # type: ignore[method-assign]
        if inspect.isfunction(register := vars(cls).get("register")):
            cls.register = _checked(register)  # type: ignore[method-assign]

    @abstractmethod
    async def call(self, ctx: ToolContext, *args: Any, **kwargs: Any) -> Any:
        # No docstring, since a subclass's `call` would inherit it and show it to the model.
        raise NotImplementedError

    def register(self, mcp_server: Any, **settings: Any) -> None:
        """Adds the tool to a `Toolkit`, a FastMCP server or the MCP SDK's server.

        For the last two it gets a kit of its own, with `settings` as keywords, such as `roots` and `approver`.
        """
        from ._servers import add_to_server
        from ._toolkit import Toolkit

        if not isinstance(mcp_server, Toolkit):
            add_to_server(mcp_server, Toolkit(None, [self], **self._settings() | settings))
        elif settings:
            raise SetupError(f"a kit has its own settings, so `register` cannot take `{next(iter(settings))}`.")
        else:
            mcp_server.register(self)

    def _settings(self) -> dict[str, Any]:
        return {}


class FileSystemTool(BaseTool):
    """A tool that opens paths itself. A `permission_manager` narrows what its kit allows."""

    permission_manager: PermissionManager | None = None

    def __init__(self, permission_manager: PermissionManager | None = None) -> None:
        self.permission_manager = permission_manager

    def validate_path(self, path: str | os.PathLike[str], write: bool = False) -> Path:
        """The absolute path with its symlinks resolved, which need not exist. Raises `ToolError` if it is denied."""
        from pathlib import Path

        running = current.get()
        manager = self.permission_manager
        kits = [running._kit if running else self._kit(), manager._kit if manager else None]
        if not any(kits):
            raise ToolError("no path is allowed, since this tool has no kit, context or permission manager.", "denied")
        for kit in filter(None, kits):
            path = kit._now("resolve_path", running, path=path, write=write)
        return Path(path)

    def _settings(self) -> dict[str, Any]:
        return self.permission_manager._settings if self.permission_manager else {}


def options_of(tool: BaseTool) -> dict[str, Any]:
    """What a base class demands binds its subclasses, whose `call` may lead to its own."""
    options: dict[str, Any] = {}
    for base in reversed(type(tool).__mro__):
        options |= marks_of(vars(base).get("call")) | marks_of(base)
    for key in ToolOptions.__annotations__:
        # An instance's own `timeout` may be about something else.
        is_option = key in _OWN_OPTIONS or hasattr(type(tool), key)
        if is_option and (value := getattr(tool, key, None)) is not None:
            options.setdefault(key, value)
    # To overlook this would drop a guard, but any other value may be the instance's own data.
    if getattr(tool, "destructive", None) is True:
        options.setdefault("destructive", True)
    kept: dict[str, Any] = vars(tool).get("__toolhaft_kept__", {})
    options |= marks_of(tool) | kept
    if not options.get("approval"):
        _refuse_foreign_guards(tool)
    return options


def _refuse_foreign_guards(tool: BaseTool) -> None:
    for key in _FOREIGN_GUARDS:
        if getattr(tool, key, None) and not any(_reads(code, key) for code in _methods_of(type(tool))):
            raise SetupError(f"`{type(tool).__name__}.{key}` would not be honoured. Set `approval` instead.")


def _methods_of(kind: type) -> list[CodeType]:
    members = [member for base in kind.__mro__ for member in vars(base).values() if inspect.isfunction(member)]
    return [getattr(inspect.unwrap(member), "__code__", member.__code__) for member in members]


def _reads(code: CodeType, attribute: str) -> bool:
    """A guard is the tool's own affair if its code looks at it. A constructor that sets it does not."""
    loads = (step for step in dis.get_instructions(code) if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))
    return any(step.argval == attribute for step in loads)


def keep_options(tool: BaseTool, options: dict[str, Any]) -> None:
    """A tool that is taken out of a kit brings the options that it had there to the next one."""
    vars(tool)["__toolhaft_kept__"] = options


def join(tool: BaseTool, kit: BoundToolkit, spec: dict[str, Any]) -> None:
    # Not by assignment, which a frozen dataclass refuses.
    vars(tool)["_kit"] = weakref.ref(kit)
    vars(tool).update({key: spec[key] for key in ("name", "description") if not hasattr(tool, key)})


def _with_its_context(call: Callable[..., Any]) -> Any:
    """Where a test calls `call` itself, `validate_path` and `context` must find the context that it passed."""

    @contextlib.contextmanager
    def entered(*given: object) -> Iterator[None]:
        token = current.set(next((value for value in given if isinstance(value, ToolContext)), current.get()))
        try:
            yield
        finally:
            current.reset(token)

    @functools.wraps(call)
    async def awaiting(*arguments: Any, **keywords: Any) -> Any:
        with entered(*arguments, *keywords.values()):
            return await call(*arguments, **keywords)

    @functools.wraps(call)
    def plain(*arguments: Any, **keywords: Any) -> Any:
        with entered(*arguments, *keywords.values()):
            return call(*arguments, **keywords)

    return awaiting if inspect.iscoroutinefunction(call) else plain


def _checked(register: Callable[..., Any]) -> Any:
    """A `register` that serves `call` through a handler of its own goes around the options."""

    @functools.wraps(register)
    def checked(tool: BaseTool, *arguments: Any, **keywords: Any) -> Any:
        before = vars(tool).pop("_kit", None)
        result = register(tool, *arguments, **keywords)
        if "_kit" not in vars(tool):
            vars(tool).update({"_kit": before} if before else {})
            options = options_of(tool)
            problem = f"`{type(tool).__name__}.register` goes around its `%s`. Remove it, or call `super().register`."
            if guard := next(filter(options.get, ("approval", "permission")), None):
                raise SetupError(problem % guard)
            if options.get("timeout"):
                warnings.warn(problem % "timeout", stacklevel=2)
        return result

    return checked


class HeldTool(BaseTool):
    """A kit's function or built-in tool, in the shape of a class-style one."""

    name = description = ""
    input_schema: dict[str, Any] | None = None

    def __init__(self, kit: BoundToolkit, definition: dict[str, Any]) -> None:
        self._owner = kit
        self.name, self.description = definition["name"], definition["description"]
        self.input_schema = definition["inputSchema"]

    async def call(self, ctx: ToolContext | None = None, /, **arguments: Any) -> Any:
        return await self._owner.arun(self.name, **arguments)

    def __call__(self, /, **arguments: Any) -> Any:
        return self._owner.run(self.name, **arguments)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

"""Tools that are written as classes."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._class_options import ClassStyleTool, options_of
from ._context import ToolContext
from ._handle import PublicKit, RunningCall, ToolkitBase, arun_as, current, run_as
from ._lifetime import open_kit
from ._native import SetupError
from ._outcome import ToolError
from ._permissions import PermissionManager
from ._schema import remember_local_names

if TYPE_CHECKING:
    from pathlib import Path


class BaseTool(ClassStyleTool, ABC):
    """Give it `name`, `description` and `call`. Other options, such as `permission`, are class attributes."""

    if TYPE_CHECKING:
        # A subclass may make each an attribute or a property.
        @property
        def name(self) -> str: ...
        @property
        def description(self) -> str: ...

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if inspect.isfunction(call := vars(cls).get("call")):
            remember_local_names(call)
            cls.call = _with_given_context(call)  # type: ignore[method-assign]
        if inspect.isfunction(register := vars(cls).get("register")):
            cls.register = _with_bypass_check(register)  # type: ignore[method-assign]

    @abstractmethod
    async def call(self, ctx: ToolContext, *args: Any, **kwargs: Any) -> Any:
        # This has no docstring, since a subclass's `call` would inherit it and show it to the model.
        raise NotImplementedError

    def register(self, mcp_server: Any, **settings: Any) -> None:
        """Adds the tool to a `Toolkit`, a FastMCP server or the MCP SDK's server.

        For the last two it gets a kit of its own, with `settings` as keywords, such as `roots` and `approver`.
        """
        from ._other_servers import add_to_server

        is_toolkit = isinstance(mcp_server, ToolkitBase)
        if not is_toolkit:
            handle = open_kit(None, [self], **self._settings() | settings)
            add_to_server(mcp_server, handle, handle.query("definitions", current.get(), format="mcp"))
        elif settings:
            raise SetupError(f"a kit has its own settings, so `register` cannot take `{next(iter(settings))}`.")
        else:
            mcp_server.register(self)

    def _settings(self) -> dict[str, Any]:
        """The default settings of the kit that `register` makes."""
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
        kit = running._handle if running else self._kit()
        handles = [kit] if kit else []
        if self.permission_manager:
            handles.append(self.permission_manager._handle)
        if not handles:
            raise ToolError("no path is allowed, since this tool has no kit, context or permission manager.", "denied")
        for handle in handles:
            path = handle.query("resolve_path", running, path=path, write=write)
        return Path(path)

    def _settings(self) -> dict[str, Any]:
        return self.permission_manager._settings if self.permission_manager else {}


def _with_given_context(call: Callable[..., Any]) -> Any:
    """Wraps `call`, so that `validate_path` and `context` find the context of a test that calls it directly."""

    def context_among(*values: object) -> RunningCall | None:
        return next((value for value in values if isinstance(value, ToolContext)), current.get())

    @functools.wraps(call)
    async def async_call(*arguments: Any, **keywords: Any) -> Any:
        return await arun_as(context_among(*arguments, *keywords.values()), lambda: call(*arguments, **keywords))

    @functools.wraps(call)
    def plain_call(*arguments: Any, **keywords: Any) -> Any:
        return run_as(context_among(*arguments, *keywords.values()), lambda: call(*arguments, **keywords))

    return async_call if inspect.iscoroutinefunction(call) else plain_call


def _with_bypass_check(register: Callable[..., Any]) -> Any:
    """Wraps a subclass's `register`, which may serve `call` through a handler of its own and so bypass the options."""

    @functools.wraps(register)
    def checked_register(tool: BaseTool, *arguments: Any, **keywords: Any) -> Any:
        # A kit that adds the tool sets `_kit`, so that attribute shows whether one did.
        earlier_kit = vars(tool).pop("_kit", None)
        result = register(tool, *arguments, **keywords)
        if "_kit" in vars(tool):
            return result
        if earlier_kit:
            vars(tool)["_kit"] = earlier_kit
        options = options_of(tool)
        problem = f"`{type(tool).__name__}.register` goes around its `%s`. Remove it, or call `super().register`."
        for guard in "approval", "permission":
            if options.get(guard):
                raise SetupError(problem % guard)
        if options.get("timeout"):
            warnings.warn(problem % "timeout", stacklevel=2)
        return result

    return checked_register


class HeldTool(BaseTool):
    """A kit's function or built-in tool, in the shape of a class-style one."""

    name = description = ""
    input_schema: dict[str, Any] | None = None

    def __init__(self, kit: PublicKit, definition: dict[str, Any]) -> None:
        # A saved kit may store one of these by this class's address and its attributes, so those must stay as they are.
        self._owner = kit
        self.name = definition["name"]
        self.description = definition["description"]
        self.input_schema = definition["inputSchema"]

    async def call(self, ctx: ToolContext | None = None, /, **arguments: Any) -> Any:
        return await self._owner.arun(self.name, **arguments)

    def __call__(self, /, **arguments: Any) -> Any:
        return self._owner.run(self.name, **arguments)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

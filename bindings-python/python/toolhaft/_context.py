"""What a running tool knows about its call, and what it can do as part of it."""

from __future__ import annotations

from typing import Any, cast

from ._drive import Driver, start, start_call
from ._handle import RunningCall, current
from ._native import missing_resource
from ._outcome import Outcome, ToolError
from ._trust import SandboxResult
from ._wire import Arguments


class ToolContext(RunningCall):
    """A tool gets its running call through a parameter with this type."""

    __slots__ = ()

    @property
    def call_id(self) -> str:
        """Unique among all calls. It stays the same when a call is resumed, or a task is retried."""
        return self._request["call_id"]

    @property
    def user_id(self) -> str | None:
        """As given to `bind`."""
        return self._caller().get("user_id")

    @property
    def session_id(self) -> str | None:
        """As given to `bind`."""
        return self._caller().get("session_id")

    @property
    def cancelled(self) -> bool:
        """Whether the caller gave up or the time limit passed. A long plain function should look now and then."""
        return self._is_cancelled()

    @property
    def enable_write(self) -> bool:
        """False if the kit is `read_only`."""
        return bool(self._handle.query("scope", self)["enable_write"])

    @property
    def timeout(self) -> float | None:
        """The call's time limit in seconds, if it has one."""
        return cast("float | None", self._handle.query("scope", self)["timeout"])

    @property
    def attempt(self) -> int:
        """How often this task has been started, counting this time. Outside a task it is 1."""
        return int(self._handle.query("scope", self)["attempt"] or 1)

    @property
    def credentials(self) -> Credentials:
        """The caller's secrets."""
        return Credentials(self)

    @property
    def sandboxes(self) -> Sandboxes:
        """The setting `sandboxes`, by name."""
        return Sandboxes(self)

    def resource(self, name: str) -> Any:
        """One of the objects that the host gave as `resources`."""
        if name not in self._handle.resources:
            message, code = missing_resource(format(name))
            raise ToolError(message, code)
        return self._handle.resources[name]

    def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        """Tells `on_event`, or an MCP client, how far the tool is."""
        self._handle.query("progress", self, progress=progress, total=total, message=message)

    def call(self, tool: str, arguments: Arguments = None) -> Outcome:
        """Calls another tool as part of this call."""
        return start_call(self._handle, tool, arguments, self).finish()

    async def acall(self, tool: str, arguments: Arguments = None) -> Outcome:
        """Like `call`, for an async tool."""
        return await start_call(self._handle, tool, arguments, self).afinish()

    async def request_human_approval(self, message: str) -> None:
        """Returns once the approver allows it, and else raises `ToolError`. The time limit waits meanwhile.

        If the answer is deferred, a durable tool stops here, and runs again from its top when it is resumed.
        """
        await self._start("approve", message=message).avalue()

    def request_human_approval_sync(self, message: str) -> None:
        """Like `request_human_approval`, for a plain function."""
        self._start("approve", message=message).value()

    def _start(self, op: str, **fields: Any) -> Driver:
        return start(self._handle, op, self, **fields)


class Credentials:
    """The caller's secrets. Once resolved, one is masked in outcomes, events and logs."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context

    async def resolve(self, name: str) -> Any:
        """What the host's `credentials` function gives. Raises `ToolError` if that is None."""
        return await self._context._start("credential", name=name).avalue()

    def resolve_sync(self, name: str) -> Any:
        """Like `resolve`, for a plain function."""
        return self._context._start("credential", name=name).value()


class Sandboxes:
    """The kit's named sandboxes."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context

    def __getitem__(self, name: str) -> Sandbox:
        return Sandbox(self._context, name)


class Sandbox:
    """One entry of the setting `sandboxes`."""

    def __init__(self, context: ToolContext, name: str) -> None:
        self._context = context
        self._name = name

    def execute(self, code: str) -> SandboxResult:
        """Runs untrusted code. Raises `ToolError` only if it could not be run."""
        return SandboxResult(**self._context._start("execute", sandbox=self._name, code=code).value())

    async def aexecute(self, code: str) -> SandboxResult:
        """Like `execute`."""
        return SandboxResult(**await self._context._start("execute", sandbox=self._name, code=code).avalue())


class _Running:
    """Stands for the context of whichever call is running in this thread or task."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        # Test runners and debuggers probe a module's objects for attributes, and expect an AttributeError.
        if name.startswith("__") or not hasattr(ToolContext, name):
            raise AttributeError(f"a ToolContext has no `{name}`")
        running = current.get()
        if running is None:
            raise RuntimeError("no tool is running here. In a unit test, use `with create_tool_context():`")
        return getattr(running, name)

    def __bool__(self) -> bool:
        return current.get() is not None


context = cast(ToolContext, _Running())

"""Work that is stored first, and run later by a worker."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from ._callables import FunctionWrapper
from ._declaring import find_declared
from ._drive import Driver, start
from ._handle import Handle, current
from ._outcome import Outcome, ToolError, read_outcome

P = ParamSpec("P")
R = TypeVar("R")
V = TypeVar("V")

TaskStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Task(FunctionWrapper, Generic[P, R, V]):
    """A function that `Toolkit.task` added. Calling it runs it here and now, and gives `R`. A worker gives `V`."""

    def __init__(self, handle: Handle, name: str, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self.name = name
        self._handle = handle
        self._function: Callable[P, R] = function

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self._function(*arguments, **keywords)

    async def defer(self, /, *arguments: Any, idempotency_key: str | None = None, **keywords: Any) -> TaskHandle[V]:
        """Stores a run for a worker, with the function's arguments but for its context. In a tool, as its caller.

        The same `idempotency_key` gives the same task again. Raises `ToolError` if it is refused.
        """
        name, driver = start_deferring(self._handle, self, arguments, keywords, idempotency_key)
        return TaskHandle(self._handle, await driver.avalue(), name)

    def defer_sync(self, /, *arguments: Any, idempotency_key: str | None = None, **keywords: Any) -> TaskHandle[V]:
        """Like `defer`, for a plain function."""
        name, driver = start_deferring(self._handle, self, arguments, keywords, idempotency_key)
        return TaskHandle(self._handle, driver.value(), name)

    def __repr__(self) -> str:
        return f"<task {self.name}>"


def start_deferring(
    handle: Handle,
    task: Task[..., Any, Any] | str,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    idempotency_key: str | None,
) -> tuple[str, Driver]:
    """Starts to store a run of the task. Returns the task's name, and the driver whose value is the run's id."""
    if isinstance(task, str):
        name = task
    elif isinstance(task, Task) and task._handle.functions is handle.functions:
        name = task.name
    else:
        raise ToolError(f"{task!r} is not a task of this kit. Add it with `@kit.task`.", "unknown_tool")
    if declared := find_declared(handle, name):
        # A function with a parameter of this name gets the key too.
        if idempotency_key is not None and declared.signature.takes("idempotency_key"):
            keywords = keywords | {"idempotency_key": idempotency_key}
        keywords = declared.signature.name_arguments(arguments, keywords)
    elif arguments:
        raise ToolError(f"`{name}` is not a task written in Python, so name its arguments.", "invalid_arguments")
    return name, start(handle, "defer", current.get(), task=name, arguments=keywords, idempotency_key=idempotency_key)


class TaskDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, V]], /) -> Task[P, Coroutine[Any, Any, V], V]: ...
    @overload
    def __call__(self, function: Callable[P, V], /) -> Task[P, V, V]: ...


class TaskHandle(Generic[V]):
    """One stored run of a task. `kit.tasks.handle(id)` gives it again in any process."""

    def __init__(self, handle: Handle, id: str, name: str) -> None:
        self.id = id
        self._handle = handle
        self._name = name

    async def result(self, timeout: float | None = None) -> V:
        """What the function returned, as its hinted type. Raises `ToolError` if it failed, or `timeout` passed.

        A durable tool does not wait here: its call becomes `pending`.
        """
        return self._typed(await self._start_waiting(timeout).avalue())

    def result_sync(self, timeout: float | None = None) -> V:
        """Like `result`, for a plain function."""
        return self._typed(self._start_waiting(timeout).value())

    async def status(self) -> TaskStatus:
        """As the store has it now."""
        return (await Tasks(self._handle).aget(self.id)).status

    def status_sync(self) -> TaskStatus:
        """Like `status`, for a plain function."""
        return Tasks(self._handle).get(self.id).status

    async def cancel(self) -> TaskRecord:
        """A task that has ended stays as it is."""
        return await Tasks(self._handle).acancel(self.id)

    def cancel_sync(self) -> TaskRecord:
        """Like `cancel`, for a plain function."""
        return Tasks(self._handle).cancel(self.id)

    def _start_waiting(self, timeout: float | None) -> Driver:
        return start(self._handle, "task_result", current.get(), id=self.id, timeout=timeout)

    def _typed(self, value: Any) -> V:
        declared = find_declared(self._handle, self._name)
        return cast(V, declared.signature.restore(value) if declared else value)

    def __repr__(self) -> str:
        return f"<TaskHandle {self.id}>"


@dataclass(slots=True)
class Progress:
    """What a task last told `ctx.progress`."""

    progress: float
    total: float | None
    message: str | None


@dataclass(slots=True)
class TaskRecord:
    """A stored run of a task, as it was when it was read. Times are in seconds since 1970."""

    id: str
    kit: str
    name: str
    arguments: dict[str, Any] | None
    """None in a listing."""
    user_id: str | None
    session_id: str | None
    status: TaskStatus
    attempts: int
    """How often it has been started."""
    progress: Progress | None
    outcome: Outcome | None
    """Its result, or before that the latest failure. None in a listing."""
    created_at: float
    finished_at: float | None


def _read_record(fields: dict[str, Any]) -> TaskRecord:
    unchanged = ("id", "kit", "name", "arguments", "status", "attempts", "created_at", "finished_at")
    return TaskRecord(
        user_id=fields["caller"].get("user_id"),
        session_id=fields["caller"].get("session_id"),
        progress=Progress(**fields["progress"]) if fields["progress"] else None,
        outcome=read_outcome(fields["outcome"]) if fields["outcome"] else None,
        **{key: fields[key] for key in unchanged},
    )


class Tasks:
    """The kit itself sees every task in the store. A bound caller has only its own."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def list(self, status: TaskStatus | None = None, limit: int | None = None) -> builtins.list[TaskRecord]:
        """The newest first, and 100 by default."""
        return [_read_record(fields) for fields in self._start("tasks", status=status, limit=limit).value()]

    async def alist(self, status: TaskStatus | None = None, limit: int | None = None) -> builtins.list[TaskRecord]:
        """Like `list`."""
        return [_read_record(fields) for fields in await self._start("tasks", status=status, limit=limit).avalue()]

    def get(self, id: str) -> TaskRecord:
        """Raises `ToolError` if this caller has no such task."""
        return _read_record(self._start("task", id=id).value())

    async def aget(self, id: str) -> TaskRecord:
        """Like `get`."""
        return _read_record(await self._start("task", id=id).avalue())

    def cancel(self, id: str) -> TaskRecord:
        """A task that is running is told to stop. One that has ended stays as it is."""
        return _read_record(self._start("cancel_task", id=id).value())

    async def acancel(self, id: str) -> TaskRecord:
        """Like `cancel`."""
        return _read_record(await self._start("cancel_task", id=id).avalue())

    def handle(self, id: str) -> TaskHandle[Any]:
        """The handle that `defer` gave, to wait for the result in another process."""
        return TaskHandle(self._handle, id, self.get(id).name)

    async def ahandle(self, id: str) -> TaskHandle[Any]:
        """Like `handle`."""
        return TaskHandle(self._handle, id, (await self.aget(id)).name)

    def _start(self, op: str, **fields: Any) -> Driver:
        return start(self._handle, op, current.get(), **fields)

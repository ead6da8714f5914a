"""The methods of `BoundToolkit` for what outlives a process: pending calls, their approvals, and tasks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, overload

from ._approvals import Approval, Approvals
from ._drive import Driver, start
from ._handle import HasHandle, current
from ._outcome import Outcome, Pending, value_of
from ._tasks import Task, TaskHandle, Tasks, V, start_deferring
from ._turn import Turn, read_turn

PendingCall = str | Pending | Approval | Outcome
PendingTurn = Turn | Mapping[str, Any]


class DurableMethods(HasHandle):
    @property
    def approvals(self) -> Approvals:
        """The requests that wait in the store, from any process."""
        return Approvals(self._handle)

    @property
    def tasks(self) -> Tasks:
        """The tasks in the store, from any process."""
        return Tasks(self._handle)

    @overload
    def resume(self, pending: PendingCall, /, *, wait: float | None = None) -> Outcome: ...
    @overload
    def resume(self, pending: PendingTurn, /, *, wait: float | None = None) -> Turn: ...
    def resume(self, pending: PendingCall | PendingTurn, /, *, wait: float | None = None) -> Outcome | Turn:
        """Takes up a pending call of this caller's, or all those of a turn, in any process.

        It is `pending` again if it still has to wait after `wait` seconds. Once it has ended, each further
        resume gives the same outcome.
        """
        if isinstance(pending, Outcome) and pending.pending is None:
            return pending
        driver = self._start_resuming(pending, wait)
        return _resumed(driver.finish(), driver.runner.causes)

    @overload
    async def aresume(self, pending: PendingCall, /, *, wait: float | None = None) -> Outcome: ...
    @overload
    async def aresume(self, pending: PendingTurn, /, *, wait: float | None = None) -> Turn: ...
    async def aresume(self, pending: PendingCall | PendingTurn, /, *, wait: float | None = None) -> Outcome | Turn:
        """Like `resume`."""
        if isinstance(pending, Outcome) and pending.pending is None:
            return pending
        driver = self._start_resuming(pending, wait)
        return _resumed(await driver.afinish(), driver.runner.causes)

    def defer(
        self, task: Task[..., Any, V] | str, /, *arguments: Any, idempotency_key: str | None = None, **keywords: Any
    ) -> TaskHandle[V]:
        """Like `Task.defer`, as this caller. It takes the task, or its name."""
        name, driver = start_deferring(self._handle, task, arguments, keywords, idempotency_key)
        return TaskHandle(self._handle, driver.value(), name)

    async def adefer(
        self, task: Task[..., Any, V] | str, /, *arguments: Any, idempotency_key: str | None = None, **keywords: Any
    ) -> TaskHandle[V]:
        """Like `defer`."""
        name, driver = start_deferring(self._handle, task, arguments, keywords, idempotency_key)
        return TaskHandle(self._handle, await driver.avalue(), name)

    def _start_resuming(self, given: PendingCall | PendingTurn, wait: float | None) -> Driver:
        if not isinstance(given, Turn | Mapping):
            pending = given.pending if isinstance(given, Outcome) else given
            return start(self._handle, "resume", current.get(), id=getattr(pending, "id", pending), wait=wait)
        turn = given if isinstance(given, Turn) else Turn.from_dict(given)
        driver = start(self._handle, "resume", current.get(), turn=turn.to_dict() | {"messages": []}, wait=wait)
        # The calls that have already failed do not run again, so their exceptions are carried over.
        driver.runner.causes = {
            call["call_id"]: outcome.error.cause
            for call, outcome in zip(turn.calls, turn.outcomes, strict=False)
            if outcome.error and outcome.error.cause
        }
        return driver


def _resumed(outcome: Outcome, turn_causes: dict[str, BaseException] | None) -> Outcome | Turn:
    """What `resume` returns. `turn_causes` is None if a single call was resumed."""
    if turn_causes is None:
        return outcome
    return read_turn(value_of(outcome), turn_causes)

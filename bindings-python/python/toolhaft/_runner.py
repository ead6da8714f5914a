"""Runs the host's functions that one call asks for, each on the right thread or loop, and gives the core their answers.

asyncio is imported only where it is used, since a server of plain functions starts faster without it.
"""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._failures import answer_for, cancelled, is_exit, not_started
from ._functions import Function
from ._generators import GENERATORS, collect
from ._handle import RunningCall, run_as
from ._outcome import Outcome, Suspended, ToolError, is_suspension
from ._reporting import report
from ._results import answer_from_outcome
from ._threads import in_thread, keep_alive, running_loop

if TYPE_CHECKING:
    import asyncio


class Runner:
    """The functions that are running for one native call, and what they have raised."""

    __slots__ = ("_call", "_cancellers", "_waiter", "cause", "causes", "exit", "is_shared", "loop")

    def __init__(self, call: _native.Call) -> None:
        self._call = call
        self._cancellers: dict[int, Callable[[], None]] = {}
        """What cancels each running async function, by its request's id."""
        self._waiter: asyncio.Future[None] | None = None
        """What the driver last waited on, on the caller's loop."""
        self.loop: asyncio.AbstractEventLoop | None = None
        """The caller's loop. Without one, async functions run on the kit's."""
        self.is_shared = False
        """Whether the functions run for other people, as in a server or a worker."""
        self.exit: BaseException | None = None
        """A `SystemExit` or the like that a function raised on another thread or task. The caller is to get it."""
        self.cause: BaseException | None = None
        """What the called tool raised."""
        self.causes: dict[str, BaseException] | None = None
        """If this is set, it takes the place of `cause`, and collects what each of several calls raised, by call id."""

    def start(self, function: Function, context: RunningCall) -> None:
        """Starts the function for the context's request, which is answered when the function ends."""
        if function.is_async and self._would_block_a_loop() and not _is_audit(context):
            raise self._needs_await(function)
        may_block = self.loop is None and context._request["direct"]
        if function.is_async or function.inline or may_block:
            # On the caller's thread, KeyboardInterrupt and SystemExit are the caller's to handle.
            self._run(function, context, Exception)
            return
        try:
            in_thread(functools.partial(contextvars.copy_context().run, self._run, function, context, BaseException))
        except RuntimeError as error:
            self.fail(function, context, not_started(function.name, error))

    def cancel(self, request_id: int) -> None:
        """Cancels the request's function if it is async. Nothing can stop a plain one."""
        if cancel := self._cancellers.get(request_id):
            cancel()

    def abandon(self) -> None:
        """Gives up the call without waiting for its outcome."""
        self._call.abandon()
        for cancel in list(self._cancellers.values()):
            cancel()

    def until_ready(self) -> Awaitable[None]:
        """Waits on the caller's loop until the call may have a request."""
        from ._wakeup import when_ready

        assert self.loop is not None
        self._waiter = self.loop.create_future()
        return when_ready(self._call, self._waiter)

    def take_result(self, function: Function, context: RunningCall, result: object) -> None:
        """Answers with what the function returned, after awaiting it if that is needed."""
        if not inspect.isawaitable(result):
            self._succeed(function, context, result)
        elif self._would_block_a_loop() and not _is_audit(context):
            # A decorator can hide that a function is async until it returns.
            _discard(result)
            self.fail(function, context, self._needs_await(function))
        else:
            try:
                self._start_task(function, context, result)
            except (RuntimeError, OSError) as error:
                _discard(result)
                self.fail(function, context, not_started(function.name, error))

    def fail(self, function: Function, context: RunningCall, error: BaseException) -> None:
        """Answers with what the function raised."""
        context._returned = True
        if is_suspension(error):
            # The core knows what the call waits for, and ignores this answer.
            self._call.succeed(context._request["id"], None)
            return
        self._note_cause(context, error)
        if is_exit(error) and not self.is_shared:
            self.exit = self.exit or error
            self._call.cancel()
        elif not isinstance(error, ToolError):
            report(function.name, context, error)
        self._call.answer(context._request["id"], answer_for(error))

    def _would_block_a_loop(self) -> bool:
        """Whether a blocking method was called on a thread that runs an event loop."""
        return self.loop is None and running_loop() is not None

    def _needs_await(self, function: Function) -> RuntimeError:
        method = "acall" if self.causes is None else "ahandle"
        return RuntimeError(f"`{function.name}` is async, and this thread runs an event loop: use `await kit.{method}`")

    def _run(self, function: Function, context: RunningCall, caught: type[BaseException]) -> None:
        def run() -> None:
            try:
                self.take_result(function, context, function.run(context))
            except (Suspended, caught) as error:
                self.fail(function, context, error)

        run_as(context, run)

    def _start_task(self, function: Function, context: RunningCall, pending: Awaitable[Any]) -> None:
        """Awaits `pending` in a task that has the present context variables. This may be called on any thread."""
        import asyncio

        if self._would_block_a_loop():
            # This is `on_audit`. Its call has run, so it is too late to refuse, and the blocked loop may be the kit's.
            awaiting = self._await_result(function, context, pending)
            in_thread(functools.partial(contextvars.copy_context().run, asyncio.run, awaiting))
            return
        loop = self.loop or context._handle.functions.loop.get()
        request_id = context._request["id"]
        task: asyncio.Future[None]

        def start() -> None:
            nonlocal task
            task = keep_alive(asyncio.ensure_future(self._await_result(function, context, pending)))
            task.add_done_callback(clean_up)

        def clean_up(_: object) -> None:
            self._cancellers.pop(request_id, None)
            # A loop that ends cancels its tasks, even one that has not begun.
            if context._task is None:
                _discard(pending)

        def cancel() -> None:
            # Wait one step of the loop, so that the task has begun and its coroutine is not left unawaited.
            if not loop.is_closed():
                loop.call_soon_threadsafe(lambda: loop.call_soon(task.cancel))

        # The entry is added before the task can end and remove it. Otherwise a worker would keep it for ever.
        # A record must arrive even if its call is interrupted.
        if not _is_audit(context):
            self._cancellers[request_id] = cancel
        if loop is running_loop():
            start()
        else:
            loop.call_soon_threadsafe(start)

    async def _await_result(self, function: Function, context: RunningCall, pending: Awaitable[Any]) -> None:
        import asyncio

        context._task = asyncio.current_task()
        try:
            result = await pending
            if type(result) in GENERATORS:
                result = collect(result, context)
                if inspect.isawaitable(result):
                    result = await result
            self._wake_driver()
            self._succeed(function, context, result)
        except asyncio.CancelledError:
            # A loop that ends cancels all its tasks at once. The answer waits a step so that the core first hears
            # that the worker is cancelled. Otherwise it would count this as the task's failure, and not hand it back.
            context._returned = True
            asyncio.get_running_loop().call_soon(self.fail, function, context, cancelled(function.name))
            raise
        except BaseException as error:
            self.fail(function, context, error)
            # Ctrl-C strikes in whichever task is running, but it is meant for the whole loop.
            if self.loop and isinstance(error, KeyboardInterrupt) and error is not self.exit:
                raise

    def _wake_driver(self) -> None:
        """An answer would wake the driver through a socket. On the same loop, this is a turn of that loop sooner."""
        waiter = self._waiter
        if waiter and not waiter.done() and waiter.get_loop() is running_loop():
            self._call.stop_notifying()
            waiter.set_result(None)

    def _succeed(self, function: Function, context: RunningCall, result: object) -> None:
        context._returned = True
        request = context._request
        is_passed_on = request["op"] == "invoke" or request.get("stage") == "around"
        if isinstance(result, Outcome) and is_passed_on and result.error and result.error.cause is not None:
            self._note_cause(context, result.error.cause)
        if isinstance(result, Outcome) and request["op"] == "invoke":
            self._call.answer(request["id"], answer_from_outcome(result))
        elif function.present is None:
            self._call.succeed(request["id"], result)
        else:
            self._call.answer(request["id"], function.present(result))

    def _note_cause(self, context: RunningCall, error: BaseException) -> None:
        if self.causes is not None:
            self.causes[context._request["call_id"]] = error
        elif context._request["direct"]:
            self.cause = error


def _is_audit(context: RunningCall) -> bool:
    return context._request["op"] == "audit"


def _discard(pending: object) -> None:
    """Closes a coroutine that will not run, so that Python does not warn that it was never awaited."""
    if close := getattr(pending, "close", None):
        close()

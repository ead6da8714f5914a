"""Drives one native call: runs the Python functions that it asks for, until its outcome comes.

asyncio is imported only where it is used, since a server of plain functions starts faster without it.
"""

from __future__ import annotations

import atexit
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._context import ToolContext, current
from ._failures import answer_for, cancelled, is_exit, not_started
from ._generators import GENERATORS, collect
from ._listening import CALL_SECONDS, Audience, Backlog, acatch_up, catch_up, tell
from ._outcome import Event, Outcome, Suspended, ToolError, is_suspension, read_outcome
from ._reporting import logger, report
from ._results import passed_on
from ._threads import LastingLoop, in_thread, keep, running_loop

if TYPE_CHECKING:
    import asyncio

    from ._calling import BoundToolkit
    from ._functions import Function

# More than the core holds for one call. A job that keeps writing must not keep its caller.
_MAX_EVENTS_LEFT = 11_000

# After an uncaught KeyboardInterrupt, Python ends by a signal, and C's exit handlers never run.
atexit.register(_native.stop_changes)


class Driver:
    __slots__ = (
        "_audience",
        "_backlogs",
        "_call",
        "_cause",
        "_exit",
        "_is_shared",
        "_kit",
        "_lasting",
        "_listeners",
        "_loop",
        "_stoppers",
        "causes",
        "identifier",
        "is_server",
    )

    def __init__(self, call: _native.Call, kit: BoundToolkit) -> None:
        self._call = call
        self._kit = kit
        self._listeners = kit._listeners
        self._lasting = kit._functions.loop
        self._loop: asyncio.AbstractEventLoop | None = None
        """The caller's loop. Without one, coroutines run on the kit's."""
        self._stoppers: dict[int, Callable[[], object]] = {}
        self._cause: BaseException | None = None
        self._exit: BaseException | None = None
        """Such as a `SystemExit` that a function raised on another thread or task. The caller gets it."""
        self._is_shared = False
        """Whether the calls are other people's, as in a server or a worker."""
        self._audience = Audience(kit._functions.id, repr(kit._callers)) if kit._listeners else None
        self._backlogs: list[Backlog] = []
        self.is_server = False
        self.causes: dict[str, BaseException] | None = None
        """Set it to get what was raised in each of several calls, by call id."""
        self.identifier: Function | None = None
        """A server's, to say who sent an HTTP request."""

    def shared(self) -> Driver:
        """For a server or a worker, where one function's trouble must not stall or end the calls beside it."""
        self._is_shared = True
        return self

    def finish(self, wind_down: bool = False) -> Outcome:
        """With `wind_down`, an interrupt reaches the caller only once the call has been cancelled and has ended."""
        try:
            while (request := self._call.next())["op"] != "done":
                if request["op"] == "end":
                    raise RuntimeError("this call belongs to the process that started it")
                self._handle(request)
        except BaseException as error:
            if wind_down and not isinstance(error, Exception):
                self._call.cancel()
                self.finish()
            self._abandon()
            raise
        is_lost = self._goes_on(request) and not self._follow_in_thread()
        if is_lost and self.is_server and request["more"] == "requests":
            self._kit._now("stop", None, url=request["outcome"]["value"]["url"])
            raise ToolError("the server did not start, because no thread can be had. Try again.")
        if self._backlogs:
            catch_up(self._backlogs, CALL_SECONDS)
        self._pass_on_exit()
        return read_outcome(request["outcome"], self._cause)

    def on_this_loop(self) -> Driver:
        import asyncio

        self._loop = asyncio.get_running_loop()
        return self

    async def afinish(self) -> Outcome:
        import asyncio

        self.on_this_loop()
        try:
            try:
                request = await self._until("done")
            except asyncio.CancelledError:
                # When the cancellation reaches the caller, the call's processes are gone.
                self._call.cancel()
                _warn_if_landed((await self._until("done"))["outcome"])
                raise
        except BaseException:
            self._abandon()
            raise
        if self._goes_on(request):
            keep(asyncio.ensure_future(self._until("end"))).add_done_callback(self._hand_over)
        if self._backlogs:
            await acatch_up(self._backlogs, CALL_SECONDS)
        self._pass_on_exit()
        outcome = read_outcome(request["outcome"], self._cause)
        if outcome.status == "pending" and not outcome.pending:
            # `gather(return_exceptions=True)` would hand the suspension to the tool as a value, and let it go on.
            tool = (running := current.get()) and running._task
            if tool and tool is not asyncio.current_task():
                tool.get_loop().call_soon_threadsafe(tool.cancel)
        return outcome

    def _pass_on_exit(self) -> None:
        """What is raised after this, in a background plan, has no caller left to go to."""
        self._is_shared = True
        if self._exit is not None:
            raise self._exit

    def _goes_on(self, done: dict[str, Any]) -> bool:
        """Whether a background job has more to say. Listening alone must not keep the kit, and so the job, alive."""
        if done.get("more") == "events":
            del self._kit
        return "more" in done

    async def _until(self, op: str) -> dict[str, Any]:
        import asyncio

        from ._wakeup import when_ready

        while (request := self._call.poll()) is None or request["op"] != op:
            if request is None:
                await when_ready(self._call)
                continue
            self._handle(request)
            if "id" not in request:
                # A flood of events must leave the loop time for other work.
                await asyncio.sleep(0)
        return request

    def _hand_over(self, following: asyncio.Future[Any]) -> None:
        """A background plan outlives the loop that started it."""
        if following.cancelled():
            self._follow_in_thread()

    def _follow_in_thread(self) -> bool:
        """False if no thread can be had."""

        def follow() -> None:
            while (request := self._call.next())["op"] != "end":
                self._handle(request)

        self._loop = None
        self._is_shared = True
        # What a slow listener has left is queued now, so that the next call's events come after it.
        for _ in range(_MAX_EVENTS_LEFT):
            if (request := self._call.poll()) is None:
                break
            if request["op"] == "end":
                return True
            self._handle(request)
        try:
            in_thread(functools.partial(contextvars.copy_context().run, follow))
        except RuntimeError:
            self._abandon()
            logger.exception("what goes on in the background is not followed")
            return False
        return True

    def _abandon(self) -> None:
        self._call.abandon()
        for stop in list(self._stoppers.values()):
            stop()

    def _handle(self, request: dict[str, Any]) -> None:
        if request["op"] == "cancel":
            self._stoppers.get(request["id"], _nothing)()
        elif "id" not in request:
            self._tell(Event(type=request.pop("op"), **request))
        elif request["op"] == "caller" and self.identifier:
            self._start(self.identifier, ToolContext(self._kit, request))
        else:
            kit = self._kit._owner(request["kit"]) if "kit" in request else self._kit
            self._start(kit._functions.find(request, kit._resolver), ToolContext(kit, request))

    def _tell(self, event: Event) -> None:
        if self._audience is None:
            return
        # A loop's listeners stay on it, since what they use there is not safe on another thread.
        may_block = self._loop is not None or not self._is_shared
        for listener in self._listeners:
            backlog = tell(listener, event, self._audience, self._loop, self._lasting, may_block)
            if backlog and not self._is_shared:
                self._backlogs = [*(earlier for earlier in self._backlogs if not earlier.ended.is_set()), backlog]

    def _start(self, function: Function, context: ToolContext) -> None:
        may_block = self._loop is None and context._request["direct"]
        if function.is_async:
            self._refuse_to_block_a_loop(function)
        if function.is_async or function.inline or may_block:
            self._run(function, context, Exception)
            return
        try:
            in_thread(functools.partial(contextvars.copy_context().run, self._run, function, context, BaseException))
        except RuntimeError as error:
            self._fail(function, context, not_started(function.name, error))

    def _refuse_to_block_a_loop(self, function: Function, pending: object = None) -> None:
        if self._loop is None and running_loop() is not None:
            getattr(pending, "close", _nothing)()
            twin = "acall" if self.causes is None else "ahandle"
            raise RuntimeError(
                f"`{function.name}` is async, and this thread runs an event loop: use `await kit.{twin}`"
            )

    def _run(self, function: Function, context: ToolContext, caught: type[BaseException]) -> None:
        """On the caller's thread, KeyboardInterrupt and SystemExit are the caller's to handle."""
        # A token could be lost to Ctrl-C.
        outer = current.get()
        try:
            current.set(context)
            result = function.run(context)
            if inspect.isawaitable(result):
                self.awaiting(function, context, result)
            else:
                self._succeed(function, context, result)
        except (Suspended, caught) as error:
            self._fail(function, context, error)
        finally:
            current.set(outer)

    def awaiting(self, function: Function, context: ToolContext, pending: Awaitable[Any]) -> Driver:
        """Goes on with a function that has returned an awaitable."""
        try:
            # A decorator can hide that a function is async until now.
            self._refuse_to_block_a_loop(function, pending)
        except RuntimeError as error:
            self._fail(function, context, error)
            return self
        try:
            settle = functools.partial(self._settle, function, context, pending)
            self._spawn(settle, context._kit._functions.loop, context._request["id"])
        except (RuntimeError, OSError) as error:
            getattr(pending, "close", _nothing)()
            self._fail(function, context, not_started(function.name, error))
        return self

    def returned(self, function: Function, context: ToolContext, outcome: Outcome) -> Driver:
        """Goes on with a function that has returned the outcome of a nested call."""
        try:
            self._succeed(function, context, outcome)
        except (Suspended, Exception) as error:
            self._fail(function, context, error)
        return self

    def raised(self, function: Function, context: ToolContext, error: BaseException) -> Driver:
        """Goes on with a function that has raised on the caller's thread. An interrupt is the caller's to handle."""
        if function.is_async:
            import asyncio

            error = cancelled(function.name) if isinstance(error, asyncio.CancelledError) else error
        if not isinstance(error, (Suspended, Exception)):
            self._abandon()
            raise error
        self._fail(function, context, error)
        return self

    async def _settle(self, function: Function, context: ToolContext, pending: Awaitable[Any]) -> None:
        import asyncio

        context._task = asyncio.current_task()
        try:
            result = await pending
            if type(result) in GENERATORS:
                result = collect(result, context)
                result = await result if inspect.isawaitable(result) else result
            self._succeed(function, context, result)
        except asyncio.CancelledError:
            # A loop that ends cancels all its tasks at once. The core must hear of the worker first, or it would
            # take this for the task's own failure, and not hand it back.
            context._returned = True
            asyncio.get_running_loop().call_soon(self._fail, function, context, cancelled(function.name))
            raise
        except BaseException as error:
            self._fail(function, context, error)
            # Ctrl-C can strike in whichever task is running, and is meant for the whole loop.
            if self._loop and isinstance(error, KeyboardInterrupt) and error is not self._exit:
                raise

    def _spawn(self, work: Callable[[], Awaitable[Any]], lasting: LastingLoop, number: int) -> None:
        """Starts a task from any thread, in the present context. Cancelling the request `number` cancels it."""
        import asyncio

        loop = self._loop or lasting.get()
        started: list[asyncio.Future[Any]] = []

        def start() -> None:
            started.append(keep(asyncio.ensure_future(work())))
            started[0].add_done_callback(lambda _: self._stoppers.pop(number, None))

        def stop() -> None:
            # A step later, so that the task has begun and its coroutine is not left unawaited.
            if not loop.is_closed():
                loop.call_soon_threadsafe(lambda: loop.call_soon(started[0].cancel))

        # Before it can end, or a worker would keep this for ever.
        self._stoppers[number] = stop
        loop.call_soon_threadsafe(start)

    def _succeed(self, function: Function, context: ToolContext, result: object) -> None:
        context._returned = True
        if isinstance(result, Outcome) and context._request["op"] == "invoke":
            self._note_cause(context, result.error.cause if result.error else None)
            self._call.answer(context._request["id"], passed_on(result))
        elif function.present is None:
            self._call.succeed(context._request["id"], result)
        else:
            self._call.answer(context._request["id"], function.present(result))

    def _note_cause(self, context: ToolContext, error: BaseException | None) -> None:
        if error is None:
            return
        if self.causes is not None:
            self.causes[context.call_id] = error
        elif context._request["direct"]:
            self._cause = error

    def _fail(self, function: Function, context: ToolContext, error: BaseException) -> None:
        context._returned = True
        if is_suspension(error):
            # The core knows what the call waits for, and ignores this answer.
            self._call.succeed(context._request["id"], None)
            return
        self._note_cause(context, error)
        if is_exit(error) and not self._is_shared:
            self._exit = self._exit or error
            self._call.cancel()
        elif not isinstance(error, ToolError):
            report(function.name, context, error)
        self._call.answer(context._request["id"], answer_for(error))


def _warn_if_landed(outcome: dict[str, Any]) -> None:
    """The caller of a cancelled call gets no outcome, and would believe that nothing had changed."""
    value = outcome["value"]
    if outcome["status"] == "ok" and isinstance(value, dict) and value.get("change_id"):
        logger.warning("a call was cancelled after it had changed files: its change is %s", value["change_id"])


def _nothing() -> None:
    pass

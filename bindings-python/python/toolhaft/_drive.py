"""Starts a native call and drives it to its outcome: its requests go to a `Runner`, and its events to the listeners.

asyncio is imported only where it is used, since a server of plain functions starts faster without it.
"""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import sys
from typing import TYPE_CHECKING, Any

from . import _native
from ._functions import Function
from ._handle import Handle, RunningCall, current, not_json
from ._listening import CALL_SECONDS, Backlog, EventSource, Follower, acatch_up, catch_up, deliver
from ._logs import follow_level
from ._outcome import Event, Outcome, ToolError, read_outcome, value_of
from ._reporting import logger
from ._runner import Runner
from ._threads import in_thread, keep_alive
from ._wire import Arguments, HostRequest, OutcomeJson

if TYPE_CHECKING:
    import asyncio

# How many leftover events an ended call takes from the core before it returns. This is more than the core holds for
# one call, and it is limited so that a job that keeps writing does not hold up its caller.
_MAX_LEFTOVER_EVENTS = 11_000

# After an uncaught KeyboardInterrupt, Python ends by a signal, and C's exit handlers never run.
atexit.register(_native.stop_changes)


def start_call(handle: Handle, tool: str, arguments: Arguments, parent: RunningCall | None) -> Driver:
    """Starts a call to a tool."""
    follow_level()
    view, parent_id, callers = handle.inside(parent)
    return Driver(handle.native.call(tool, arguments, parent_id, bool(view.listeners), callers), view)


def start(handle: Handle, op: str, parent: RunningCall | None = None, /, **fields: Any) -> Driver:
    """Starts any other operation that may wait, or run one of the host's functions."""
    follow_level()
    view, parent_id, callers = handle.inside(parent)
    operation = {"op": op, "parent": parent_id, "events": bool(view.listeners), "callers": callers, **fields}
    try:
        return Driver(handle.native.start(operation), view)
    except ValueError as error:
        raise not_json(op, error) from None


class Driver:
    """A call that has started. `finish` or `value` waits for it, and so do their async twins."""

    __slots__ = (
        "_background_loop",
        "_backlogs",
        "_follower",
        "_handle",
        "_identifier",
        "_is_server",
        "_listeners",
        "_source",
        "call",
        "runner",
    )

    def __init__(self, call: _native.Call, handle: Handle) -> None:
        self.call = call
        self.runner = Runner(call)
        self._handle = handle
        self._is_server = False
        self._identifier: Function | None = None
        # Events need only these, so they can go on after the driver has let go of the handle.
        self._listeners = handle.listeners
        self._background_loop = handle.functions.loop
        self._source = EventSource(handle.functions.kit_id, repr(handle.callers)) if handle.listeners else None
        self._backlogs: list[Backlog] = []
        self._follower: Follower | None = None

    def shared(self) -> Driver:
        """Marks a server or a worker, where one function must not stall or end the calls beside it."""
        self.runner.is_shared = True
        self.call.wake_for_logs()
        return self

    def serving(self, identifier: Function | None) -> Driver:
        """Marks a server. Its `identifier` says who sent an HTTP request."""
        self._is_server = True
        self._identifier = identifier
        return self.shared()

    def value(self) -> Any:
        """Waits for the call's value. Raises `ToolError` if it fails."""
        return value_of(self.finish())

    async def avalue(self) -> Any:
        """Like `value`."""
        return value_of(await self.afinish())

    def finish(self, wind_down: bool = False) -> Outcome:
        """Blocks until the outcome comes.

        With `wind_down`, an interrupt reaches the caller only once the call has been cancelled and has ended.
        """
        try:
            while (request := self.call.next())["op"] != "done":
                if request["op"] == "end":
                    raise RuntimeError("this call belongs to the process that started it")
                self.dispatch(request)
        except BaseException as error:
            if wind_down and not isinstance(error, Exception):
                self.call.cancel()
                self.finish()
            self._abandon()
            raise
        if "more" in request:
            self._release_unneeded_kit(request)
            is_followed = self._follow_in_thread()
            if not is_followed and self._is_server and request["more"] == "requests":
                start(self._handle, "stop", url=request["outcome"]["value"]["url"]).value()
                raise ToolError("the server did not start, because no thread can be had. Try again.")
        if self._backlogs:
            catch_up(self._backlogs, CALL_SECONDS)
        return self._outcome_of(request)

    async def afinish(self) -> Outcome:
        """Like `finish`. Async functions run on the caller's loop, and cancelling the task cancels the call."""
        import asyncio

        self.runner.loop = asyncio.get_running_loop()
        try:
            try:
                request = await self._dispatch_until("done")
            except asyncio.CancelledError:
                # Wait for the call to end, so that its processes are gone when the cancellation reaches the caller.
                self.call.cancel()
                done = await self._dispatch_until("done")
                _warn_if_files_changed(done["outcome"])
                raise
        except BaseException:
            self._abandon()
            raise
        if "more" in request:
            self._release_unneeded_kit(request)
            self._follow_in_task()
        if self._backlogs:
            await acatch_up(self._backlogs, CALL_SECONDS)
        outcome = self._outcome_of(request)
        if outcome.status == "pending" and not outcome.pending:
            _cancel_suspended_tool()
        return outcome

    def dispatch(self, request: HostRequest) -> None:
        """Acts on any request but `done` and `end`."""
        if request["op"] == "cancel":
            self.runner.cancel(request["id"])
        elif "id" not in request:
            self._deliver(request)
        elif request["op"] == "caller" and self._identifier:
            self.runner.start(self._identifier, self._handle.context_class(self._handle, request))
        elif "span_id" in request:
            self._start_or_end_span(request)
        elif ("span" in request or "trace" in request) and "opentelemetry.trace" in sys.modules:
            from ._tracing import inside_span

            with inside_span(request):
                self._start_function(request)
        else:
            self._start_function(request)

    def _start_function(self, request: HostRequest) -> None:
        owner = self._handle.find(request["kit"]) if "kit" in request else self._handle
        if request.get("stage") == "around":
            request["loop"] = self.runner.loop
        self.runner.start(owner.functions.find(request, owner.resolver), owner.context_class(owner, request))

    def _start_or_end_span(self, request: HostRequest) -> None:
        headers = None
        try:
            from ._tracing import end_span, start_span

            if request["op"] == "start_span":
                headers = start_span(request, self.runner.is_shared)
            else:
                end_span(request)
        except Exception:
            logger.exception("a call's span has failed")
        self.call.succeed(request["id"], headers)

    def _abandon(self) -> None:
        """Gives up the call. Its span and its audit record still say that it was cancelled."""
        self.runner.abandon()
        self.runner.loop = None
        while (request := self.call.poll()) and request["op"] != "end":
            # A request that was still waiting may be for an async function, which cannot run here beside a loop.
            with contextlib.suppress(RuntimeError):
                self.dispatch(request)

    def _outcome_of(self, done: HostRequest) -> Outcome:
        # A background plan may run more functions after this, and what they raise has no caller left to go to.
        self.runner.is_shared = True
        if self.runner.exit is not None:
            raise self.runner.exit
        return read_outcome(done["outcome"], self.runner.cause)

    def _release_unneeded_kit(self, done: HostRequest) -> None:
        """Listening to a background job must not keep its kit, and so the job itself, alive."""
        if done["more"] == "events":
            del self._handle

    async def _dispatch_until(self, op: str) -> HostRequest:
        import asyncio

        while True:
            request = self.call.poll()
            if request is None:
                await self.runner.until_ready()
                continue
            if request["op"] == op:
                return request
            self.dispatch(request)
            if "id" not in request:
                # A flood of events must leave the loop time for other work.
                await asyncio.sleep(0)

    def _follow_in_task(self) -> None:
        """Serves what goes on after the outcome, on the caller's loop."""
        import asyncio

        def leave_loop(following: asyncio.Future[Any]) -> None:
            # A background plan can outlive the loop that started it, which cancels its tasks as it ends.
            if following.cancelled():
                self._follow_in_thread()
            else:
                self._stop_following()

        self._start_following()
        keep_alive(asyncio.ensure_future(self._dispatch_until("end"))).add_done_callback(leave_loop)

    def _follow_in_thread(self) -> bool:
        """Serves what goes on after the outcome. Returns False if no thread can be started for that."""

        def follow() -> None:
            try:
                while (request := self.call.next())["op"] != "end":
                    self.dispatch(request)
            finally:
                self._stop_following()

        self.runner.loop = None
        self.runner.is_shared = True
        # Queue the events that a slow listener has not had yet, so that the next call's events come after them.
        for _ in range(_MAX_LEFTOVER_EVENTS):
            request = self.call.poll()
            if request is None:
                break
            if request["op"] == "end":
                self._stop_following()
                return True
            self.dispatch(request)
        self._start_following()
        try:
            in_thread(functools.partial(contextvars.copy_context().run, follow))
        except RuntimeError:
            self._stop_following()
            self.runner.abandon()
            logger.exception("what goes on in the background is not followed")
            return False
        return True

    def _start_following(self) -> None:
        """Makes `close` wait for the events that are still in the core, since the program may end right after it."""
        if self._source:
            self._follower = self._follower or Follower(self._source.kit_id)
            self._follower.loop = self.runner.loop

    def _stop_following(self) -> None:
        if self._follower:
            self._follower.end()

    def _deliver(self, request: HostRequest) -> None:
        if self._source is None:
            return
        fields: dict[str, Any] = dict(request)
        event = Event(type=fields.pop("op"), **fields)
        loop, is_shared = self.runner.loop, self.runner.is_shared
        # A listener stays on its caller's loop, since what it uses there is not safe on another thread.
        may_block = loop is not None or not is_shared
        for listener in self._listeners:
            backlog = deliver(listener, event, self._source, loop, self._background_loop, may_block)
            if backlog and not is_shared:
                unfinished = [earlier for earlier in self._backlogs if not earlier.ended.is_set()]
                self._backlogs = [*unfinished, backlog]


def _cancel_suspended_tool() -> None:
    """Stops the durable tool that is running, if it was suspended in a task that it started.

    Otherwise `gather(return_exceptions=True)` would hand the suspension to the tool as a value, and let it go on.
    """
    import asyncio

    running = current.get()
    task = running._task if running else None
    if task and task is not asyncio.current_task():
        task.get_loop().call_soon_threadsafe(task.cancel)


def _warn_if_files_changed(outcome: OutcomeJson) -> None:
    """The caller of a cancelled call gets no outcome, and would believe that nothing had changed."""
    value = outcome["value"]
    if outcome["status"] == "ok" and isinstance(value, dict) and value.get("change_id"):
        logger.warning("a call was cancelled after it had changed files: its change is %s", value["change_id"])

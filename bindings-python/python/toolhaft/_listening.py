"""Hands events to an `on_event` function in order, one at a time, without making a call wait for it."""

from __future__ import annotations

import contextvars
import dataclasses
import inspect
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ._native import MAX_EVENT_BYTES
from ._outcome import Event, Listener
from ._reporting import logger
from ._threads import BackgroundLoop, in_thread, keep_alive, running_loop

if TYPE_CHECKING:
    import asyncio

# A program may end, and its loop with it, as soon as a method returns. So slow listeners get a little time first.
# This is how long a call that has ended waits for them.
CALL_SECONDS = 0.1
# This is how long a kit that closes, or a worker that stops, waits for them.
CLOSING_SECONDS = 1


class EventSource(NamedTuple):
    """A kit and its caller. Events keep their order within one source, and one source does not wait for another."""

    kit_id: int
    callers: str


class _Key(NamedTuple):
    listener_id: int
    source: EventSource
    loop: asyncio.AbstractEventLoop | None


class _Unheard:
    """Some of a kit's events that are on their way to its listeners, on `loop` or else on a thread."""

    def __init__(self, kit_id: int, loop: asyncio.AbstractEventLoop | None) -> None:
        self.kit_id = kit_id
        self.loop = loop
        self.ended = threading.Event()

    def can_go_on_elsewhere(self) -> bool:
        """Whether to block for them is of any use. It is not if their loop is this thread's own, or has stopped."""
        return self.loop is None or (self.loop.is_running() and self.loop is not running_loop())


class Follower(_Unheard):
    """Stands for the thread or task that takes a background job's events from the core, until `end` is called."""

    def __init__(self, kit_id: int) -> None:
        super().__init__(kit_id, None)
        with _lock:
            _followers.add(self)

    def end(self) -> None:
        with _lock:
            _followers.discard(self)
        self.ended.set()


class Backlog(_Unheard):
    """The events that wait while a listener is busy with an earlier one. It exists only for that long."""

    def __init__(self, key: _Key, listener: Listener, background_loop: BackgroundLoop) -> None:
        super().__init__(key.source.kit_id, key.loop)
        self.key = key
        self._listener = listener
        self._background_loop = background_loop
        self._events: deque[tuple[Event, contextvars.Context]] = deque()
        self._bytes = 0
        self._omitted_bytes = 0

    def add(self, event: Event) -> None:
        """Queues an event, and drops the oldest beyond the limit that the core has too. The caller holds `_lock`."""
        while self._bytes > MAX_EVENT_BYTES and self._events:
            dropped, _ = self._events.popleft()
            self._bytes -= _size_of(dropped)
            self._omitted_bytes += dropped.omitted_bytes + len(dropped.text.encode())
        self._bytes += _size_of(event)
        self._events.append((event, contextvars.copy_context()))

    def end(self) -> None:
        with _lock:
            if _backlogs.get(self.key) is self:
                del _backlogs[self.key]
        self.ended.set()

    def drain(self) -> None:
        """Delivers the events on this thread, and moves to the kit's loop if the listener turns out to be async."""
        try:
            while taken := self._take():
                event, context = taken
                if (pending := context.run(_call_listener, self._listener, event, BaseException)) is not None:
                    context.run(self.drain_on, None, pending)
                    return
        except (RuntimeError, OSError):
            logger.exception("on_event missed events")
            self.end()

    def drain_on(self, loop: asyncio.AbstractEventLoop | None, pending: Awaitable[object]) -> None:
        """Awaits what the listener returned for an event, and then delivers the rest. No `loop` means the kit's."""
        import asyncio

        def start() -> None:
            first = keep_alive(asyncio.ensure_future(_await_listener(pending)))
            keep_alive(asyncio.ensure_future(self._drain_after(first))).add_done_callback(lambda _: self.end())

        if loop is None:
            self._background_loop.get().call_soon_threadsafe(start)
        else:
            start()

    async def _drain_after(self, first: asyncio.Future[None]) -> None:
        import asyncio

        # Unlike `await`, `wait` goes on if the listener is cancelled in the middle of one event.
        await asyncio.wait([first])
        while taken := self._take():
            event, context = taken
            if (pending := context.run(_call_listener, self._listener, event, Exception)) is not None:
                await asyncio.wait([context.run(asyncio.ensure_future, _await_listener(pending))])
            else:
                await asyncio.sleep(0)

    def _take(self) -> tuple[Event, contextvars.Context] | None:
        # Both steps are under the lock, so that no event is added between finding none and ending.
        with _lock:
            if not self._events:
                self.end()
                return None
            event, context = self._events.popleft()
            self._bytes -= _size_of(event)
            if event.type == "output" and self._omitted_bytes:
                event = dataclasses.replace(event, omitted_bytes=event.omitted_bytes + self._omitted_bytes)
                self._omitted_bytes = 0
            return event, context


_followers: set[Follower] = set()
_backlogs: dict[_Key, Backlog] = {}
_lock = threading.RLock()


def _reset_after_fork() -> None:
    """A forked child has none of the threads that were passing events on, or holding the lock."""
    global _followers, _backlogs, _lock
    _followers = set()
    _backlogs = {}
    _lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)


def deliver(
    listener: Listener,
    event: Event,
    source: EventSource,
    loop: asyncio.AbstractEventLoop | None,
    background_loop: BackgroundLoop,
    may_block: bool,
) -> Backlog | None:
    """Hands an event to the listener, or queues it. Returns the new backlog, if this event started one.

    `loop` is the running one. With `may_block`, an idle listener is called on this thread.
    """
    key = _Key(id(listener), source, loop)
    with _lock:
        if backlog := _backlogs.get(key):
            backlog.add(event)
            return None
    pending = None
    if may_block:
        pending = _call_listener(listener, event, Exception)
        if pending is None:
            return None
    backlog = Backlog(key, listener, background_loop)
    try:
        with _lock:
            # Another thread may have made one meanwhile, which then holds the later events.
            registered = _backlogs.setdefault(key, backlog)
            if pending is None:
                registered.add(event)
        if pending is not None:
            backlog.drain_on(loop, pending)
        elif registered is backlog:
            in_thread(backlog.drain)
    except BaseException as error:
        backlog.end()
        if not isinstance(error, RuntimeError | OSError):
            raise
        logger.exception("on_event missed an event")
    return backlog if registered is backlog else None


def catch_up_with_kit(kit_id: int, *, is_closed: bool) -> None:
    """Gives all of a kit's listeners time to hear what is left."""
    catch_up(_unheard_of(kit_id, is_closed), CLOSING_SECONDS)


async def acatch_up_with_kit(kit_id: int, *, is_closed: bool) -> None:
    """Like `catch_up_with_kit`."""
    await acatch_up(_unheard_of(kit_id, is_closed), CLOSING_SECONDS)


def _unheard_of(kit_id: int, is_closed: bool) -> Iterator[_Unheard]:
    # An open kit's jobs may run for long yet, so their ends are not waited for.
    if is_closed:
        with _lock:
            followers = [follower for follower in _followers if follower.kit_id == kit_id]
        yield from followers
    # The backlogs are listed only after that wait, since a job's last events may start one.
    with _lock:
        backlogs = [backlog for backlog in _backlogs.values() if backlog.kit_id == kit_id]
    yield from backlogs


def catch_up(unheard: Iterable[_Unheard], seconds: float) -> None:
    """Waits for the listeners to hear what is left, but no longer than `seconds`."""
    deadline = time.monotonic() + seconds
    for events in unheard:
        if events.can_go_on_elsewhere():
            events.ended.wait(max(0, deadline - time.monotonic()))


async def acatch_up(unheard: Iterable[_Unheard], seconds: float) -> None:
    """Like `catch_up`."""
    import asyncio

    deadline = time.monotonic() + seconds
    for events in unheard:
        while time.monotonic() < deadline and not events.ended.is_set():
            await asyncio.sleep(0.001)


def _call_listener(listener: Listener, event: Event, caught: type[BaseException]) -> Awaitable[object] | None:
    """Returns what is left to await, if the listener is async."""
    try:
        result = listener(event)
    except caught:
        logger.exception("on_event failed")
        return None
    return result if inspect.isawaitable(result) else None


async def _await_listener(pending: Awaitable[object]) -> None:
    try:
        await pending
    except Exception:
        logger.exception("on_event failed")


def _size_of(event: Event) -> int:
    # The constant stands for the objects around the text.
    return 200 + len(event.text) + len(event.message or "") + sum(map(len, event.paths))

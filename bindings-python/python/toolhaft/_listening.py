"""Hands events to an `on_event` function in order, one at a time, without making a call wait for it."""

from __future__ import annotations

import contextvars
import dataclasses
import inspect
import os
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from ._outcome import Event
from ._reporting import logger
from ._threads import LastingLoop, in_thread, keep, running_loop

if TYPE_CHECKING:
    import asyncio

Listener = Callable[[Event], object]

# As for the events that wait in the core. Beyond it the oldest are dropped.
_MAX_BYTES = 2 * 1024 * 1024

# How long a call that has ended waits for its listeners, and how long a kit that closes or a worker that stops does.
# The program may end right after, and its loop with it.
CALL_SECONDS = 0.1
CLOSING_SECONDS = 1


class Audience(NamedTuple):
    """Events keep their order within one audience, and one audience does not wait for another."""

    kit: int
    callers: str


class _Key(NamedTuple):
    listener: int
    audience: Audience
    loop: asyncio.AbstractEventLoop | None


class Backlog:
    """The events that wait while a listener is busy with an earlier one. It exists only for that long."""

    def __init__(self, key: _Key, listener: Listener, lasting: LastingLoop) -> None:
        self.key = key
        self._listener = listener
        self._lasting = lasting
        self._events: deque[tuple[Event, contextvars.Context]] = deque()
        self._bytes = 0
        self._omitted = 0
        self.ended = threading.Event()

    def add(self, event: Event) -> None:
        """The caller holds the lock."""
        while self._bytes > _MAX_BYTES and self._events:
            dropped, _ = self._events.popleft()
            self._bytes -= _weight(dropped)
            self._omitted += dropped.omitted_bytes + len(dropped.text.encode())
        self._bytes += _weight(event)
        self._events.append((event, contextvars.copy_context()))

    def end(self) -> None:
        with _lock:
            if _backlogs.get(self.key) is self:
                del _backlogs[self.key]
        self.ended.set()

    def drain(self) -> None:
        """Runs on a thread of its own, and moves to the kit's loop if the listener turns out to be async."""
        try:
            while taken := self._take():
                event, context = taken
                if (pending := context.run(_call, self._listener, event, BaseException)) is not None:
                    context.run(self.drain_on, None, pending)
                    return
        except (RuntimeError, OSError):
            logger.exception("on_event missed events")
            self.end()

    def drain_on(self, loop: asyncio.AbstractEventLoop | None, pending: Awaitable[object]) -> None:
        """Awaits what the listener gave for an event, and then goes on with those that have come since."""
        import asyncio

        def start() -> None:
            first = keep(asyncio.ensure_future(_await(pending)))
            keep(asyncio.ensure_future(self._drain_after(first))).add_done_callback(lambda _: self.end())

        if loop is None:
            self._lasting.get().call_soon_threadsafe(start)
        else:
            start()

    async def _drain_after(self, first: asyncio.Future[None]) -> None:
        import asyncio

        # Unlike `await`, `wait` goes on if the listener is cancelled in the middle of one event.
        await asyncio.wait([first])
        while taken := self._take():
            event, context = taken
            if (pending := context.run(_call, self._listener, event, Exception)) is not None:
                await asyncio.wait([context.run(asyncio.ensure_future, _await(pending))])
            else:
                await asyncio.sleep(0)

    def _take(self) -> tuple[Event, contextvars.Context] | None:
        # Under one lock, so that no event is added between finding none and ending.
        with _lock:
            if not self._events:
                self.end()
                return None
            event, context = self._events.popleft()
            self._bytes -= _weight(event)
            if event.type == "output" and self._omitted:
                event = dataclasses.replace(event, omitted_bytes=event.omitted_bytes + self._omitted)
                self._omitted = 0
            return event, context


_backlogs: dict[_Key, Backlog] = {}
_lock = threading.RLock()
os.register_at_fork(after_in_child=lambda: globals().update(_backlogs={}, _lock=threading.RLock()))


def tell(
    listener: Listener,
    event: Event,
    audience: Audience,
    loop: asyncio.AbstractEventLoop | None,
    lasting: LastingLoop,
    may_block: bool,
) -> Backlog | None:
    """Gives the backlog, if the listener was idle before this event and is not done with it yet.

    `loop` is the running one. With `may_block`, an idle listener is called on this thread.
    """
    key = _Key(id(listener), audience, loop)
    with _lock:
        if backlog := _backlogs.get(key):
            backlog.add(event)
            return None
    pending = _call(listener, event, Exception) if may_block else None
    if may_block and pending is None:
        return None
    backlog = Backlog(key, listener, lasting)
    try:
        with _lock:
            # Another thread may have made one meanwhile, which then holds the later events.
            waiting = _backlogs.setdefault(key, backlog)
            if pending is None:
                waiting.add(event)
        if pending is not None:
            backlog.drain_on(loop, pending)
        elif waiting is backlog:
            in_thread(backlog.drain)
    except BaseException as error:
        backlog.end()
        if not isinstance(error, RuntimeError | OSError):
            raise
        logger.exception("on_event missed an event")
    return backlog if waiting is backlog else None


def backlogs_of(kit: int) -> list[Backlog]:
    with _lock:
        return [backlog for key, backlog in _backlogs.items() if key.audience.kit == kit]


def catch_up(backlogs: list[Backlog], seconds: float) -> None:
    """Waits for the listeners to hear what is left, but no longer than `seconds`."""
    deadline = time.monotonic() + seconds
    for backlog in backlogs:
        # A listener on this thread's own loop cannot go on while the thread waits.
        if backlog.key.loop is None or backlog.key.loop is not running_loop():
            backlog.ended.wait(max(0, deadline - time.monotonic()))


async def acatch_up(backlogs: list[Backlog], seconds: float) -> None:
    """Like `catch_up`."""
    import asyncio

    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not all(backlog.ended.is_set() for backlog in backlogs):
        await asyncio.sleep(0.001)


def _call(listener: Listener, event: Event, caught: type[BaseException]) -> Awaitable[object] | None:
    """Gives what is left to await."""
    try:
        result = listener(event)
    except caught:
        logger.exception("on_event failed")
        return None
    return result if inspect.isawaitable(result) else None


async def _await(pending: Awaitable[object]) -> None:
    try:
        await pending
    except Exception:
        logger.exception("on_event failed")


def _weight(event: Event) -> int:
    # The constant stands for the objects around the text.
    return 200 + len(event.text) + len(event.message or "") + sum(map(len, event.paths))

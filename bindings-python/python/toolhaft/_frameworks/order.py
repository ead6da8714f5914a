"""Keeps the calls of one reply in the model's order, in frameworks that start them all at once.

As in `handle`, only calls that change nothing overlap. The calls may come on threads or on an event loop.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import time
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence

from .._context import current

Signal = concurrent.futures.Future[None]

# A framework's middleware may answer a call itself, so one that has not come in this many seconds is passed by.
_PATIENCE = 2.0


class Place:
    """One call's place in its reply."""

    def __init__(self, read_only: bool) -> None:
        self.read_only = read_only
        self.due = time.monotonic() + _PATIENCE
        """When the later calls stop waiting for it to start."""
        self.started = _signal()
        self.ended = _signal()
        self.error: BaseException | None = None
        """What it passed on to the framework."""
        self.task: object = None
        """The framework's unit of work that it ran in."""

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        self.error = None
        _set(self.started)
        try:
            yield
        except BaseException as error:
            self.error = error
            raise
        finally:
            _set(self.ended)


class Queue:
    """The calls of one reply, each under a number that rises in the model's order."""

    def __init__(self) -> None:
        self._places: dict[int, Place] = {}

    def place(self, number: int, read_only: bool) -> Place:
        return self._places.setdefault(number, Place(read_only))

    def leave(self, number: int) -> None:
        del self._places[number]

    def ahead_of(self, number: int) -> list[Place]:
        """The earlier calls that must end before this one starts."""
        places = self._places.copy()
        earlier = [places[other] for other in sorted(places) if other < number]
        return [other for other in earlier if not (other.read_only and places[number].read_only)]


_queues: dict[Hashable, Queue] = {}


def queue_of(owner: object, key: Hashable) -> Queue:
    """The queue for `key`, which lasts as long as `owner`."""
    # An agent that runs inside a tool must not wait for that tool.
    whole_key = (id(owner), key, id(current.get()))
    new = Queue()
    queue = _queues.setdefault(whole_key, new)
    if queue is new:
        weakref.finalize(owner, _queues.pop, whole_key, None)
    return queue


def wait_for(ahead: Sequence[Place]) -> None:
    concurrent.futures.wait([place.started for place in ahead], _time_left(ahead))
    concurrent.futures.wait([place.ended for place in ahead if place.started.done()])


async def await_for(ahead: Sequence[Place]) -> None:
    await _await_all([place.started for place in ahead], _time_left(ahead))
    await _await_all([place.ended for place in ahead if place.started.done()], None)


def _time_left(places: Sequence[Place]) -> float:
    now = time.monotonic()
    return max([now, *(place.due for place in places)]) - now


async def _await_all(signals: Iterable[Signal], timeout: float | None) -> None:
    waiting = [asyncio.wrap_future(signal) for signal in signals if not signal.done()]
    if not waiting:
        return
    try:
        await asyncio.wait(waiting, timeout=timeout)
    finally:
        for future in waiting:
            future.cancel()


def _signal() -> Signal:
    signal = Signal()
    # A future that is running cannot be cancelled, so one waiter that gives up does not release the others.
    signal.set_running_or_notify_cancel()
    return signal


def _set(signal: Signal) -> None:
    # A framework may try a call again.
    with contextlib.suppress(concurrent.futures.InvalidStateError):
        signal.set_result(None)

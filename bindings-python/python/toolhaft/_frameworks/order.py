"""Keeps the calls of one reply in the model's order, in frameworks that start them all at once.

Only neighbours overlap, and only if each of them may. The calls may come on threads or on an event loop.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import math
import time
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence

from .._handle import current

Signal = concurrent.futures.Future[None]

# A framework's middleware may answer a call itself, so one that has not started in this many seconds is skipped.
_START_SECONDS = 2.0


class Slot:
    """One call's position in its reply, and the signals that later calls wait for."""

    def __init__(self, may_overlap: bool, start_seconds: float = _START_SECONDS) -> None:
        self.may_overlap = may_overlap
        self.start_deadline = time.monotonic() + start_seconds
        """When the later calls stop waiting for it to start."""
        self.started = _signal()
        self.ended = _signal()
        self.error: BaseException | None = None
        """What the call raised to the framework."""
        self.task: object = None
        """The framework's unit of work that it ran in."""
        self.is_paused = False
        """Whether the framework has put it aside to wait for approval."""

    def skip(self) -> None:
        """Marks a call that is not going to start."""
        _set(self.started)
        _set(self.ended)

    @contextlib.contextmanager
    def preparing(self) -> Iterator[None]:
        """Keeps the later calls waiting, for a call that the framework is sure to get to but may then not start."""
        self.start_deadline = math.inf
        try:
            yield
        finally:
            self.start_deadline = time.monotonic() + _START_SECONDS

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Marks the call as started, and then as ended."""
        self.error = None
        _set(self.started)
        try:
            yield
        except BaseException as error:
            self.error = error
            raise
        finally:
            _set(self.ended)


class CallQueue:
    """The calls of one reply, each under a number that rises in the model's order."""

    def __init__(self) -> None:
        self._slots: dict[int, Slot] = {}
        self._numbers: dict[str, int] = {}

    def number_of(self, call_id: str) -> int:
        """Numbers calls in the order in which they are first asked about."""
        return self._numbers.setdefault(call_id, len(self._numbers))

    def slot(self, number: int, may_overlap: bool, start_seconds: float = _START_SECONDS) -> Slot:
        """The call's slot, which is made if it has none."""
        return self._slots.setdefault(number, Slot(may_overlap, start_seconds))

    def leave(self, number: int) -> None:
        self._slots.pop(number, None)

    def ahead_of(self, number: int) -> list[Slot]:
        """The earlier calls that must end before this one starts."""
        slots = self._slots.copy()
        earlier = [slots[other] for other in sorted(slots) if other < number]
        return [other for other in earlier if not (other.may_overlap and slots[number].may_overlap)]


_queues: dict[Hashable, CallQueue] = {}


def queue_of(owner: object, key: Hashable) -> CallQueue:
    """The queue for `key`, which lasts as long as `owner`."""
    # The current call is part of the key, since an agent that runs inside a tool must not wait for that tool.
    whole_key = (id(owner), key, id(current.get()))
    new = CallQueue()
    queue = _queues.setdefault(whole_key, new)
    if queue is new:
        weakref.finalize(owner, _queues.pop, whole_key, None)
    return queue


def any_paused(slots: Iterable[Slot]) -> bool:
    return any(slot.is_paused for slot in slots)


def wait_for_earlier(ahead: Sequence[Slot]) -> None:
    """Waits a limited time for the calls to start, and then as long as it takes for those that did to end."""
    concurrent.futures.wait([slot.started for slot in ahead], _time_left(ahead))
    concurrent.futures.wait([slot.ended for slot in ahead if slot.started.done()])


async def await_earlier(ahead: Sequence[Slot]) -> None:
    """Like `wait_for_earlier`."""
    # A call that is being prepared moves its deadline, so that is read again now and then.
    while seconds := _time_left([slot for slot in ahead if not slot.started.done()]):
        await _await_all([slot.started for slot in ahead], min(seconds, _START_SECONDS))
    await _await_all([slot.ended for slot in ahead if slot.started.done()], None)


def _time_left(slots: Sequence[Slot]) -> float:
    now = time.monotonic()
    return max([now, *(slot.start_deadline for slot in slots)]) - now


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
    # The signal is already set if the framework is trying the call again.
    with contextlib.suppress(concurrent.futures.InvalidStateError):
        signal.set_result(None)

"""Lets an asyncio task wait for a native call, through one descriptor for each loop."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import itertools
import select
import threading
import weakref

from . import _native

_RETRY_SECONDS = 0.01


class _Wakeup:
    """One descriptor, and the tasks that wait on it, each under a token."""

    def __init__(self) -> None:
        self.native = _native.Wakeup()
        self.tokens = itertools.count()
        self.waiting: dict[int, asyncio.Future[None]] = {}

    def wake_waiters(self) -> None:
        for token in self.native.take():
            if (waiter := self.waiting.get(token)) is not None:
                _wake(waiter)

    def relay_for_ever(self) -> None:
        """Watches the descriptor on behalf of any number of loops."""
        while select.select([self.native.fileno()], [], []):
            for token in self.native.take():
                if (waiter := self.waiting.get(token)) is not None:
                    # This fails if the loop has been closed.
                    with contextlib.suppress(RuntimeError):
                        waiter.get_loop().call_soon_threadsafe(_wake, waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


_wakeups: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Wakeup] = weakref.WeakKeyDictionary()


def _wakeup_for(loop: asyncio.AbstractEventLoop) -> _Wakeup:
    wakeup = _Wakeup()
    try:
        # The reader lasts as long as the loop. It gets an empty context, so that it does not keep this kit alive.
        contextvars.Context().run(loop.add_reader, wakeup.native.fileno(), wakeup.wake_waiters)
    except NotImplementedError:
        # The default loop on Windows cannot watch a socket.
        return _relayed_wakeup()
    return wakeup


@functools.cache
def _relayed_wakeup() -> _Wakeup:
    wakeup = _Wakeup()
    threading.Thread(target=wakeup.relay_for_ever, name="toolhaft-wakeup", daemon=True).start()
    return wakeup


async def when_ready(call: _native.Call, waiter: asyncio.Future[None]) -> None:
    """Returns when `call.poll()` may give something, or when someone else sets the new future `waiter`."""
    loop = waiter.get_loop()
    wakeup = _wakeups.get(loop)
    if wakeup is None:
        try:
            wakeup = _wakeups[loop] = _wakeup_for(loop)
        except OSError:
            # The call has begun, so it must reach its end even if no descriptor can be opened. Poll it meanwhile.
            await asyncio.sleep(_RETRY_SECONDS)
            return
    token = next(wakeup.tokens) % 2**32
    wakeup.waiting[token] = waiter
    try:
        call.notify(wakeup.native, token)
        await waiter
    finally:
        del wakeup.waiting[token]

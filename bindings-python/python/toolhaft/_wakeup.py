"""Lets an asyncio task wait for a native call, through one descriptor for each loop."""

from __future__ import annotations

import asyncio
import contextvars
import itertools
import weakref

from . import _native

_RETRY_SECONDS = 0.01


class _LoopWakeup:
    """One loop's descriptor, and the tasks that wait on it, each under a token."""

    def __init__(self) -> None:
        self.native = _native.Wakeup()
        self.tokens = itertools.count()
        self.waiting: dict[int, asyncio.Future[None]] = {}

    def wake_waiters(self) -> None:
        for token in self.native.take():
            waiter = self.waiting.get(token)
            if waiter is not None and not waiter.done():
                waiter.set_result(None)


_wakeups: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopWakeup] = weakref.WeakKeyDictionary()


async def when_ready(call: _native.Call) -> None:
    """Returns when `call.poll()` may give something."""
    loop = asyncio.get_running_loop()
    wakeup = _wakeups.get(loop)
    if wakeup is None:
        try:
            wakeup = _wakeups[loop] = _LoopWakeup()
        except OSError:
            # The call has begun, so it must reach its end even if no descriptor can be opened. Poll it meanwhile.
            await asyncio.sleep(_RETRY_SECONDS)
            return
        # The reader lasts as long as the loop. It gets an empty context, so that it does not keep this kit alive.
        contextvars.Context().run(loop.add_reader, wakeup.native.fileno(), wakeup.wake_waiters)
    token = next(wakeup.tokens) % 2**32
    waiter = wakeup.waiting[token] = loop.create_future()
    try:
        call.notify(wakeup.native, token)
        await waiter
    finally:
        del wakeup.waiting[token]

"""Lets an asyncio task wait for a native call, through one descriptor for each loop."""

from __future__ import annotations

import asyncio
import contextvars
import itertools
import weakref

from . import _native

_RETRY_SECONDS = 0.01


class _LoopWakeup:
    def __init__(self) -> None:
        self.native = _native.Wakeup()
        self.tokens = itertools.count()
        self.waiting: dict[int, asyncio.Future[None]] = {}

    def answer(self) -> None:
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
            # The call has begun, so it must be seen to its end even while no descriptor can be had.
            await asyncio.sleep(_RETRY_SECONDS)
            return
        # In an empty context: the reader lasts as long as the loop, and would keep the running call's kit alive.
        contextvars.Context().run(loop.add_reader, wakeup.native.fileno(), wakeup.answer)
    token = next(wakeup.tokens) % 2**32
    waiter = wakeup.waiting[token] = loop.create_future()
    try:
        call.notify(wakeup.native, token)
        await waiter
    finally:
        del wakeup.waiting[token]

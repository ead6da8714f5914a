"""Lets an asyncio task wait for a native call, through one descriptor for each loop."""

from __future__ import annotations

import asyncio
import contextvars
import itertools
import weakref

from . import _native

_RETRY_SECONDS = 0.01


class _LoopBell:
    def __init__(self) -> None:
        self.native = _native.Bell()
        self.tokens = itertools.count()
        self.waiting: dict[int, asyncio.Future[None]] = {}

    def answer(self) -> None:
        for token in self.native.take():
            waiter = self.waiting.get(token)
            if waiter is not None and not waiter.done():
                waiter.set_result(None)


_bells: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopBell] = weakref.WeakKeyDictionary()


async def stirred(call: _native.Call) -> None:
    """Returns when `call.poll()` may give something."""
    loop = asyncio.get_running_loop()
    bell = _bells.get(loop)
    if bell is None:
        try:
            bell = _bells[loop] = _LoopBell()
        except OSError:
            # The call has begun, so it must be seen to its end even while no descriptor can be had.
            await asyncio.sleep(_RETRY_SECONDS)
            return
        # In an empty context: the reader lasts as long as the loop, and would keep the running call's kit alive.
        contextvars.Context().run(loop.add_reader, bell.native.fileno(), bell.answer)
    token = next(bell.tokens) % 2**32
    waiter = bell.waiting[token] = loop.create_future()
    try:
        call.notify(bell.native, token)
        await waiter
    finally:
        del bell.waiting[token]

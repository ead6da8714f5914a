"""Where host functions run when the caller's own thread or loop will not do.

All are daemon threads, so a tool that never returns cannot keep the interpreter from exiting.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio

_IDLE_SECONDS = 2


class _Pool:
    """Grows as needed, so a nested call never queues behind its parent.

    While work waits, one thread is always on its way, and it calls the next before it starts. Functions that block
    thus get a thread each, and a flood of quick ones is served by two or three.
    """

    def __init__(self) -> None:
        self._work: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()
        self._sleepers: list[threading.Lock] = []
        self._is_one_coming = False

    def run(self, work: Callable[[], object]) -> None:
        self._work.append(work)
        try:
            self._call_one()
        except RuntimeError:
            # No thread can be had, which is no matter if one has taken the work already.
            with contextlib.suppress(ValueError):
                self._work.remove(work)
                raise

    def _call_one(self) -> None:
        try:
            with self._lock:
                if self._is_one_coming:
                    return
                self._is_one_coming = True
                if self._sleepers:
                    self._sleepers.pop().release()
                    return
            threading.Thread(target=self._serve, name="toolhaft-tool", daemon=True).start()
        except BaseException:
            # Ctrl-C can come between any two steps. At worst, this calls one thread too many.
            self._is_one_coming = False
            raise

    def _serve(self) -> None:
        while True:
            self._is_one_coming = False
            self._drain()
            alarm = threading.Lock()
            alarm.acquire()
            with self._lock:
                self._sleepers.append(alarm)
            if not alarm.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if alarm in self._sleepers:
                        self._sleepers.remove(alarm)
                        return

    def _drain(self) -> None:
        while True:
            try:
                work = self._work.popleft()
            except IndexError:
                return
            if self._work and not self._is_one_coming:
                # With no thread to be had, this one gets to the rest later.
                with contextlib.suppress(RuntimeError):
                    self._call_one()
            work()


_pool = _Pool()
os.register_at_fork(after_in_child=lambda: globals().update(_pool=_Pool()))


def in_thread(work: Callable[[], object]) -> None:
    _pool.run(work)


def running_loop() -> asyncio.AbstractEventLoop | None:
    """This thread's, found without importing asyncio."""
    return sys.modules["asyncio"]._get_running_loop() if "asyncio" in sys.modules else None


# A loop keeps only weak references to its tasks.
_tasks: set[asyncio.Future[Any]] = set()


def keep(task: asyncio.Future[Any]) -> asyncio.Future[Any]:
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


class LastingLoop:
    """One loop for a kit's blocking calls. A loop for each call would break clients that are bound to theirs."""

    def __init__(self) -> None:
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}

    def get(self) -> asyncio.AbstractEventLoop:
        import asyncio

        # By process: a forked child has its parent's loop, but not the thread that ran it.
        if os.getpid() not in self._loops:
            # A loop keeps the context that it was made in, and the present one refers to the kit.
            loop = contextvars.Context().run(asyncio.new_event_loop)
            # It is shared only once it runs, so that a later call tries again if no thread can be had now.
            try:
                threading.Thread(target=_run, args=(loop,), name="toolhaft-loop", daemon=True).start()
            except RuntimeError:
                loop.close()
                raise
            if self._loops.setdefault(os.getpid(), loop) is not loop:
                loop.call_soon_threadsafe(loop.stop)
        return self._loops[os.getpid()]

    def stop(self) -> None:
        if loop := self._loops.pop(os.getpid(), None):
            loop.call_soon_threadsafe(loop.stop)


def _run(loop: asyncio.AbstractEventLoop) -> None:
    import asyncio

    while True:
        # asyncio lets these out of a task and its loop. The loop is the kit's, and other calls still need it.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
            break
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=5))
    loop.close()

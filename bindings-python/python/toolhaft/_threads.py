"""The threads and loops on which the host's functions run when the caller's own will not do.

All are daemon threads, so a tool that never returns cannot keep the interpreter from exiting.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio

_IDLE_SECONDS = 2


class _Pool:
    """A thread pool that grows as needed, so a nested call never queues behind its parent.

    While work waits, one thread is always on its way, and it summons the next before it starts. Functions that
    block thus get a thread each, and a flood of quick ones is served by two or three.
    """

    def __init__(self) -> None:
        self._work: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()
        self._idle: list[threading.Lock] = []
        """For each idle thread, the lock whose release wakes it."""
        self._is_thread_coming = False

    def run(self, work: Callable[[], object]) -> None:
        self._work.append(work)
        try:
            self._summon_thread()
        except RuntimeError:
            # No thread can be started. That is an error only if no running thread has taken the work already.
            with contextlib.suppress(ValueError):
                self._work.remove(work)
                raise

    def _summon_thread(self) -> None:
        try:
            with self._lock:
                if self._is_thread_coming:
                    return
                self._is_thread_coming = True
                if self._idle:
                    self._idle.pop().release()
                    return
            threading.Thread(target=self._serve, name="toolhaft-tool", daemon=True).start()
        except BaseException:
            # Ctrl-C can strike between any two steps, and must not leave the flag set. At worst, a spare thread starts.
            self._is_thread_coming = False
            raise

    def _serve(self) -> None:
        while True:
            self._is_thread_coming = False
            self._drain()
            wakeup = threading.Lock()
            wakeup.acquire()
            with self._lock:
                self._idle.append(wakeup)
            if not wakeup.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if wakeup in self._idle:
                        self._idle.remove(wakeup)
                        return

    def _drain(self) -> None:
        while True:
            try:
                work = self._work.popleft()
            except IndexError:
                return
            if self._work and not self._is_thread_coming:
                # If no thread can be started, this one does the rest of the work later.
                with contextlib.suppress(RuntimeError):
                    self._summon_thread()
            work()


_pool = _Pool()


def _reset_after_fork() -> None:
    """A forked child has none of the pool's threads."""
    global _pool
    _pool = _Pool()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)


def in_thread(work: Callable[[], object]) -> None:
    """Runs `work` on a thread of the pool. Raises `RuntimeError` if there is none and none can be started."""
    _pool.run(work)


def running_loop() -> asyncio.AbstractEventLoop | None:
    """This thread's event loop, found without importing asyncio."""
    return sys.modules["asyncio"]._get_running_loop() if "asyncio" in sys.modules else None


_tasks: set[asyncio.Future[Any]] = set()


def keep_alive(task: asyncio.Future[Any]) -> asyncio.Future[Any]:
    """Holds a task until it is done, since a loop keeps only weak references to its tasks."""
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


class BackgroundLoop:
    """A loop on a thread of its own, which runs the async functions of a kit's blocking calls.

    It lasts from call to call, since a new loop for each would break clients that are bound to theirs.
    """

    def __init__(self) -> None:
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}
        """The loop of each process. A forked child has its parent's loop, but not the thread that ran it."""

    def stop_with(self, owner: object) -> None:
        """Stops the loop when `owner` is collected."""
        # Stopping at exit too would cancel the calls of daemon threads, which would then print tracebacks.
        weakref.finalize(owner, self.stop).atexit = False

    def get(self) -> asyncio.AbstractEventLoop:
        import asyncio

        if os.getpid() not in self._loops:
            # A loop keeps the context that it was made in. The present one refers to the kit, so an empty one is used.
            loop = contextvars.Context().run(asyncio.new_event_loop)
            # The loop is stored only once it runs, so that a later call tries again if no thread can be started.
            try:
                threading.Thread(target=_run_loop, args=(loop,), name="toolhaft-loop", daemon=True).start()
            except RuntimeError:
                loop.close()
                raise
            if self._loops.setdefault(os.getpid(), loop) is not loop:
                # Another thread has made one meanwhile.
                loop.call_soon_threadsafe(loop.stop)
        return self._loops[os.getpid()]

    def stop(self) -> None:
        if loop := self._loops.pop(os.getpid(), None):
            loop.call_soon_threadsafe(loop.stop)


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    import asyncio

    while True:
        # asyncio lets these exceptions stop the whole loop, but the kit's other calls still need it.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
            break
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=5))
    loop.close()

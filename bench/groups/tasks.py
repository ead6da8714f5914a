"""Task throughput beside huey, both on SQLite with a flush at every commit, in a new store and in a full one."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huey  # type: ignore[import-untyped]
from measure import expect, interleaved
from paths import python_package
from table import Row, rate_row
from toolhaft import Toolkit

TASKS, WORKERS, FINISHED = 1000, 4, 100_000
SUMS = [number + 1 for number in range(TASKS)]


def add(left: int, right: int) -> int:
    return left + right


def ours(folder: Path, finished: int) -> Callable[[], None]:
    kit = Toolkit("bench", store=f"file:{folder / 'toolhaft.db'}")
    task = kit.task(add)

    async def fill() -> None:
        for _ in range(finished // 500):
            await asyncio.gather(*(task.defer(0, 0) for _ in range(500)))
        await kit.work(concurrency=128, until_idle=True)

    def run() -> None:
        handles = [task.defer_sync(number, 1) for number in range(TASKS)]
        kit.work_sync(concurrency=WORKERS, until_idle=True)
        expect([handle.result_sync() for handle in handles], SUMS)

    asyncio.run(fill())
    return run


def theirs(folder: Path, finished: int) -> Callable[[], None]:
    filler = huey.SqliteHuey(filename=str(folder / "huey.db"), fsync=False)
    for number in range(finished):
        filler.put_result(str(number), 0)
    queue: Any = huey.SqliteHuey(filename=str(folder / "huey.db"), fsync=True)
    task = queue.task()(add)

    def work() -> None:
        # This is the loop of huey's consumer, without its start-up and its sleeps.
        while (claimed := queue.dequeue()) is not None:
            queue.execute(claimed)

    def run() -> None:
        results = [task(number, 1) for number in range(TASKS)]
        workers = [threading.Thread(target=work) for _ in range(WORKERS)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        # Like ours, it keeps the result, which also spares it a write.
        expect([result.get(preserve=True) for result in results], SUMS)

    return run


def rows(root: Path) -> Iterator[Row]:
    for finished in 0, FINISHED:
        folder = root / str(finished)
        folder.mkdir()
        our_time, their_time = interleaved(ours(folder, finished), theirs(folder, finished), rounds=5)
        work = f"Tasks deferred, run and read, {finished:,} finished before"
        yield rate_row(work, our_time / TASKS, their_time / TASKS, python_package("huey"), target=1)

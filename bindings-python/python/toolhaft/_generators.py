"""Runs a generator to its end as part of its call. The result is the list of what it yields, and then returns."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncGenerator, Generator
from itertools import chain, islice
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from ._handle import RunningCall

# The built-in iterators count too, since they run the host's code lazily just as a generator does.
GENERATORS = frozenset({GeneratorType, AsyncGeneratorType, map, filter, zip, enumerate, chain, islice})


def collect(generator: Any, context: RunningCall) -> Any:
    """Returns the list of the generator's items, or for an async generator a coroutine that does."""
    if isinstance(generator, AsyncGeneratorType):
        return _collect_async(generator, context)
    if not isinstance(generator, GeneratorType):
        return _collect((item for item in generator), context)
    # `types.coroutine` makes generators that are meant to be awaited.
    return generator if inspect.isawaitable(generator) else _collect(generator, context)


def _with_returned(generator: Generator[Any, None, Any]) -> Generator[Any]:
    returned = yield from generator
    if returned is not None:
        yield returned


def _collect(generator: Generator[Any, None, Any], context: RunningCall) -> list[Any]:
    items = []
    with contextlib.closing(_with_returned(generator)) as everything:
        for item in everything:
            items.append(item)
            # The core ends such a call as cancelled or timed out, so a partial list is never taken for the whole.
            if context._is_cancelled():
                break
    return items


async def _collect_async(generator: AsyncGenerator[Any], context: RunningCall) -> list[Any]:
    items = []
    async with contextlib.aclosing(generator):
        async for item in generator:
            items.append(item)
            if context._is_cancelled():
                break
    return items

"""Runs a generator to its end as part of its call. The result is the list of what it yields, and then returns."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncGenerator, Generator
from itertools import chain, islice
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from ._context import ToolContext

# The built-in iterators among these put off the host's code just as a generator does.
GENERATORS = frozenset({GeneratorType, AsyncGeneratorType, map, filter, zip, enumerate, chain, islice})


def collect(generator: Any, context: ToolContext) -> Any:
    """For an async generator, it gives a coroutine."""
    if isinstance(generator, AsyncGeneratorType):
        return _collect_async(generator, context)
    if not isinstance(generator, GeneratorType):
        return _collect((item for item in generator), context)
    # `types.coroutine` makes generators that are meant to be awaited.
    return generator if inspect.isawaitable(generator) else _collect(generator, context)


def _with_returned(generator: Generator[Any, None, Any]) -> Generator[Any]:
    if (returned := (yield from generator)) is not None:
        yield returned


def _collect(generator: Generator[Any, None, Any], context: ToolContext) -> list[Any]:
    items = []
    with contextlib.closing(_with_returned(generator)) as everything:
        for item in everything:
            items.append(item)
            # The core then ends the call as cancelled or timed out, so a part is never taken for the whole.
            if context.cancelled:
                break
    return items


async def _collect_async(generator: AsyncGenerator[Any], context: ToolContext) -> list[Any]:
    items = []
    async with contextlib.aclosing(generator):
        async for item in generator:
            items.append(item)
            if context.cancelled:
                break
    return items

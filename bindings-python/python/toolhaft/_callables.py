"""Helpers for the host's functions, which may be wrapped, and may be plain or async."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


class FunctionWrapper:
    """The base of our own callable objects that only forward to a function."""

    _function: Callable[..., Any]


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that holds the hints and the docstring of a partial, a task or a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    if isinstance(function, FunctionWrapper):
        return underlying(function._function)
    return function if inspect.isroutine(function) else type(function).__call__


def map_result(result: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts what a function returned. If that is an awaitable, this returns one too."""

    async def convert_later() -> Any:
        return convert(await result)

    return convert_later() if inspect.isawaitable(result) else convert(result)

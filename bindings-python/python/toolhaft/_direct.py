"""The short way through a call whose function answers at once, on the caller's thread.

The core checks the arguments and the result as it does for any call. Whatever else happens, such as an exception or
an awaitable, is handed to a `Driver`.
"""

from __future__ import annotations

from inspect import isawaitable
from types import CoroutineType
from typing import TYPE_CHECKING

from ._context import ToolContext, current
from ._drive import Driver
from ._generators import GENERATORS, collect
from ._outcome import Outcome, read_outcome

if TYPE_CHECKING:
    from ._calling import Arguments, BoundToolkit
    from ._functions import Function

_DATA = frozenset({int, float, str, bool, dict, list, tuple, type(None)})


def begin(kit: BoundToolkit, function: Function, arguments: Arguments) -> Outcome | Driver:
    """The outcome, or the driver that will give it. `function` is plain, or never waits."""
    begun = None if kit._listeners else kit._native.begin(function.name, arguments, kit._callers)
    if begun is None:
        return kit._call(function.name, arguments, None)
    if isinstance(begun, dict):
        return read_outcome(begun)
    invocation, request = begun
    context = ToolContext(kit, request)
    pending = answer = None
    try:
        current.set(context)
        result = function.run(context)
        # A decorator that passes for the function, or a reloader, may have put other code in its place.
        if type(result) is CoroutineType and result.cr_code is function.waitless_code:
            try:
                result.send(None)
            except StopIteration as returned:
                result = returned.value
            if type(result) in GENERATORS:
                result = collect(result, context)
        if type(result) not in _DATA:
            pending = result if isawaitable(result) else None
        if pending is None:
            context._returned = True
            answer = function.present and function.present(result)
    except BaseException as error:
        return Driver(invocation.hand_over(), kit).raised(function, context, error)
    else:
        if pending is not None:
            driver = Driver(invocation.hand_over(), kit)
            return (driver.on_this_loop() if function.is_async else driver).awaiting(function, context, pending)
        if isinstance(result, Outcome):
            return Driver(invocation.hand_over(), kit).returned(function, context, result)
        # Still as the caller, since making JSON of a result can run the host's code.
        ended = invocation.answer(answer) if answer else invocation.succeed(result)
    finally:
        # A token could be lost to Ctrl-C. Only a call that has no parent comes this way.
        current.set(None)
    return Outcome(*ended) if isinstance(ended, tuple) else read_outcome(ended)

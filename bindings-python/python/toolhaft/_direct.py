"""Makes a blocking call to a tool. A plain function is called directly where the core says that no stage can wait.

The core checks the arguments and the result of a direct call as it does for any other. If the function raises, or
returns an awaitable or an outcome, a `Driver` takes the call over.
"""

from __future__ import annotations

from inspect import isawaitable

from ._context import ToolContext
from ._drive import Driver, start_call
from ._handle import Handle, current
from ._outcome import Outcome, Suspended, read_outcome
from ._wire import Arguments

_JSON_TYPES = frozenset({int, float, str, bool, dict, list, tuple, type(None)})


def call_tool(handle: Handle, tool: str, arguments: Arguments) -> Outcome:
    """Calls a tool, and waits for its outcome. This is the package's hot path, so it calls few other functions."""
    parent = current.get()
    function = handle.functions.tools.get(tool)
    if parent is not None or function is None or function.is_async or handle.listeners:
        return start_call(handle, tool, arguments, parent).finish()
    begun = handle.native.begin(function.name, arguments, handle.callers)
    if begun is None:
        return start_call(handle, tool, arguments, None).finish()
    if isinstance(begun, dict):
        return read_outcome(begun)

    invocation, request = begun
    context = ToolContext(handle, request)
    answer = None
    # This `try` is `run_as` written in place, to save two Python calls.
    try:
        current.set(context)
        result = function.run(context)
        is_final = type(result) in _JSON_TYPES or not (isawaitable(result) or isinstance(result, Outcome))
        if is_final:
            context._returned = True
            if function.present:
                answer = function.present(result)
    except (Suspended, Exception) as error:
        driver = Driver(invocation.hand_over(), handle)
        driver.runner.fail(function, context, error)
    except BaseException:
        # KeyboardInterrupt and SystemExit are the caller's to handle.
        invocation.hand_over().abandon()
        raise
    else:
        if is_final:
            # The call is still the current one here, since making JSON of a result can run the host's code.
            ended = invocation.answer(answer) if answer else invocation.succeed(result)
            return Outcome(*ended) if isinstance(ended, tuple) else read_outcome(ended)
        driver = Driver(invocation.hand_over(), handle)
        try:
            driver.runner.take_result(function, context, result)
        except (Suspended, Exception) as error:
            driver.runner.fail(function, context, error)
    finally:
        current.set(None)
    return driver.finish()

"""Converts what a tool's function returned to the answer that the core takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._blocks import Block
from ._foreign import convert_foreign_blocks
from ._outcome import Outcome, ToolError, value_of
from ._values import plain
from ._wire import Answer

Presenter = Callable[[Any], Answer]


def presenter(
    schema: dict[str, Any] | None, serialise: Callable[[Any], Any] | None, errors_as_text: bool
) -> Presenter | None:
    """Returns the function that converts a tool's results, or None if the core can take them as they are.

    `schema` is that of the return hint. With `errors_as_text`, a string that starts with "Error: " is a failure.
    """
    may_hold_blocks = not schema or schema.get("type", "array") == "array"
    if not (may_hold_blocks or serialise or errors_as_text):
        return None

    def present(result: Any) -> Answer:
        if errors_as_text and isinstance(result, str) and result.startswith("Error: "):
            raise ToolError(result.removeprefix("Error: "))
        result = convert_foreign_blocks(result)
        if isinstance(result, Block):
            return {"output": {"value": None, "content": [result.to_dict()]}}
        if isinstance(result, list | tuple) and any(isinstance(item, Block) for item in result):
            return {"output": _output_with_blocks(result)}
        return {"value": serialise(result) if serialise else result}

    return present


def answer_from_outcome(outcome: Outcome) -> Answer:
    """The answer of a tool that returned a nested call's outcome."""
    if outcome.status == "error" and outcome.error:
        return {"failed_outcome": outcome.to_dict()}
    return {"output": {"value": value_of(outcome), "text": outcome.text, "content": outcome.content}}


def _output_with_blocks(items: list[Any] | tuple[Any, ...]) -> dict[str, Any]:
    """The blocks become the content. The other items become the value, and the lines of the text."""
    import json

    others = [item for item in items if not isinstance(item, Block)]
    output: dict[str, Any] = {"value": others, "content": [item.to_dict() for item in items if isinstance(item, Block)]}
    try:
        lines = [
            item if isinstance(item, str) else json.dumps(item, default=plain, ensure_ascii=False) for item in others
        ]
    except (TypeError, ValueError):
        # No text is needed, since the native module will refuse the value and say why.
        return output
    if lines:
        output["text"] = "\n".join(lines)
    return output

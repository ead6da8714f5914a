"""From what a tool's function returned to the answer that the core takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._blocks import Block
from ._foreign import with_blocks
from ._outcome import Outcome, ToolError, value_of
from ._values import plain

Presenter = Callable[[Any], dict[str, Any]]


def presenter(
    schema: dict[str, Any] | None, serialise: Callable[[Any], Any] | None, errors_as_text: bool
) -> Presenter | None:
    """None if the schema of the return hint shows that a result is plain JSON, which the core takes as it is."""
    if schema and schema.get("type", "array") != "array" and not serialise and not errors_as_text:
        return None

    def present(result: Any) -> dict[str, Any]:
        if errors_as_text and isinstance(result, str) and result.startswith("Error: "):
            raise ToolError(result.removeprefix("Error: "))
        result = with_blocks(result)
        if isinstance(result, Block):
            return {"output": {"value": None, "content": [result.to_dict()]}}
        if isinstance(result, list | tuple) and any(isinstance(item, Block) for item in result):
            return {"output": _mixed(result)}
        return {"value": serialise(result) if serialise else result}

    return present


def passed_on(outcome: Outcome) -> dict[str, Any]:
    """The answer of a tool that returned a nested call's outcome."""
    if outcome.status == "error" and outcome.error:
        return {"failed_outcome": outcome.to_dict()}
    return {"output": {"value": value_of(outcome), "text": outcome.text, "content": outcome.content}}


def _mixed(items: list[Any] | tuple[Any, ...]) -> dict[str, Any]:
    import json

    rest = [item for item in items if not isinstance(item, Block)]
    output: dict[str, Any] = {"value": rest, "content": [item.to_dict() for item in items if isinstance(item, Block)]}
    try:
        lines = [
            item if isinstance(item, str) else json.dumps(item, default=plain, ensure_ascii=False) for item in rest
        ]
    except (TypeError, ValueError):
        # The value is refused too, with the reason.
        return output
    return output | {"text": "\n".join(lines)} if lines else output

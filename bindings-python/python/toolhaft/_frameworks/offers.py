"""A kit's tool as a framework offers it to a model, and the way back to the kit."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._context import current
from .._outcome import Outcome, ToolError

if TYPE_CHECKING:
    from .._calling import Arguments, BoundToolkit


@dataclass(slots=True)
class Offer:
    """Its name and schema are those that every provider takes."""

    kit: BoundToolkit
    name: str
    description: str
    schema: dict[str, Any]
    annotations: dict[str, bool]
    tool: str
    """The kit's name for it."""
    fields: dict[str, str]
    """The own name of each field that is offered under an alias."""

    @property
    def read_only(self) -> bool:
        return bool(self.annotations.get("readOnlyHint"))

    def call(self, arguments: Arguments) -> Outcome:
        return self.kit.call(self.tool, self._restored(arguments))

    async def acall(self, arguments: Arguments) -> Outcome:
        return await self.kit.acall(self.tool, self._restored(arguments))

    def refusal(self, reason: object, is_last_call: bool) -> Outcome | None:
        """The answer to a call that must not run, since the model's reply ended for this `reason`."""
        if not isinstance(reason, str):
            return None
        verdict = self.kit._start("check_ending", None, reason=reason, is_last_call=is_last_call).finish()
        return None if verdict.ok else verdict

    def _restored(self, arguments: Any) -> Any:
        if not self.fields:
            return arguments
        try:
            given = json.loads(arguments) if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            # The kit says what is wrong with the text.
            return arguments
        if not isinstance(given, dict):
            return arguments
        return {self.fields.get(name, name): value for name, value in given.items()}


def offers(kit: BoundToolkit) -> list[Offer]:
    return [
        Offer(
            kit,
            listed["name"],
            listed["description"],
            listed["inputSchema"],
            listed.get("annotations", {}),
            listed["tool"],
            listed["fields"],
        )
        for listed in kit._now("offer", current.get())
    ]


def raised(outcome: Outcome) -> BaseException | None:
    """What a host's function raised, also where that was in a tool that it ran in turn."""
    cause = outcome.error.cause if outcome.error else None
    if isinstance(cause, ToolError) and cause.outcome:
        return raised(cause.outcome)
    return cause

"""A kit's tool as a framework offers it to a model, and the way back to the kit."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from .._drive import start
from .._handle import PublicKit, current
from .._outcome import Outcome, ToolError
from .._wire import Arguments


@dataclass(slots=True)
class OfferedTool:
    """A tool under a name and a schema that every provider takes."""

    kit: PublicKit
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
        return self.kit.call(self.tool, self._with_own_names(arguments))

    async def acall(self, arguments: Arguments) -> Outcome:
        return await self.kit.acall(self.tool, self._with_own_names(arguments))

    def refusal(self, reason: object, is_last_call: bool) -> Outcome | None:
        """The failure of a call that must not run because the model's reply ended for this `reason`, or else None."""
        if not isinstance(reason, str):
            return None
        verdict = start(self.kit._handle, "check_ending", reason=reason, is_last_call=is_last_call).finish()
        return None if verdict.ok else verdict

    def _with_own_names(self, arguments: Any) -> Any:
        if not self.fields:
            return arguments
        try:
            given = json.loads(arguments) if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            # The text is passed on, so that the kit can say what is wrong with it.
            return arguments
        if not isinstance(given, dict):
            return arguments
        return {self.fields.get(name, name): value for name, value in given.items()}


def offered_tools(kit: PublicKit) -> list[OfferedTool]:
    return [
        OfferedTool(
            kit,
            listed["name"],
            listed["description"],
            listed["inputSchema"],
            listed.get("annotations", {}),
            listed["tool"],
            listed["fields"],
        )
        for listed in kit._handle.query("offer", current.get())
    ]


def root_cause(outcome: Outcome) -> BaseException | None:
    """What a host's function raised, even if that happened in a nested call."""
    cause = outcome.error.cause if outcome.error else None
    if isinstance(cause, ToolError) and cause.outcome:
        return root_cause(cause.outcome)
    return cause

"""A kit's tool as a framework offers it to a model, and the way back to the kit."""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._checks import check_flag, check_functions
from .._drive import Driver, start
from .._handle import HasHandle, PublicKit, current
from .._native import SetupError
from .._outcome import Outcome, ToolError
from .._wire import Arguments

Identity = Mapping[str, Any] | HasHandle | None
CallerFunction = Callable[[Any], Identity | Awaitable[Identity]]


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
    may_ask: bool
    """Whether any call to it could need approval."""
    is_native: bool
    """Whether it is one of OpenAI's own tools."""
    approvals: bool
    """Whether a call that needs approval pauses the framework."""
    caller: CallerFunction | None

    @property
    def read_only(self) -> bool:
        return bool(self.annotations.get("readOnlyHint"))

    @property
    def may_overlap(self) -> bool:
        """A tool with no hints runs at once, as the framework would run it, unless a pause needs the order kept."""
        says_it_writes = self.annotations.get("readOnlyHint") is False or self.annotations.get("destructiveHint")
        return self.read_only or not (says_it_writes or self.approvals)

    def in_run(self, context: object) -> OfferedTool:
        """This tool for the caller of the run that the framework's `context` belongs to."""
        if self.caller is None:
            return self
        identity = self.caller(context)
        if inspect.isawaitable(identity):
            getattr(identity, "close", lambda: None)()
            raise SetupError("`caller` is async, and the framework is not. Run the agent with its async method.")
        return replace(self, kit=_narrowed(self.kit, identity))

    async def ain_run(self, context: object) -> OfferedTool:
        """Like `in_run`."""
        if self.caller is None:
            return self
        identity = self.caller(context)
        if inspect.isawaitable(identity):
            identity = await identity
        return replace(self, kit=_narrowed(self.kit, identity))

    async def is_offered_in(self, context: object) -> bool:
        """Whether the caller of that run may use the tool."""
        kit = (await self.ain_run(context)).kit
        return bool(kit._handle.query("offer", current.get(), tool=self.tool))

    def call(self, arguments: Arguments) -> Outcome:
        return self.kit.call(self.tool, self._with_own_names(arguments))

    async def acall(self, arguments: Arguments) -> Outcome:
        return await self.kit.acall(self.tool, self._with_own_names(arguments))

    def propose(self, call_id: str, arguments: Arguments, **fields: Any) -> Driver:
        """Starts to ask whether the framework must pause for a call. The value is the request, or None."""
        return self._start("propose", call_id, arguments, fields)

    def perform(self, call_id: str, arguments: Arguments, **fields: Any) -> Driver:
        """Starts a call for which the framework has paused, or need not."""
        return self._start("perform", call_id, arguments, fields)

    def approval(self, edited: Arguments = None) -> dict[str, Any]:
        """The `decision` of `perform` that lets the call run, with the `edited` arguments if there are any."""
        return {"decision": "allow", "arguments": self._with_own_names(edited)}

    def _start(self, op: str, call_id: str, arguments: Arguments, fields: dict[str, Any]) -> Driver:
        arguments = self._with_own_names(arguments)
        if isinstance(arguments, dict) and not self.is_native:
            # As text, a value that JSON lacks, such as NaN, fails the call and not the run.
            arguments = json.dumps(arguments, default=str)
        call = {"tool": self.tool, "arguments": arguments, "id": call_id, "native": self.is_native}
        return start(self.kit._handle, op, current.get(), **call, **fields)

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


def offered_tools(
    kit: PublicKit, approvals: bool, caller: CallerFunction | None, *, native: bool = False
) -> list[OfferedTool]:
    """The kit's tools. A framework that has OpenAI's own tools asks for those with `native`."""
    check_functions(caller=caller)
    approvals = check_flag("approvals", approvals)
    return [
        OfferedTool(
            kit,
            listed["name"],
            listed["description"],
            listed["inputSchema"],
            listed.get("annotations", {}),
            listed["tool"],
            listed["fields"],
            listed["may_ask"],
            listed.get("native", False),
            approvals,
            caller,
        )
        for listed in kit._handle.query("offer", current.get(), native=native)
    ]


def _narrowed(kit: PublicKit, identity: object) -> PublicKit:
    """The view of `kit` that the host's `caller` has named. It can only narrow `kit`, whatever it was made from."""
    if isinstance(identity, Mapping):
        return kit.bind(**identity)
    if not isinstance(identity, HasHandle) or identity._handle.native is not kit._handle.native:
        raise SetupError(
            f"`caller` must give a view of this kit from `bind`, or a mapping of that method's arguments, "
            f"and not {type(identity).__name__}."
        )
    theirs = identity._handle
    view = kit.bind(**(theirs.callers[0] if theirs.callers else {}))
    view._handle = view._handle.with_bindings(*theirs.bindings)
    return view


def root_cause(outcome: Outcome) -> BaseException | None:
    """What a host's function raised, even if that happened in a nested call."""
    cause = outcome.error.cause if outcome.error else None
    if isinstance(cause, ToolError) and cause.outcome:
        return root_cause(cause.outcome)
    return cause

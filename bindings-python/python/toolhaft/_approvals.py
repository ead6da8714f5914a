"""The requests for approval that wait in the store."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import Any, Literal

from ._drive import Driver, start
from ._handle import Handle, current
from ._outcome import Outcome, Pending, ToolError
from ._trust import ApprovalRequest


@dataclass(slots=True)
class Approval:
    """A stored request, and its decision once it has one. Times are in seconds since 1970."""

    id: str
    kit: str
    """As `namespace/name`. Kits that share a store see each other's requests."""
    tool: str
    arguments: dict[str, Any]
    message: str
    diff: str | None
    user_id: str | None
    session_id: str | None
    created_at: float
    expires_at: float | None
    status: Literal["pending", "approved", "denied"]
    by: str | None
    reason: str | None
    tool_call_id: str | None = None
    """The framework's id for the call, if an agent framework has paused for it."""


Request = str | Approval | ApprovalRequest | Pending | Outcome


class Approvals:
    """The kit itself sees and decides every request. A bound caller has only its own."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def list(self) -> builtins.list[Approval]:
        """The requests that can still be decided, oldest first."""
        return [Approval(**fields) for fields in start(self._handle, "approvals", current.get()).value()]

    async def alist(self) -> builtins.list[Approval]:
        """Like `list`."""
        return [Approval(**fields) for fields in await start(self._handle, "approvals", current.get()).avalue()]

    def approve(self, id: Request, by: str | None = None, reason: str | None = None) -> Approval:
        """Lets the call run once, when it is resumed. Raises `ToolError` if it is unknown, denied or expired."""
        return Approval(**self._decide(id, True, by, reason).value())

    async def aapprove(self, id: Request, by: str | None = None, reason: str | None = None) -> Approval:
        """Like `approve`."""
        return Approval(**await self._decide(id, True, by, reason).avalue())

    def deny(self, id: Request, by: str | None = None, reason: str | None = None) -> Approval:
        """The model reads `reason`. Raises `ToolError` if the request is unknown, approved or expired."""
        return Approval(**self._decide(id, False, by, reason).value())

    async def adeny(self, id: Request, by: str | None = None, reason: str | None = None) -> Approval:
        """Like `deny`."""
        return Approval(**await self._decide(id, False, by, reason).avalue())

    def _decide(self, request: Request, approve: bool, by: str | None, reason: str | None) -> Driver:
        if isinstance(request, Outcome):
            if request.pending is None:
                raise ToolError(f"this call waits for nothing: its status is `{request.status}`.", "invalid_arguments")
            request = request.pending
        request_id = getattr(request, "id", request)
        return start(self._handle, "decide", current.get(), id=request_id, approve=approve, by=by, reason=reason)

"""What approvers, hooks and named sandboxes are given, and give back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(slots=True)
class ApprovalRequest:
    """A call that waits for approval."""

    id: str
    tool: str
    arguments: dict[str, Any]
    message: str
    """What to ask: the command, or what happens to which files."""
    diff: str | None
    user_id: str | None
    session_id: str | None
    expires_in: float | None
    """How many seconds the request can still be answered."""


@dataclass(slots=True)
class Decision:
    """An approver's answer. `True` and `False` work too."""

    decision: Literal["allow", "deny", "defer"]
    """`defer` stores the request, for `kit.approvals` to decide."""
    reason: str | None = None
    """The reason for a denial, which the model reads."""
    arguments: dict[str, Any] | None = None
    """Arguments to run with instead. They are validated and checked again."""
    remember: Literal["session"] | None = None
    by: str | None = None
    """Who has decided, for the audit record."""


@dataclass(slots=True)
class ToolCall:
    """The call that a hook is about."""

    tool: str
    arguments: dict[str, Any]


@dataclass(slots=True)
class SandboxResult:
    """How code ended in a named sandbox."""

    status: Literal["succeeded", "failed", "timed_out", "output_limit_exceeded", "cancelled"]
    exit_code: int | None
    stdout: str
    stderr: str
    sandbox: Literal["bubblewrap", "landlock"]

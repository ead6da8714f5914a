"""How a call ends, and what it reports on the way."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ._wire import OutcomeJson


class ToolError(Exception):
    """A failure whose message the model reads. Raise it in a tool; `Toolkit.run` raises it for any failure."""

    def __init__(self, message: str, code: str = "failed") -> None:
        """`code` may be one of your own. A subclass may also give it as a class attribute."""
        super().__init__(message)
        # A subclass may make either attribute a read-only property, which then wins.
        with contextlib.suppress(AttributeError):
            self.message = message
        if code != "failed" or not hasattr(self, "code"):
            with contextlib.suppress(AttributeError):
                self.code = code
        self.outcome: Outcome | None = None
        """The whole outcome, where `Toolkit.run` raised this."""


class Suspended(BaseException):
    """Unwinds a durable tool whose call is suspended. It is not an `Exception`, so that the tool's handlers miss it."""


def is_suspension(error: BaseException) -> bool:
    """Whether the error is `Suspended`, or the exception group in which a task group has wrapped one."""
    if isinstance(error, Suspended):
        return True
    if isinstance(error, Exception):
        return False
    return any(map(is_suspension, getattr(error, "exceptions", None) or ()))


@dataclass(frozen=True, slots=True)
class Pending:
    """What a pending call waits for."""

    id: str
    """What to resume, and for an approval what to approve."""
    kind: Literal["approval", "task", "call"]
    """`call` is an earlier call of the same turn."""
    message: str


@dataclass(slots=True)
class Failure:
    """Why a call failed."""

    code: str
    message: str
    cause: BaseException | None = field(default=None, compare=False)
    """What a Python function raised."""


@dataclass(slots=True)
class Outcome:
    """The end of a call: `text` for the model, and `value` for programs."""

    status: Literal["ok", "error", "pending"]
    text: str
    value: Any
    content: list[dict[str, Any]] = field(default_factory=list)
    error: Failure | None = None
    pending: Pending | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def to_dict(self) -> dict[str, Any]:
        """The JSON form that every language shares."""
        form = {"status": self.status, "text": self.text, "value": self.value}
        if self.content:
            form["content"] = self.content
        if self.error:
            form["error"] = {"code": self.error.code, "message": self.error.message}
        if self.pending:
            form["pending"] = {"id": self.pending.id, "kind": self.pending.kind, "message": self.pending.message}
        return form


def read_outcome(form: OutcomeJson, cause: BaseException | None = None) -> Outcome:
    """Makes an `Outcome` from its JSON form. `cause` is what a Python function raised, if the call failed."""
    error = form.get("error")
    failure = None if error is None else Failure(error["code"], error["message"], cause)
    pending = Pending(**form["pending"]) if form.get("pending") else None
    return Outcome(form["status"], form["text"], form["value"], form.get("content", []), failure, pending)


def value_of(outcome: Outcome) -> Any:
    """The value of a success. Raises `ToolError` for any other outcome, or `Suspended` inside a durable tool."""
    if outcome.status == "ok":
        return outcome.value
    if pending := outcome.pending:
        awaited = f"approval ({pending.message})" if pending.kind == "approval" else pending.message
        error = ToolError(
            f"the call is pending: it waits for {awaited}. Resume `{pending.id}` for its value.", "pending"
        )
    elif outcome.status == "pending":
        # There is nothing to resume, because it is the durable tool around this operation that has been suspended.
        raise Suspended
    else:
        failure = outcome.error or Failure("failed", outcome.text)
        error = ToolError(failure.message, failure.code)
    error.outcome = outcome
    cause = outcome.error.cause if outcome.error else None
    raise error from cause


@dataclass(slots=True)
class Event:
    """A report from a running call. `type` says which of the other fields are set."""

    # `Any` lets a program compare it with `job_ended`, and one that never gets that still covers every case without it.
    type: Literal["progress", "output", "changed"] | Any
    """With the setting `announce_jobs`, it may be `job_ended` too."""
    call_id: str
    progress: float | None = None
    total: float | None = None
    message: str | None = None
    job_id: str | None = None
    stream: Literal["stdout", "stderr"] | None = None
    text: str = ""
    omitted_bytes: int = 0
    """Output before `text` that was dropped because the listener fell behind."""
    paths: list[str] = field(default_factory=list)
    status: str | None = None
    """How a background job ended, as in the result of `ps`."""
    exit_code: int | None = None


Listener = Callable[[Event], object]

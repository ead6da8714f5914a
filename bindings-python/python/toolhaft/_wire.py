"""The shapes of the data that crosses between this package and the native module."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    import asyncio

# A tool's arguments: a mapping, or the JSON text that a model wrote.
Arguments = Mapping[str, Any] | str | None

# An outcome in the JSON form that every language shares.
OutcomeJson = dict[str, Any]


class Caller(TypedDict, total=False):
    """On whose behalf a call is made."""

    user_id: str | None
    session_id: str | None
    principal: object
    roots: object
    read_only: bool


class HostRequest(TypedDict, total=False):
    """What a call has for its host next: a function to run, an event, or its outcome. `op` says which."""

    op: str

    # Every request to run a function has these. An event has no `id`.
    id: int
    call_id: str
    caller: Caller
    kit: int
    """The kit that holds the function, if it is not the one that was called."""
    direct: bool
    """Whether the request belongs to the call that the host made, and not to one that runs inside it."""
    span: int
    """The `span_id` of the call's span, if this process has started it."""
    trace: dict[str, str]
    """That span's W3C headers, or those of one in another process."""

    # These are for a tool, a hook or the approver.
    tool: str
    arguments: dict[str, Any]
    stage: str
    index: int
    approval_id: str
    message: str
    diff: str | None
    expires_in: float | None

    loop: "asyncio.AbstractEventLoop | None"
    """The caller's loop. The driver adds it for an around-hook, whose `next` runs the tool there."""

    record: dict[str, Any]
    """An audit record."""
    span_id: int
    attributes: dict[str, Any]
    name: str
    """The credential to resolve, or the span to start."""
    headers: dict[str, str]
    """The headers of the HTTP request whose caller is to be identified."""
    outcome: OutcomeJson
    """Set for `done`, and for an after-hook."""
    more: str
    """Set for `done` if work goes on in the background: `events`, or `requests`."""


class Answer(TypedDict, total=False):
    """The answer to a request to run a function. It has exactly one of these keys."""

    value: object
    output: dict[str, Any]
    error: dict[str, str]
    exception: dict[str, str]
    failed_outcome: OutcomeJson

"""Serves a kit with the core's MCP server."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _stdio
from ._callables import map_result
from ._checks import check_flag, check_functions
from ._drive import Driver, start
from ._functions import Function
from ._handle import Handle, HasHandle, RunningCall
from ._outcome import ToolError
from ._reporting import is_served

if TYPE_CHECKING:
    from typing_extensions import Self

Transport = Literal["stdio", "http", "streamable-http"]


class _Headers(Mapping[str, str]):
    def __init__(self, by_lower_case_name: dict[str, str]) -> None:
        self._values = by_lower_case_name

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        # The values are left out, since they may be secrets.
        return f"<headers {', '.join(self)}>"


@dataclass(slots=True)
class HttpRequest:
    """What `serve(caller=)` is asked about."""

    headers: Mapping[str, str]
    """Names match in any case."""


class Server:
    """A running HTTP server. It ends with `close`, or when its kit is closed."""

    def __init__(self, handle: Handle, url: str) -> None:
        self.url = url
        """Where clients reach it, such as `http://127.0.0.1:8765/mcp`."""
        self.port = int(url.rpartition(":")[2].partition("/")[0])
        self._handle: Handle | None = handle
        """This is None once closed, so that a second `close` cannot stop a later server with the same URL."""

    def close(self) -> None:
        """Cancels its calls, and returns once its port is free. The kit stays open."""
        if handle := self._handle:
            start(handle, "stop", url=self.url).value()
        self._handle = None

    async def aclose(self) -> None:
        """Like `close`."""
        if handle := self._handle:
            await start(handle, "stop", url=self.url).avalue()
        self._handle = None

    def drain(self) -> None:
        """Like `close`, but first refuses new calls, and gives the running ones `limits.drain_timeout` to finish."""
        if handle := self._handle:
            start(handle, "stop", url=self.url, drain=True).value()
        self._handle = None

    async def adrain(self) -> None:
        """Like `drain`."""
        if handle := self._handle:
            await start(handle, "stop", url=self.url, drain=True).avalue()
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<Server {self.url}>"


@contextlib.contextmanager
def serving(
    handle: Handle,
    transport: Transport | None,
    wait: bool,
    *,
    host: str | None = None,
    port: int | None = None,
    caller: Callable[[HttpRequest], object] | None = None,
) -> Iterator[Driver]:
    """Starts a server, and gives the driver to finish inside the `with` block."""
    check_functions(caller=caller)
    endpoint = {"transport": transport, "host": host, "port": port}
    # The settings can choose the transport too. The entry that a client would need shows the final choice.
    [entry] = handle.query("mcp_json", command=[sys.executable], **endpoint)["mcpServers"].values()
    is_http = "url" in entry
    with contextlib.ExitStack() as streams:
        if not is_http:
            streams.enter_context(_stdio.left_to_the_core())
            # What a tool prints must not wait in Python's buffer until descriptor 1 is the client's again.
            streams.enter_context(contextlib.redirect_stdout(sys.stderr))
        driver = start(handle, "serve", wait=check_flag("wait", wait), identify=caller is not None, **endpoint)
        identifier = None if caller is None else _as_identifier(caller, handle)
        was_served = is_served.get()
        try:
            is_served.set(True)
            yield driver.serving(identifier)
        finally:
            is_served.set(was_served)


def _as_identifier(caller: Callable[[HttpRequest], object], served: Handle) -> Function:
    def run(context: RunningCall) -> Any:
        answer = caller(HttpRequest(_Headers(context._request["headers"])))
        return map_result(answer, lambda given: _identity_in(given, served))

    return Function("caller", caller, run)


def _identity_in(answer: object, served: Handle) -> object:
    """Takes the caller out of a view from `bind`. Any other answer is for the core to read."""
    if not isinstance(answer, HasHandle):
        return answer
    view = answer._handle
    if view.native is not served.native:
        raise ToolError("the host's `caller` gave a view of another kit than the one that is served.")
    # Only the identity travels with a request. To drop the rest could give the caller the kit's own credentials.
    if any(any(binding) and binding not in served.bindings for binding in view.bindings):
        raise ToolError(
            "the host's `caller` gave a view with its own `resources`, `credentials` or `on_event`. "
            "Give those to the kit, and tell callers apart by `ctx.user_id`."
        )
    return view.callers[0] if view.callers else {}

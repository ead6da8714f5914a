"""A kit as an MCP server."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast, overload

from ._checks import check_flag, check_functions
from ._context import ToolContext
from ._functions import Function, then
from ._native import SetupError
from ._outcome import ToolError, value_of
from ._reporting import is_served

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._calling import BoundToolkit
    from ._drive import Driver

Transport = Literal["stdio", "http", "streamable-http"]


class _Headers(Mapping[str, str]):
    def __init__(self, in_lower_case: dict[str, str]) -> None:
        self._values = in_lower_case

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        # The values may be secrets.
        return f"<headers {', '.join(self)}>"


@dataclass(slots=True)
class HttpRequest:
    """What `serve(caller=)` is asked about."""

    headers: Mapping[str, str]
    """Names match in any case."""


Identifier = Callable[[HttpRequest], "Mapping[str, Any] | BoundToolkit | Awaitable[object] | None"]


class ServeOptions(TypedDict, total=False):
    host: str | None
    """A loopback address."""
    port: int | None
    """0 picks a free one."""
    caller: Identifier | None
    """Says who sent an HTTP request: `kit.bind(...)`, a mapping of its ids and `principal`, or None to refuse."""


class Server:
    """A running HTTP server. It ends with `close`, or when its kit is closed."""

    def __init__(self, kit: BoundToolkit, url: str) -> None:
        self.url = url
        """Where clients reach it, such as `http://127.0.0.1:8765/mcp`."""
        self.port = int(url.rpartition(":")[2].partition("/")[0])
        self._kit: BoundToolkit | None = kit
        """None once closed, since another server may have this URL by then."""

    def close(self) -> None:
        """Cancels its calls, and returns once its port is free. The kit stays open."""
        if kit := self._kit:
            kit._now("stop", None, url=self.url)
        self._kit = None

    async def aclose(self) -> None:
        """Like `close`."""
        if kit := self._kit:
            value_of(await kit._start("stop", None, url=self.url).afinish())
        self._kit = None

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


class Serving:
    @overload
    def serve(
        self, transport: Transport | None = None, *, wait: Literal[False], **options: Unpack[ServeOptions]
    ) -> Server: ...
    @overload
    def serve(
        self, transport: Transport | None = None, *, wait: bool = True, **options: Unpack[ServeOptions]
    ) -> Server | None: ...
    def serve(self, transport: Transport | None = None, *, wait: bool = True, **options: Any) -> Server | None:
        """Serves MCP until the client goes away (stdio) or the kit is closed (HTTP).

        On stdio, `print` goes to stderr meanwhile. With `wait=False`, it returns the running HTTP server.
        """
        kit = cast("BoundToolkit", self)
        with _started(kit, transport, wait, **options) as driver:
            served = value_of(driver.finish())
        return None if wait else Server(kit, served["url"])

    @overload
    async def aserve(
        self, transport: Transport | None = None, *, wait: Literal[False], **options: Unpack[ServeOptions]
    ) -> Server: ...
    @overload
    async def aserve(
        self, transport: Transport | None = None, *, wait: bool = True, **options: Unpack[ServeOptions]
    ) -> Server | None: ...
    async def aserve(self, transport: Transport | None = None, *, wait: bool = True, **options: Any) -> Server | None:
        """Like `serve`. Async tools run on the caller's loop."""
        kit = cast("BoundToolkit", self)
        with _started(kit, transport, wait, **options) as driver:
            served = value_of(await driver.afinish())
        return None if wait else Server(kit, served["url"])

    def to_mcp_json(
        self,
        transport: Transport = "http",
        host: str | None = None,
        port: int | None = None,
        *,
        command: Sequence[str] | None = None,
    ) -> str:
        """The JSON text to paste into an MCP client's settings.

        For stdio, the client runs `command`. The default serves the module's variable that holds this kit. If there
        is none, it runs this program, which must then call `serve`.
        """
        import json

        from ._app import launch_for

        kit = cast("BoundToolkit", self)
        if port == 0:
            raise SetupError("a client needs a fixed `port`, and not 0. Pass that of the running server.")
        if command is not None and (transport != "stdio" or isinstance(command, str)):
            raise SetupError('`command` is a list of words, for `transport="stdio"`.')
        words, folder = launch_for(kit) if transport == "stdio" and command is None else (list(command or ()), None)
        settings = kit._now("mcp_json", None, transport=transport, host=host, port=port, command=words)
        if folder:
            next(iter(settings["mcpServers"].values()))["cwd"] = folder
        return json.dumps(settings, indent=2)


@contextlib.contextmanager
def _started(
    kit: BoundToolkit,
    transport: Transport | None,
    wait: bool,
    *,
    host: str | None = None,
    port: int | None = None,
    caller: Identifier | None = None,
) -> Iterator[Driver]:
    check_functions(caller=caller)
    endpoint = {"transport": transport, "host": host, "port": port}
    # The settings have a say in the transport too, and a client's entry shows which one it is.
    [entry] = kit._now("mcp_json", None, command=[sys.executable], **endpoint)["mcpServers"].values()
    driver = kit._start("serve", None, wait=check_flag("wait", wait), identify=caller is not None, **endpoint)
    driver.shared().is_server = True
    driver.identifier = None if caller is None else _as_identifier(caller, kit)
    # What a tool prints must not wait in Python's buffer until descriptor 1 is the client's again.
    with contextlib.nullcontext() if "url" in entry else contextlib.redirect_stdout(sys.stderr):
        was_served = is_served.get()
        try:
            is_served.set(True)
            yield driver
        finally:
            is_served.set(was_served)


def _as_identifier(caller: Identifier, served: BoundToolkit) -> Function:
    def identity(given: object) -> object:
        if not isinstance(given, Serving):
            return given
        view = cast("BoundToolkit", given)
        if view._native is not served._native:
            raise ToolError("the host's `caller` gave a view of another kit than the one that is served.")
        # Only the identity travels with a request, and to drop the rest could hand over the kit's own credentials.
        if any(any(belongings) and belongings not in served._brought for belongings in view._brought):
            raise ToolError(
                "the host's `caller` gave a view with its own `resources`, `credentials` or `on_event`. "
                "Give those to the kit, and tell callers apart by `ctx.user_id`."
            )
        return view._callers[0] if view._callers else {}

    def run(context: ToolContext) -> Any:
        return then(caller(HttpRequest(_Headers(context._request["headers"]))), identity)

    return Function("caller", caller, run)

"""The kit: its settings, its tools and its lifetime."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from . import _native, _plugins
from ._calling import BoundToolkit
from ._checks import check_functions, hooks_in, resources_in
from ._classes import BaseTool, HeldTool, join, keep_options
from ._declaring import declare, instance_of
from ._frameworks import needing
from ._functions import Approver, Function, Functions, Locator, Resolver, as_approver, as_hook
from ._listening import CLOSING_SECONDS, Listener, acatch_up, backlogs_of, catch_up
from ._mounting import Command, take_entry
from ._options import F, TaskOptions, ToolOptions, note_added
from ._outcome import ToolError, value_of
from ._tasks import P, Task, TaskDecorator, V

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._drive import Driver
    from ._frameworks.fastmcp import HostedServer

AnyTool = Callable[..., Any] | BaseTool
T = TypeVar("T", bound=AnyTool)


class Toolkit(BoundToolkit):
    """A set of tools behind one gate. The keywords are the settings, such as `toolsets` and `roots`."""

    def __init__(
        self,
        name: str | None = None,
        tools: Mapping[str, AnyTool] | Iterable[AnyTool] = (),
        *,
        on_event: Listener | None = None,
        approver: Approver | Literal["defer"] | None = None,
        hooks: Mapping[Literal["before", "after"], Iterable[Callable[..., Any]]] | None = None,
        resources: Mapping[str, Any] | None = None,
        credentials: Resolver | None = None,
        locations: Locator | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(approver, str):
            settings["approver"], approver = approver, None
        if locations is not None:
            settings["locations"] = True
        check_functions(approver=approver, credentials=credentials, on_event=on_event, locations=locations)
        resources = resources_in(resources)
        given = hooks_in(hooks)
        super().__init__(Functions(_native.Kit({"name": name, **settings})))
        self._listeners = () if on_event is None else (on_event,)
        self._resources = resources
        self._resolver = credentials
        for stage, hook in given:
            self._functions.handlers[stage, self._native.add_handler(stage)] = as_hook(hook)
        if approver is not None:
            self._functions.handlers["approve", self._native.add_handler("approver")] = as_approver(approver)
        if locations is not None:
            locate = Function("locations", locations, locations)
            self._functions.handlers["locations", self._native.add_handler("locations")] = locate
        self.name = name
        self._instances: dict[str, BaseTool] = {}
        self._given: dict[str, tuple[AnyTool, dict[str, Any]]] = {}
        """Each tool and its options as they were added, for `save`."""
        self._saved_code: dict[str, dict[str, Any]] = {}
        self._plugins: set[tuple[str, str]] = set()
        if isinstance(tools, Mapping):
            for key, tool in tools.items():
                self._add(tool, {"name": key})
        else:
            for tool in tools:
                self._add(tool, {})
        try:
            self._now("connect", None)
        except ToolError as error:
            self.close()
            raise _native.SetupError(error.message) from None

    @classmethod
    def from_mcp(cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Any) -> Self:
        """A kit of an MCP server's tools. Raises `ToolError` if the server is not reached.

        It takes `url=` with `headers=`, or `command=` with `env=` and `cwd=`, and `timeout=` for connecting and for
        each call. `server` is the URL, the command, or an entry of `mcpServers`. Other keywords are the kit's.
        """
        entry = take_entry(server, keywords)
        with _closing_on_failure(cls(**keywords)) as kit:
            kit._now("mount", None, server=entry)
        return kit

    @classmethod
    async def afrom_mcp(cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Any) -> Self:
        """Like `from_mcp`."""
        entry = take_entry(server, keywords)
        with _closing_on_failure(cls(**keywords)) as kit:
            value_of(await kit._start("mount", None, server=entry).afinish())
        return kit

    @classmethod
    def from_fastmcp(cls, server: Any, **keywords: Any) -> Self:
        """A kit of a FastMCP server's tools, called in this process. The keywords are the kit's."""
        kit, session = cls._with_session(server, keywords)
        with _closing_on_failure(kit):
            session.mount().result()
        return kit

    @classmethod
    async def afrom_fastmcp(cls, server: Any, **keywords: Any) -> Self:
        """Like `from_fastmcp`."""
        import asyncio

        kit, session = cls._with_session(server, keywords)
        with _closing_on_failure(kit):
            await asyncio.wrap_future(session.mount())
        return kit

    @classmethod
    def _with_session(cls, server: Any, keywords: dict[str, Any]) -> tuple[Self, HostedServer]:
        with needing("fastmcp", "from_fastmcp"):
            from ._frameworks.fastmcp import HostedServer
        name = getattr(server, "name", None)
        keywords.setdefault("name", name if isinstance(name, str) else None)
        kit = cls(**keywords)
        return kit, HostedServer(server, kit._functions)

    def mount(self, other: Toolkit, prefix: str | None = None, *, permission: str | None = None) -> None:
        """Adds `other`'s tools, and those that it gets later. A call passes both gates.

        `close` closes `other` too, unless another open kit has mounted it.
        `prefix` goes before each name as it is. A caller with a principal must hold `permission`.
        """
        if not isinstance(other, Toolkit):
            raise _native.SetupError(
                f"`mount` takes a Toolkit, not {type(other).__name__}. "
                "For a server, use `Toolkit.from_mcp` or `Toolkit.from_fastmcp`."
            )
        if other._functions.holds(self._functions.id):
            raise _native.SetupError("a kit cannot be mounted inside itself.")
        # First here, so that a running server never finds a tool before its function.
        self._functions.mounted.append(other)
        try:
            self._native.mount(other._native, {"prefix": "" if prefix is None else prefix, "permission": permission})
        except _native.SetupError:
            self._functions.mounted.remove(other)
            raise

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, name: str = ..., /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Any) -> Any:
        """Adds a plain or async function as a tool, and returns the function itself."""
        if function is None or isinstance(function, str):
            named = options if function is None else {"name": function, **options}
            return lambda function: self.register(function, **named)
        return self.register(function, **options)

    @overload
    def register(self, /) -> str: ...
    @overload
    def register(self, tool: T, /, **options: Unpack[ToolOptions]) -> T: ...
    def register(self, tool: Any = ..., /, **options: Any) -> Any:
        """Adds a `BaseTool`, its class or a function, and returns what it was given. With nothing, it is `save`."""
        if tool is ...:
            if options:
                raise _native.SetupError(f"`register` takes `{next(iter(options))}` only with a tool.")
            return self.save()
        self._add(tool, dict(options))
        return tool

    def save(self) -> str:
        """Keeps the settings and the tools' code in the store. Returns the reference, such as `demo/math-tools:1`.

        Raises `ToolError`: `unsupported` for what cannot be kept, `conflict` if the version has other content.
        """
        from ._saving import save_request

        return str(value_of(self._start("save", None, **save_request(self)).finish()))

    async def asave(self) -> str:
        """Like `save`."""
        from ._saving import save_request

        return str(value_of(await self._start("save", None, **save_request(self)).afinish()))

    @classmethod
    def load(
        cls, name: str, *, namespace: str | None = None, version: str | int | None = None, **keywords: Any
    ) -> Self:
        """A saved kit, by `namespace/name:version` or by those parts. With no version, the one saved last.

        Other keywords, such as `store` and `resources`, are the kit's, and replace its saved settings. It runs
        the stored code. Raises `ToolError`: `not_found`, or `conflict` if a hash or a schema no longer matches.
        """
        with _on_the_store(keywords) as finder:
            saved = finder._now("kit", None, kit={"name": name, "namespace": namespace, "version": version})
        with _closing_on_failure(cls(**_settings_for(saved, keywords))) as kit:
            value_of(kit._restore(saved).finish())
        return kit

    @classmethod
    async def aload(
        cls, name: str, *, namespace: str | None = None, version: str | int | None = None, **keywords: Any
    ) -> Self:
        """Like `load`."""
        async with _on_the_store(keywords) as finder:
            finding = finder._start("kit", None, kit={"name": name, "namespace": namespace, "version": version})
            saved = value_of(await finding.afinish())
        with _closing_on_failure(cls(**_settings_for(saved, keywords))) as kit:
            value_of(await kit._restore(saved).afinish())
        return kit

    def _restore(self, saved: dict[str, Any]) -> Driver:
        from ._saving import LANGUAGE, add_saved_tools

        if saved["language"] != LANGUAGE:
            return self._start("adopt_kit", None)
        add_saved_tools(self, saved)
        return self._start("verify_kit", None, kit={"name": saved["reference"]})

    @overload
    def task(
        self, function: Callable[P, Coroutine[Any, Any, V]], /, **options: Unpack[TaskOptions]
    ) -> Task[P, Coroutine[Any, Any, V], V]: ...
    @overload
    def task(self, function: Callable[P, V], /, **options: Unpack[TaskOptions]) -> Task[P, V, V]: ...
    @overload
    def task(self, name: str = ..., /, **options: Unpack[TaskOptions]) -> TaskDecorator: ...
    def task(self, function: Any = None, /, **options: Any) -> Any:
        """Adds a function that a worker runs, at least once for each `defer`. Models do not see it."""
        if function is None or isinstance(function, str):
            named = options if function is None else {"name": function, **options}
            return lambda function: self.task(function, **named)
        policy = {key: options.pop(key) for key in ("retries", "backoff") if key in options}
        return Task(self, self._add(function, {**options, "task": policy}), function)

    async def work(self, concurrency: int | None = None, *, until_idle: bool = False) -> None:
        """Runs this kit's tasks, 8 at a time by default. Cancelling it hands back those that have not ended.

        With `until_idle` it returns once none is queued or running, here or in any other worker.
        """
        value_of(await self._start("work", None, concurrency=concurrency, until_idle=until_idle).shared().afinish())
        await acatch_up(backlogs_of(self._functions.id), CLOSING_SECONDS)

    def work_sync(self, concurrency: int | None = None, *, until_idle: bool = False) -> None:
        """Like `work`. Ctrl-C stops it, and so does `close` from another thread."""
        driver = self._start("work", None, concurrency=concurrency, until_idle=until_idle).shared()
        value_of(driver.finish(wind_down=True))
        catch_up(backlogs_of(self._functions.id), CLOSING_SECONDS)

    def get(self, name: str) -> BaseTool | None:
        """A tool that can be called: the `BaseTool` that was added, or else one that stands for it."""
        return dict(self.items()).get(name)

    def items(self) -> list[tuple[str, BaseTool]]:
        """Each tool that can be called, with its name."""
        definitions, options = self.definitions(), self._now("tool_options", None)
        tools = []
        for definition in definitions:
            name = definition["name"]
            kept = options.get(name, {})
            if (tool := self._instances.get(name)) is None:
                tool = HeldTool(self, definition)
            elif approval := self._functions.tools[name].spec.get("approval"):
                # An instance runs wherever it is added, so this kit's gate will not ask for it there.
                kept["approval"] = approval
            keep_options(tool, kept)
            tools.append((name, tool))
        return tools

    def load_plugins(self) -> list[str]:
        """Calls each `toolhaft.tools` entry point with the kit, once, in name order. Returns their names."""
        return _plugins.load_plugins(self, self._plugins)

    def load_directory(self, folder: str | os.PathLike[str]) -> list[str]:
        """Adds a tool from each file: `lookup_order.py` exports `lookup_order`. Returns the tools' names."""
        return _plugins.load_directory(self, folder)

    def _add(self, given: object, options: dict[str, Any]) -> str:
        tool = instance_of(given)
        entry = declare(tool, options)
        self._functions.add(entry)
        self._given[entry.name] = tool, options
        note_added(given, self._functions.id, entry.name)
        if isinstance(tool, BaseTool):
            self._instances[entry.name] = tool
            join(tool, self, entry.spec)
        return entry.name

    def close(self) -> None:
        """Cancels calls and servers, closes mounts, and returns once every job's processes are gone."""
        self._start("close", None).finish()
        catch_up(backlogs_of(self._functions.id), CLOSING_SECONDS)
        for closing in self._functions.close():
            closing.result()

    async def aclose(self) -> None:
        """Like `close`."""
        import asyncio

        await self._start("close", None).afinish()
        await acatch_up(backlogs_of(self._functions.id), CLOSING_SECONDS)
        for closing in self._functions.close():
            await asyncio.wrap_future(closing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


ToolRegistry = Toolkit
K = TypeVar("K", bound=Toolkit)


def _on_the_store(keywords: dict[str, Any]) -> Toolkit:
    """A kit with no tools, to read the store that the keywords name."""
    naming = {key: keywords[key] for key in ("store", "config") if key in keywords}
    return Toolkit(toolsets=[], mcp_servers={}, **naming)


def _settings_for(saved: dict[str, Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """None must not undo a saved rule, since it is what a caller passes on when it has no choice of its own."""
    given = {key: value for key, value in keywords.items() if value is not None}
    return {**saved["settings"], **given}


@contextlib.contextmanager
def _closing_on_failure(kit: K) -> Iterator[K]:
    try:
        yield kit
    except BaseException:
        kit.close()
        raise

"""`Toolkit`: the public methods that make a kit, add to it, save it and close it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from . import _plugins
from ._bound import BoundToolkit
from ._class_options import keep_options
from ._classes import BaseTool, HeldTool
from ._declaring import add_tool, find_declared
from ._drive import Driver, start
from ._frameworks import needing
from ._handle import ToolkitBase, current
from ._handlers import Approver, AuditListener, Hooks, Locator, Resolver
from ._lifetime import aclose_kit, close_kit, open_kit
from ._listening import acatch_up_with_kit, catch_up_with_kit
from ._mounting import Command, split_keywords
from ._native import SetupError
from ._options import F, TaskOptions, ToolOptions
from ._outcome import Listener, value_of
from ._tasks import P, Task, TaskDecorator, V

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._frameworks.fastmcp import HostedServer
    from ._keywords import KitKeywords, LoadKeywords, McpKeywords, SettingKeywords
else:
    # The real types are slow to import. With these in their place, `get_type_hints` still reads the constructor.
    SettingKeywords = Any
    Unpack = {Any: Any}

AnyTool = Callable[..., Any] | BaseTool
T = TypeVar("T", bound=AnyTool)


class Toolkit(BoundToolkit, ToolkitBase):
    """A set of tools behind one gate. The keywords are the settings, such as `toolsets` and `roots`."""

    def __init__(
        self,
        name: str | None = None,
        tools: Mapping[str, AnyTool] | Iterable[AnyTool] = (),
        *,
        on_event: Listener | None = None,
        approver: Approver | Literal["defer"] | None = None,
        hooks: Hooks | None = None,
        resources: Mapping[str, Any] | None = None,
        credentials: Resolver | None = None,
        locations: Locator | None = None,
        on_audit: AuditListener | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> None:
        self.name = name
        self._loaded_plugins: set[tuple[str, str]] = set()
        handle = open_kit(
            name,
            tools,
            on_event=on_event,
            approver=approver,
            hooks=hooks,
            resources=resources,
            credentials=credentials,
            locations=locations,
            on_audit=on_audit,
            **settings,
        )
        super().__init__(handle)

    # The second overload of this and the like admits a subclass's own keywords. An editor completes from the first.
    @overload
    @classmethod
    def from_mcp(
        cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Unpack[McpKeywords]
    ) -> Self: ...
    @overload
    @classmethod
    def from_mcp(cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Any) -> Self: ...
    @classmethod
    def from_mcp(cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Any) -> Self:
        """A kit of an MCP server's tools. Raises `ToolError` if the server is not reached.

        It takes `url=` with `headers=`, or `command=` with `env=` and `cwd=`, and `timeout=` for connecting and for
        each call. `server` is the URL, the command, or an entry of `mcpServers`. Other keywords are the kit's.
        """
        entry, for_kit = split_keywords(server, keywords)
        with _closing_on_failure(cls(**for_kit)) as kit:
            start(kit._handle, "mount", server=entry).value()
        return kit

    @overload
    @classmethod
    async def afrom_mcp(
        cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Unpack[McpKeywords]
    ) -> Self: ...
    @overload
    @classmethod
    async def afrom_mcp(cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Any) -> Self: ...
    @classmethod
    async def afrom_mcp(cls, server: Command | Mapping[str, Any] | None = None, /, **keywords: Any) -> Self:
        """Like `from_mcp`."""
        entry, for_kit = split_keywords(server, keywords)
        with _closing_on_failure(cls(**for_kit)) as kit:
            await start(kit._handle, "mount", server=entry).avalue()
        return kit

    @classmethod
    def from_app(cls, app: str | os.PathLike[str], /, **keywords: Unpack[McpKeywords]) -> Self:
        """The tools of a live kit in JavaScript or Python, such as `tools.mjs:kit`, which runs as a child process.

        It takes `env=`, `cwd=` and `timeout=`, `command=` for the interpreter, and `language=` if the name does not
        show that. Other keywords are the kit's. Raises `ToolError` if the app does not start.
        """
        return cls.from_mcp({"app": app}, **keywords)

    @classmethod
    async def afrom_app(cls, app: str | os.PathLike[str], /, **keywords: Unpack[McpKeywords]) -> Self:
        """Like `from_app`."""
        return await cls.afrom_mcp({"app": app}, **keywords)

    @overload
    @classmethod
    def from_fastmcp(cls, server: Any, **keywords: Unpack[KitKeywords]) -> Self: ...
    @overload
    @classmethod
    def from_fastmcp(cls, server: Any, **keywords: Any) -> Self: ...
    @classmethod
    def from_fastmcp(cls, server: Any, **keywords: Any) -> Self:
        """A kit of a FastMCP server's tools, called in this process. The keywords are the kit's."""
        kit, session = cls._with_session(server, keywords)
        with _closing_on_failure(kit):
            session.mount().result()
        return kit

    @overload
    @classmethod
    async def afrom_fastmcp(cls, server: Any, **keywords: Unpack[KitKeywords]) -> Self: ...
    @overload
    @classmethod
    async def afrom_fastmcp(cls, server: Any, **keywords: Any) -> Self: ...
    @classmethod
    async def afrom_fastmcp(cls, server: Any, **keywords: Any) -> Self:
        """Like `from_fastmcp`."""
        import asyncio

        kit, session = cls._with_session(server, keywords)
        with _closing_on_failure(kit):
            await asyncio.wrap_future(session.mount())
        return kit

    @classmethod
    def _with_session(cls, server: Any, keywords: Mapping[str, Any]) -> tuple[Self, HostedServer]:
        with needing("fastmcp", "from_fastmcp"):
            from ._frameworks.fastmcp import HostedServer
        name = getattr(server, "name", None)
        named: dict[str, Any] = {"name": name if isinstance(name, str) else None, **keywords}
        kit = cls(**named)
        return kit, HostedServer(server, kit._handle.functions)

    def mount(self, other: Toolkit, prefix: str | None = None, *, permission: str | None = None) -> None:
        """Adds `other`'s tools, and those that it gets later. A call passes both gates.

        `close` closes `other` too, unless another open kit has mounted it.
        `prefix` goes before each name as it is. A caller with a principal must hold `permission`.
        """
        if not isinstance(other, Toolkit):
            raise SetupError(
                f"`mount` takes a Toolkit, not {type(other).__name__}. "
                "For a server, use `Toolkit.from_mcp` or `Toolkit.from_fastmcp`."
            )
        outer, inner = self._handle, other._handle.keeping_alive(other)
        if inner.contains(outer.functions.kit_id):
            raise SetupError("a kit cannot be mounted inside itself.")
        # The kit is added before the core hears of it, so that a running server never finds a tool without a function.
        outer.mounted.append(inner)
        try:
            outer.native.mount(inner.native, {"prefix": "" if prefix is None else prefix, "permission": permission})
        except SetupError:
            outer.mounted.remove(inner)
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
                raise SetupError(f"`register` takes `{next(iter(options))}` only with a tool.")
            return self.save()
        add_tool(self._handle, tool, options)
        return tool

    def remove(self, name: str) -> None:
        """Takes out a tool of any kind, which frees its name. Raises `SetupError` if there is none."""
        self._handle.functions.remove_tool(name)

    def save(self) -> str:
        """Keeps the settings and the tools' code in the store. Returns the reference, such as `demo/math-tools:1`.

        Raises `ToolError`: `unsupported` for what cannot be kept, `conflict` if the version has other content.
        """
        from ._saving import save_request

        return str(start(self._handle, "save", **save_request(self, self.name)).value())

    async def asave(self) -> str:
        """Like `save`."""
        from ._saving import save_request

        return str(await start(self._handle, "save", **save_request(self, self.name)).avalue())

    @overload
    @classmethod
    def load(
        cls,
        name: str,
        *,
        namespace: str | None = None,
        version: str | int | None = None,
        **keywords: Unpack[LoadKeywords],
    ) -> Self: ...
    @overload
    @classmethod
    def load(
        cls, name: str, *, namespace: str | None = None, version: str | int | None = None, **keywords: Any
    ) -> Self: ...
    @classmethod
    def load(
        cls, name: str, *, namespace: str | None = None, version: str | int | None = None, **keywords: Any
    ) -> Self:
        """A saved kit, by `namespace/name:version` or by those parts. With no version, the one saved last.

        Other keywords, such as `store` and `resources`, are the kit's, and replace its saved settings. It runs
        the stored code. Raises `ToolError`: `not_found`, or `conflict` if a hash or a schema no longer matches.
        """
        wanted = {"name": name, "namespace": namespace, "version": version}
        with _store_reader(keywords) as reader:
            saved = start(reader._handle, "kit", kit=wanted).value()
        with _closing_on_failure(cls(**_settings_for(saved, keywords))) as kit:
            kit._start_restoring(saved).value()
        return kit

    @overload
    @classmethod
    async def aload(
        cls,
        name: str,
        *,
        namespace: str | None = None,
        version: str | int | None = None,
        **keywords: Unpack[LoadKeywords],
    ) -> Self: ...
    @overload
    @classmethod
    async def aload(
        cls, name: str, *, namespace: str | None = None, version: str | int | None = None, **keywords: Any
    ) -> Self: ...
    @classmethod
    async def aload(
        cls, name: str, *, namespace: str | None = None, version: str | int | None = None, **keywords: Any
    ) -> Self:
        """Like `load`."""
        wanted = {"name": name, "namespace": namespace, "version": version}
        async with _store_reader(keywords) as reader:
            saved = await start(reader._handle, "kit", kit=wanted).avalue()
        with _closing_on_failure(cls(**_settings_for(saved, keywords))) as kit:
            await kit._start_restoring(saved).avalue()
        return kit

    def _start_restoring(self, saved: dict[str, Any]) -> Driver:
        """Adds a saved kit's tools. Those of another language run in a child process, which the core starts."""
        from ._saving import LANGUAGE, add_saved_tools

        if saved["language"] != LANGUAGE:
            return start(self._handle, "adopt_kit")
        add_saved_tools(self, saved)
        return start(self._handle, "verify_kit", kit={"name": saved["reference"]})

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
        declared = add_tool(self._handle, function, {**options, "task": policy})
        return Task(self._handle.keeping_alive(self), declared.name, function)

    async def work(self, concurrency: int | None = None, *, until_idle: bool = False) -> None:
        """Runs this kit's tasks, 8 at a time by default. Cancelling it hands back those that have not ended.

        With `until_idle` it returns once none is queued or running, here or in any other worker.
        """
        await start(self._handle, "work", concurrency=concurrency, until_idle=until_idle).shared().avalue()
        await acatch_up_with_kit(self._handle.functions.kit_id, is_closed=False)

    def work_sync(self, concurrency: int | None = None, *, until_idle: bool = False) -> None:
        """Like `work`. Ctrl-C stops it, and so does `close` from another thread."""
        driver = start(self._handle, "work", concurrency=concurrency, until_idle=until_idle).shared()
        value_of(driver.finish(wind_down=True))
        catch_up_with_kit(self._handle.functions.kit_id, is_closed=False)

    def get(self, name: str) -> BaseTool | None:
        """A tool that can be called: the `BaseTool` that was added, or else one that stands for it."""
        return dict(self.items()).get(name)

    def items(self) -> list[tuple[str, BaseTool]]:
        """Each tool that can be called, with its name."""
        definitions = self._handle.query("tools", current.get())
        options_by_name = self._handle.query("tool_options")
        tools: list[tuple[str, BaseTool]] = []
        for definition in definitions:
            name = definition["name"]
            options = options_by_name.get(name, {})
            declared = find_declared(self._handle, name)
            if declared and isinstance(declared.source, BaseTool):
                tool = declared.source
                # An instance runs in whichever kit adds it, where this kit's gate cannot ask for its approval.
                if approval := declared.spec.get("approval"):
                    options["approval"] = approval
            else:
                tool = HeldTool(self, definition)
            keep_options(tool, options)
            tools.append((name, tool))
        return tools

    def load_plugins(self) -> list[str]:
        """Calls each `toolhaft.tools` entry point with the kit, once, in name order. Returns their names."""
        return _plugins.load_plugins(self, self._loaded_plugins)

    def load_directory(self, folder: str | os.PathLike[str]) -> list[str]:
        """Adds a tool from each file: `lookup_order.py` exports `lookup_order`. Returns the tools' names."""
        return _plugins.load_directory(self._handle, folder)

    def close(self) -> None:
        """Cancels calls and servers, closes mounts, and returns once every job's processes are gone."""
        close_kit(self._handle)

    async def aclose(self) -> None:
        """Like `close`."""
        await aclose_kit(self._handle)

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


def _store_reader(keywords: Mapping[str, Any]) -> Toolkit:
    """A kit with no tools, to read the store that the keywords name."""
    settings = {key: keywords[key] for key in ("store", "config") if key in keywords}
    return Toolkit(toolsets=[], mcp_servers={}, **settings)


def _settings_for(saved: dict[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The saved settings, replaced by the keywords. None means "not given" here, so it cannot undo a saved rule."""
    given = {key: value for key, value in keywords.items() if value is not None}
    return {**saved["settings"], **given}


@contextlib.contextmanager
def _closing_on_failure(kit: K) -> Iterator[K]:
    try:
        yield kit
    except BaseException:
        kit.close()
        raise

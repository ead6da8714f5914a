"""The methods of `BoundToolkit` that give its tools to agent frameworks. Each framework is imported on first use."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._handle import PublicKit

if TYPE_CHECKING:
    from agents import Tool
    from deepagents.backends.protocol import SandboxBackendProtocol
    from fastmcp import FastMCP
    from langchain_core.tools import BaseTool

    from .offered import CallerFunction
    from .pydantic_ai import KitToolset
    from .pydantic_workspace import KitWorkspace


class AdapterMethods:
    """Each method gives the tools that this caller can see now. Their calls pass the kit's gate as that caller's."""

    def to_pydantic_ai(self: PublicKit, *, approvals: bool = False, caller: CallerFunction | None = None) -> KitToolset:
        """For pydantic-ai: `Agent(model, toolsets=[this])`, or `Agent(model, tools=this)`.

        With `approvals`, a call that needs one ends the run with `DeferredToolRequests`.
        `caller` gets the `RunContext`, and gives a view from `bind` or a mapping of that method's arguments.
        """
        with needing("pydantic-ai-slim", "to_pydantic_ai"):
            from .pydantic_ai import toolset
        return toolset(self, approvals, caller)

    def to_openai_agents(
        self: PublicKit, *, approvals: bool = False, caller: CallerFunction | None = None
    ) -> list[Tool]:
        """For the OpenAI Agents SDK: `Agent(name, tools=this)`.

        With `approvals`, a call that needs one is among the result's `interruptions`.
        `caller` gets the `RunContextWrapper`, and gives a view from `bind` or a mapping of that method's arguments.
        """
        with needing("openai-agents", "to_openai_agents"):
            from .openai_agents import tools
        return tools(self, approvals, caller)

    def to_langchain(
        self: PublicKit, *, approvals: bool = False, caller: CallerFunction | None = None
    ) -> list[BaseTool]:
        """For LangChain and LangGraph: `create_agent(model, this)`, `ToolNode(this)` or `model.bind_tools(this)`.

        With `approvals`, a call that needs one interrupts the graph, as the human-in-the-loop middleware does.
        `caller` gets the graph's `Runtime`, and gives a view from `bind` or a mapping of that method's arguments.
        """
        with needing("langchain-core", "to_langchain"):
            from .langchain import tools
        return tools(self, approvals, caller)

    def to_pydantic_workspace(self: PublicKit) -> KitWorkspace:
        """A back end for pydantic-ai's workspace: `agent.run(prompt, workspace=this)`."""
        with needing("pydantic-ai-slim", "to_pydantic_workspace"):
            from .pydantic_workspace import KitWorkspace
        return KitWorkspace(self)

    def to_deepagents(self: PublicKit, *, timeout: float = 120) -> SandboxBackendProtocol:
        """A sandbox back end for deepagents: `create_deep_agent(model, backend=this)`.

        A command is killed after `timeout` seconds, unless the model gives its own limit. 0 means never.
        """
        with needing("deepagents", "to_deepagents"):
            from .deepagents import KitSandbox
        return KitSandbox(self, timeout)

    def to_fastmcp(self: PublicKit, name: str | None = None, **options: Any) -> FastMCP[Any]:
        """A FastMCP server, to run or to mount in another. The keywords are FastMCP's."""
        with needing("fastmcp", "to_fastmcp"):
            from fastmcp import FastMCP
        from .._other_servers import add_to_server

        server: FastMCP[Any] = FastMCP(name or getattr(self, "name", None) or "toolhaft", **options)
        add_to_server(server, self._handle.keeping_alive(self), self.definitions())
        return server


@contextlib.contextmanager
def needing(package: str, method: str) -> Iterator[None]:
    """Makes an `ImportError` say which package to install."""
    try:
        yield
    except ImportError as error:
        message = f"`{method}()` needs a recent {package} ({error}). Run `pip install --upgrade {package}`."
        kind = ModuleNotFoundError if isinstance(error, ModuleNotFoundError) else ImportError
        raise kind(message, name=error.name) from error

"""The methods of `BoundToolkit` that give its tools to agent frameworks. Each framework is imported on first use."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._handle import PublicKit

if TYPE_CHECKING:
    from agents import Tool
    from fastmcp import FastMCP
    from langchain_core.tools import BaseTool

    from .pydantic_ai import KitToolset


class AdapterMethods:
    """Each method gives the tools that this caller can see now. Their calls pass the kit's gate as that caller's."""

    def to_pydantic_ai(self: PublicKit) -> KitToolset:
        """For pydantic-ai: `Agent(model, toolsets=[this])`, or `Agent(model, tools=this)`."""
        with needing("pydantic-ai-slim", "to_pydantic_ai"):
            from .pydantic_ai import toolset
        return toolset(self)

    def to_openai_agents(self: PublicKit) -> list[Tool]:
        """For the OpenAI Agents SDK: `Agent(name, tools=this)`."""
        with needing("openai-agents", "to_openai_agents"):
            from .openai_agents import tools
        return tools(self)

    def to_langchain(self: PublicKit) -> list[BaseTool]:
        """For LangChain and LangGraph: `create_agent(model, this)`, `ToolNode(this)` or `model.bind_tools(this)`."""
        with needing("langchain-core", "to_langchain"):
            from .langchain import tools
        return tools(self)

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

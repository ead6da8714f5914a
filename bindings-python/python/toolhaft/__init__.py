"""The tool layer of an LLM agent: a registry, permissions, a shell executor and file tools."""

from typing import TYPE_CHECKING

from ._approvals import Approval
from ._blocks import Audio, Image, MCPResourceDocument
from ._bound import BoundToolkit, FileChange, RunningJob
from ._classes import BaseTool, FileSystemTool
from ._context import ToolContext, context
from ._native import VERSION as __version__
from ._native import SetupError
from ._options import auto_timeout, require_human_approval, tool
from ._outcome import Event, Failure, Outcome, Pending, ToolError
from ._permissions import PermissionManager
from ._plugins import PluginError
from ._serving import HttpRequest, Server
from ._tasks import Task, TaskHandle, TaskRecord, TaskStatus
from ._testing import create_tool_context
from ._toolkit import Toolkit, ToolRegistry
from ._trust import ApprovalRequest, Decision, SandboxResult, ToolCall
from ._turn import Format, Turn

if TYPE_CHECKING:
    from ._settings import Settings
else:

    def __getattr__(name: str) -> object:
        """Imports `Settings` at its first use. Its classes are slow to make, and few programs need them to run."""
        if name != "Settings":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._settings import Settings

        return Settings


__all__ = [
    "Approval",
    "ApprovalRequest",
    "Audio",
    "BaseTool",
    "BoundToolkit",
    "Decision",
    "Event",
    "Failure",
    "FileChange",
    "FileSystemTool",
    "Format",
    "HttpRequest",
    "Image",
    "MCPResourceDocument",
    "Outcome",
    "Pending",
    "PermissionManager",
    "PluginError",
    "RunningJob",
    "SandboxResult",
    "Server",
    "Settings",
    "SetupError",
    "Task",
    "TaskHandle",
    "TaskRecord",
    "TaskStatus",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolRegistry",
    "Toolkit",
    "Turn",
    "__version__",
    "auto_timeout",
    "context",
    "create_tool_context",
    "require_human_approval",
    "tool",
]

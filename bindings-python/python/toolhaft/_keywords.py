"""The keywords of the methods that make a kit. Only type checkers import this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from ._classes import BaseTool
from ._handlers import Approver, AuditListener, Hooks, Locator, Resolver
from ._outcome import Listener
from ._settings import CommonKeys, EnvKey, SavedAsKeys, ServerKeywords


class SettingKeywords(CommonKeys, EnvKey, SavedAsKeys, total=False):
    """The keys of `Settings`, with values of any type."""


class HostKeywords(TypedDict, total=False):
    """What `Toolkit` takes besides a name and the settings."""

    tools: Mapping[str, Callable[..., Any] | BaseTool] | Iterable[Callable[..., Any] | BaseTool]
    on_event: Listener | None
    approver: Approver | Literal["defer"] | None
    hooks: Hooks | None
    resources: Mapping[str, Any] | None
    credentials: Resolver | None
    locations: Locator | None
    on_audit: AuditListener | None


class KitKeywords(SettingKeywords, HostKeywords, total=False):
    name: str | None


class McpKeywords(ServerKeywords, CommonKeys, SavedAsKeys, HostKeywords, total=False):
    """Here, `env` is the server's."""

    name: str | None


class LoadKeywords(CommonKeys, EnvKey, HostKeywords, total=False):
    """Here, `name`, `namespace` and `version` are parameters that say which kit to load."""

"""Checked by mypy and pyright in test_settings_types.py, and never run. A line that ends in `wrong` must be flagged."""

import os
from pathlib import Path
from typing import Any, Literal, NoReturn

from toolhaft import Event, Settings, Toolkit

here = Path()
names = ["files", "shell"]
folders = [here]
loaded: dict[str, Any] = {}

Toolkit("shop", [len], toolsets=["files"], roots=[here, "~/notes"], approver="defer", config=here / "toolhaft.toml")
Settings(toolsets=names, roots=folders, read_only_roots=("a", here), deny_paths={"*.pem"}, store=here / "store.db")
Settings(roots=None, read_only=None, limits={"output_bytes": None, "call_timeout": 0.5}, sandbox=None)
Settings(version=2, port="8080", storage_root=here, external_roots={"team": here})
Settings(sandbox={"mode": os.environ["MODE"], "writable": folders}, commands={"allow": ("git",), "default": "deny"})
Settings(sandboxes={"py": {"command": "python3 -I"}, "js": {"command": [here / "node", "-e"]}})
Settings(env={"pass": ["GITHUB_TOKEN"], "set": os.environ})
Settings(tasks={"temporal": {"address": "a:1", "taskQueue": "q", "tls": {"ca": here, "server_name": "a"}}})
Settings(mcp_servers={"a": {"command": here, "args": ["--port", 1], "env": os.environ, "envFile": ".env"}})
Settings(mcpServers={"a": {"httpUrl": "http://127.0.0.1/mcp", "transport": "http", "autoApprove": []}})
Settings(limits=loaded, sandboxes={"py": loaded}, mcp_servers=loaded)
Toolkit(limits=loaded, **loaded)

settings: Settings = {"toolsets": ["shell"], "sandbox": {"network": False}}
Toolkit("shop", approver=lambda request: request.tool == "cmd", **settings)
Toolkit.load("shop", resources={"pool": 1}, **settings)
Toolkit.load("shop", version=1, env={"pass": ["A"]}, approver="defer", tools=[len])
Toolkit.from_mcp(command=[here, "serve"], env={"A": "b"}, cwd=here, timeout=5, name="a", allowlist=["read"])
Toolkit.from_fastmcp(object(), name="a", ask=["write"])

# The first release's keywords had no types, so these have passed since then.
limits = {"output_bytes": 1000}
sandbox = {"mode": "off", "network": False}
servers = {"a": {"command": "a", "args": ["b"]}}
mixed: dict[str, object] = {"roots": ["."], "read_only": True}
words = {"store": "file:a.db"}
Toolkit(limits=limits, sandbox=sandbox, mcp_servers=servers, roots=mixed["roots"], read_only=mixed["read_only"])
Toolkit.from_mcp("a", **mixed)
Toolkit.from_fastmcp(object(), **mixed)
Toolkit.load("shop", **words)

Toolkit(toolset=["files"])  # wrong
Toolkit.from_app("a", cdw=".")  # wrong
misspelt: Settings = {"rots": ["."]}  # wrong
Settings(read_only="yes")  # wrong
Settings(limits={"output_byte": 1000})  # wrong
Settings(sandbox={"mode": "off", "netwrok": False})  # wrong
Settings(sandbox={"network": "no"})  # wrong
Settings(env={"pas": ["A"]})  # wrong
Settings(sandboxes={"py": {"memory": 1}})  # wrong
Settings(mcp_servers={"a": {"comand": "a"}})  # wrong
Settings(tasks={"temporal": {"namespace": "a"}})  # wrong
Settings(tasks={"temporal": {"address": "a", "tls": {"certificate": "a"}}})  # wrong


class Shop(Toolkit):
    def __init__(self, *, region: str = "", **keywords: Any) -> None:
        super().__init__(**keywords)


shops: list[Shop] = [Shop.load("a", region="eu"), Shop.from_mcp("a", region="eu"), Shop.from_fastmcp(1, region="eu")]


async def make() -> None:
    await Shop.aload("shop", store="file:a.db", region="eu")
    await Shop.afrom_mcp(url="a", region="eu")
    await Shop.afrom_fastmcp(object(), region="eu")
    await Toolkit.afrom_app("a", cdw=".")  # wrong


def unreachable(_: NoReturn) -> None: ...


def covers_every_event(event: Event) -> Literal["progress", "output", "changed"]:
    if event.type != "progress" and event.type != "output" and event.type != "changed":
        unreachable(event.type)
    return event.type


def hears_of_jobs(event: Event) -> bool:
    return event.type == "job_ended"

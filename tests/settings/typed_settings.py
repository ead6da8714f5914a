"""Checked by mypy and pyright in test_settings_types.py, and never run. A line that ends in `wrong` must be flagged."""

import os
from pathlib import Path
from typing import Any

from toolhaft import Settings, Toolkit

here = Path()
names = ["files", "shell"]
folders = [here]
loaded: dict[str, Any] = {}

Toolkit("shop", [len], toolsets=["files"], roots=[here, "~/notes"], approver="defer", config=here / "toolhaft.toml")
Toolkit(toolsets=names, roots=folders, read_only_roots=("a", here), deny_paths={"*.pem"}, store=here / "store.db")
Toolkit(roots=None, read_only=None, limits={"output_bytes": None, "call_timeout": 0.5}, sandbox=None)
Toolkit(version=2, port="8080", storage_root=here, external_roots={"team": here})
Toolkit(sandbox={"mode": os.environ["MODE"], "writable": folders}, commands={"allow": ("git",), "default": "deny"})
Toolkit(sandboxes={"py": {"command": "python3 -I"}, "js": {"command": [here / "node", "-e"]}})
Toolkit(env={"pass": ["GITHUB_TOKEN"], "set": os.environ})
Toolkit(tasks={"temporal": {"address": "a:1", "taskQueue": "q", "tls": {"ca": here, "server_name": "a"}}})
Toolkit(mcp_servers={"a": {"command": here, "args": ["--port", 1], "env": os.environ, "envFile": ".env"}})
Toolkit(mcpServers={"a": {"httpUrl": "http://127.0.0.1/mcp", "transport": "http", "autoApprove": []}})
Toolkit(limits=loaded, sandboxes={"py": loaded}, mcp_servers=loaded, **loaded)

settings: Settings = {"toolsets": ["shell"], "sandbox": {"network": False}}
Toolkit("shop", approver=lambda request: request.tool == "cmd", **settings)
Toolkit.load("shop", resources={"pool": 1}, **settings)
Toolkit.load("shop", version=1, env={"pass": ["A"]}, approver="defer", tools=[len])
Toolkit.from_mcp(command=[here, "serve"], env={"A": "b"}, cwd=here, timeout=5, name="a", allowlist=["read"])
Toolkit.from_fastmcp(object(), name="a", ask=["write"])

Toolkit(toolset=["files"])  # wrong
Toolkit(read_only="yes")  # wrong
Toolkit(limits={"output_byte": 1000})  # wrong
Toolkit(sandbox={"mode": "off", "netwrok": False})  # wrong
Toolkit(sandbox={"network": "no"})  # wrong
Toolkit(env={"pas": ["A"]})  # wrong
Toolkit(sandboxes={"py": {"memory": 1}})  # wrong
Toolkit(mcp_servers={"a": {"comand": "a"}})  # wrong
Toolkit(tasks={"temporal": {"namespace": "a"}})  # wrong
Toolkit(tasks={"temporal": {"address": "a", "tls": {"certificate": "a"}}})  # wrong
Toolkit.load("shop", stor="file:a.db")  # wrong
Toolkit.from_mcp("a", header={"A": "b"})  # wrong
Toolkit.from_mcp("a", env={"pass": ["A"]})  # wrong
Toolkit.from_fastmcp(object(), alowlist=[])  # wrong
misspelt: Settings = {"rots": ["."]}  # wrong


async def make() -> None:
    await Toolkit.aload("shop", store="file:a.db")
    await Toolkit.aload("shop", stor="file:a.db")  # wrong
    await Toolkit.afrom_mcp(ulr="a")  # wrong
    await Toolkit.afrom_fastmcp(object(), alowlist=[])  # wrong

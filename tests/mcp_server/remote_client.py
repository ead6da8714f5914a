"""Serves on an address that is not the loopback's, and calls it. It must be started in a new network namespace."""

import os
import subprocess
import sys

from toolhaft import ToolError, Toolkit

ADDRESS, OTHER_ADDRESS = "10.0.0.5", "10.0.0.6"
TOKEN = "0123456789abcdef"

assert os.readlink("/proc/self/ns/net") != os.environ["OUTER_NETWORK"]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for address in ADDRESS, OTHER_ADDRESS:
    subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "*"


def reach(address, token=TOKEN):
    try:
        with Toolkit.from_mcp(f"http://{address}:8765/mcp", headers={"Authorization": f"Bearer {token}"}) as client:
            return client.call("tree").status
    except ToolError as error:
        return error.message


def check_server():
    assert reach(ADDRESS) == "ok"
    assert "HTTP 401" in reach(ADDRESS, "wrong")
    assert "HTTP 403" in reach(OTHER_ADDRESS)
    health = subprocess.run(["curl", "--silent", f"http://{OTHER_ADDRESS}:8765/healthz"], capture_output=True)
    assert health.stdout == b'{"status":"ok"}'


with open("service.toml", "w") as settings:
    settings.write(f'host = "0.0.0.0"\nhttp_tokens.ann.token = "{TOKEN}"\n')
command = [sys.argv[1], "serve", "--config", "service.toml", "--http", "--allow-remote", "--allowed-hosts", ADDRESS]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        assert server.stderr.readline() == "toolhaft: serving MCP at http://0.0.0.0:8765/mcp\n"
        check_server()
    finally:
        server.terminate()
assert server.returncode == 0

kit = Toolkit(toolsets=["files"], allow_remote=True, allowed_hosts=[ADDRESS], http_token=TOKEN)
with kit.serve(host="0.0.0.0", wait=False):
    check_server()
print("passed")

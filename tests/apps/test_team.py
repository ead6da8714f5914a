"""A Node service and a Python worker share one settings file and one store, and one trace shows it all."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.builds import LAUNCHERS, NATIVE
from support.processes import eventually
from support.programs import run

TRACE, CLIENTS_SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def call_refund(url):
    meta = {
        "traceparent": f"00-{TRACE}-{CLIENTS_SPAN}-01",
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": "refund", "arguments": {"cents": 250}, "_meta": meta}
    headers = {"Authorization": "Bearer anns-token", "Content-Type": "application/json"}
    headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "refund"}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=120) as response:
        return json.load(response)["result"]["content"][0]["text"]


@contextlib.contextmanager
def running(*command):
    """Gives the program's first line of standard error, and ends it with SIGTERM."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline()
            process.terminate()
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
        finally:
            process.kill()


def test_a_call_waits_is_approved_from_the_command_line_and_is_traced(project, monkeypatch):
    shutil.copytree(Path(__file__).with_name("team"), project, dirs_exist_ok=True)
    monkeypatch.setenv("ANN_TOKEN", "anns-token")
    approvals = [NATIVE, "approvals", "--config", "toolhaft.toml"]
    with (
        ThreadPoolExecutor() as threads,
        running(LAUNCHERS["npm"], "serve", "--app", "service.mjs", "--http", "0") as serving,
        running(LAUNCHERS["wheel"], "worker", "--app", "payments.py"),
    ):
        answer = threads.submit(call_refund, re.search(r"http://\S+", serving)[0])
        eventually(lambda: json.loads(run(*approvals, "list", "--json").stdout))
        assert '{"cents":250}' in run(*approvals, "review", "--by", "bob", input="a\n").stdout
        assert answer.result() == "250 cents to ann"

    spans = [json.loads(line) for line in (project / "spans.jsonl").read_text().splitlines()]
    by_parent = {span["parent"]: span for span in spans}
    chain = [by_parent[CLIENTS_SPAN]]
    while chain[-1]["id"] in by_parent:
        chain.append(by_parent[chain[-1]["id"]])
    assert [
        (span["by"], span["name"], span["toolhaft.status"], span.get("toolhaft.approved_by")) for span in chain
    ] == [
        ("node", "execute_tool refund", "pending", None),
        ("node", "execute_tool refund", "ok", "bob"),
        ("python", "execute_tool refund", "ok", None),
        ("python", "execute_tool transfer", "ok", None),
    ]
    assert {(span["trace"], span["user.id"]) for span in spans} == {(TRACE, "ann")}

    audited = [json.loads(line) for line in (project / "audit.jsonl").read_text().splitlines()]
    assert {span["gen_ai.tool.call.id"] for span in spans} <= {record["call_id"] for record in audited}

"""An MCP server with no SDK, so that it can misbehave: `raw.py JOURNAL PORT|stdio [QUIRK...]`.

It appends each message that it gets to the file JOURNAL.
"""

import json
import os
import ssl
import subprocess
import sys
import threading
import uuid
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

JOURNAL, PLACE, *QUIRKS = sys.argv[1:]
OBJECT = {"type": "object"}
TOOLS = [{"name": name, "inputSchema": OBJECT} for name in ["reply", "wait", "die", "relist", "about", "spawn", "http"]]
NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
TOOLS.append({"name": "look", "description": "Looks.", "inputSchema": NUMBER, "annotations": {"readOnlyHint": True}})
if "half-emoji" in QUIRKS:
    TOOLS[-1]["description"] = "Cut \ud83d"
if "strict-reply" in QUIRKS:
    TOOLS[0]["outputSchema"] = NUMBER
SESSION = uuid.uuid4().hex
cancelled = defaultdict(threading.Event)
relisted = threading.Event()
# The errors that the next listings get.
refusals = []


def note(**entry):
    with open(JOURNAL, "a") as journal:
        journal.write(json.dumps(entry) + "\n")


def call(name, arguments, identity, token, send):
    """What follows `id` in the answer, or None for no answer."""
    for step in range(arguments.get("steps", 0)):
        progress = {"progressToken": token, "progress": step + 1, "total": arguments["steps"]}
        progress["message"] = arguments.get("message", "working")
        send({"method": "notifications/progress", "params": progress})
    for line in arguments.get("lines", []):
        send(line.replace("ID", json.dumps(identity)))
    if name == "reply":
        return arguments.get("answer")
    if name == "wait":
        cancelled[identity].wait(120)
        return None
    if name == "die":
        print(arguments.get("words", "out of memory"), file=sys.stderr, flush=True)
        os._exit(7)
    if name == "relist":
        TOOLS[:] = [tool for tool in TOOLS if tool["name"] != "look"] + arguments["tools"]
        refusals.extend([{"code": -32603, "message": "busy"}] * arguments.get("refusals", 0))
        relisted.set()
        if not arguments.get("quietly"):
            send({"method": "notifications/tools/list_changed"})
    if name == "spawn":
        subprocess.Popen(["sleep", arguments["marker"]], start_new_session=True)
    value = {"tool": name, "arguments": arguments}
    if name == "about":
        value = {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "args": QUIRKS}
    return {"result": {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}}


def page(cursor):
    if "endless" in QUIRKS:
        return {"result": {"tools": [], "nextCursor": "3"}}
    if refusals:
        return {"error": refusals.pop()}
    if cursor == "" and "empty-cursor-is-refused" in QUIRKS:
        return {"error": {"code": -32602, "message": "invalid cursor"}}
    goes_on = "empty-cursor-goes-on" in QUIRKS
    start = 3 if cursor == "" and goes_on else int(cursor or 0)
    if start + 3 < len(TOOLS):
        more = {"nextCursor": "" if start == 0 and goes_on else str(start + 3)}
    else:
        more = {"nextCursor": ""} if {"empty-cursor-starts-again", "empty-cursor-is-refused"} & set(QUIRKS) else {}
    return {"result": {"tools": TOOLS[start : start + 3], **more}}


def serve(message, send):
    method, parameters, answer = message.get("method"), message.get("params") or {}, None
    if method == "initialize":
        hello = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "raw", "version": "0"}}
        answer = {"result": {"protocolVersion": "2024-11-05" if "oldest" in QUIRKS else "2025-06-18", **hello}}
    elif method == "tools/list":
        answer = page(parameters.get("cursor"))
    elif method == "tools/call":
        token = parameters.get("_meta", {}).get("progressToken")
        answer = call(parameters["name"], parameters.get("arguments", {}), message["id"], token, send)
    elif method == "notifications/cancelled":
        cancelled[parameters["requestId"]].set()
    elif method and "id" in message and "deaf" not in QUIRKS:
        if "fragile" in QUIRKS:
            os._exit(1)
        answer = {"error": {"code": -32601, "message": "no such method"}}
    if answer and "mute" not in QUIRKS:
        send({"id": message["id"], **answer})


def encode(message):
    return (message if isinstance(message, str) else json.dumps({"jsonrpc": "2.0", **message})).encode()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self, status, body="", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        if "busy-stream" not in QUIRKS:
            return self.respond(405)
        # This is decided first, because a test changes the list as soon as it sees the note.
        is_busy = not relisted.is_set()
        note(method="GET")
        if is_busy:
            return self.respond(503)
        self.respond(200, content_type="text/event-stream")
        threading.Event().wait(120)

    def do_DELETE(self):
        note(method="DELETE")
        self.respond(200)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.startswith("/moved?"):
            return self.respond(307, location=self.path.partition("?")[2])
        if self.path.startswith("/status/"):
            return self.respond(int(self.path.split("/")[2]), f"Cannot POST {self.path} with\n{self.headers}")
        if self.headers.get("mcp-session-id", SESSION) != SESSION:
            refusal = {"id": None, "error": {"code": -32000, "message": "No valid session"}}
            status = 400 if "session-400" in QUIRKS else 404
            return self.respond(status, encode(refusal).decode(), content_type="application/json")
        note(**message, headers={name.lower(): value for name, value in self.headers.items()})
        if "id" not in message or "method" not in message:
            serve(message, None)
            return self.respond(202)
        if message.get("params", {}).get("name") == "http":
            return self.respond(**message["params"]["arguments"])
        if "json" in QUIRKS:
            self.respond(200, content_type="application/json", mcp_session_id=SESSION)
            return serve(message, lambda message: self.wfile.write(encode(message)))
        self.respond(200, content_type="text/event-stream", mcp_session_id=SESSION)
        serve(message, lambda message: self.wfile.write(b"data: " + encode(message) + b"\n\n"))


note(method="start", pid=os.getpid())
if PLACE == "stdio":
    print("Listening on standard input", flush=True)
    for line in sys.stdin:
        note(**(message := json.loads(line)))
        arguments = message, lambda message: os.write(1, encode(message) + b"\n")
        threading.Thread(target=serve, args=arguments, daemon=True).start()
    if "stubborn" in QUIRKS:
        os.execvp("sh", ["sh", "-c", 'trap "" TERM; sleep 120; :', *QUIRKS])
else:
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", int(PLACE)), Handler)
    if "tls" in QUIRKS:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*QUIRKS[-2:])
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()

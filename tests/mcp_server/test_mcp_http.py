"""What guards the HTTP server, and what it does with many clients."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.builds import NATIVE
from support.files import put
from support.processes import eventually, marked, new_marker
from support.programs import run
from wire import ERAS, STATELESS, HttpWire, code

MKDIR = "tools/call", {"name": "mkdir", "arguments": {"path": "new"}}


def refused(response):
    assert json.load(response)["error"]["code"] == -32600
    return response.status


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "localhost.example"])
def test_only_a_loopback_address_is_bound(host, root):
    assert "loopback" in run(NATIVE, "serve", "--http", f"{host}:0", cwd=root, code=2).stderr


def test_a_port_that_is_taken_is_named(root):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"127.0.0.1:{port}" in run(NATIVE, "serve", "--http", port, cwd=root, code=2).stderr


def test_host_and_origin_must_be_local(servers, era, root):
    wire = servers.connect("http", era)
    for name in "site.example", "localhost.site.example", "127.0.0.1.site.example", "site.example@localhost", "null":
        for headers in {"Host": name}, {"Origin": name}, {"Origin": f"http://{name}:80"}:
            assert refused(wire.post(*MKDIR, headers=headers)) == 403, headers
    assert list(root.iterdir()) == []
    for name in "localhost", "LOCALHOST:1", "127.0.0.1:3000", "[::1]:3000":
        assert wire.post(headers={"Host": name, "Origin": f"http://{name}"}).status == 200, name


def test_only_json_at_the_one_path_is_taken(servers, era, root):
    wire = servers.connect("http", era)
    assert refused(wire.post(*MKDIR, path="/")) == 404
    assert wire.post(*MKDIR, headers={"Content-Type": "text/plain"}).status == 415
    assert list(root.iterdir()) == []
    assert wire.post(path="/mcp/").status == 200
    for accepted in None, "*/*", "application/json, text/event-stream;q=0.5":
        assert wire.post(headers={"Accept": accepted}).status == 200, accepted


@pytest.mark.parametrize("source", ["setting", "variable"])
def test_the_token_is_demanded_of_every_request(servers, era, source, root, monkeypatch):
    if source == "variable":
        monkeypatch.setenv("TOOLHAFT_HTTP_TOKEN", "secret")
    url = servers.url(http_token="secret" if source == "setting" else None)
    wire = servers.join(url, era, headers={"Authorization": "bearer secret"})
    for given in None, "Bearer secre", "Bearer secret2", "Bearer ", "Basic secret", "secret":
        response = wire.post(*MKDIR, headers={"Authorization": given})
        assert (refused(response), response.getheader("WWW-Authenticate")) == (401, "Bearer"), given
    for method in "GET", "DELETE":
        assert wire.open(None, method=method, headers={"Authorization": None}).getresponse().status == 401
    assert wire.call("tree")["structuredContent"]["entries"] == []


def test_an_empty_token_stops_the_start(root):
    ended = run(NATIVE, "serve", "--http", "0", cwd=root, env={"TOOLHAFT_HTTP_TOKEN": ""}, code=2)
    assert "TOOLHAFT_HTTP_TOKEN" in ended.stderr


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(servers, era):
    wire = servers.connect("http", era, limits={"http_body_bytes": 4096})
    message = wire.message("tools/list")
    data = json.dumps(message).encode()
    assert wire.open(data.ljust(4096), message).getresponse().status == 200
    for body in data.ljust(4097), data.ljust(20 << 20), iter([data, *[b" " * (1 << 20)] * 20]):
        assert refused(wire.open(body, message).getresponse()) == 413
    assert code(wire.call("tree")) is None


def test_calls_past_the_limit_are_refused_until_one_ends(servers, era, root):
    wire, markers = servers.connect("http", era, toolsets=["files", "shell"], limits={"http_calls": 2}), []
    for _ in range(2):
        markers.append(new_marker())
        reply = wire.start("bash", {"command": f"sleep {markers[-1]}", "timeout": 0})
    eventually(lambda: all(map(marked, markers)))
    assert refused(wire.post(*MKDIR)) == 503
    assert "read" in wire.tools() and list(root.iterdir()) == []
    wire.cancel(reply)
    eventually(lambda: "result" in wire.request(*MKDIR))


def test_ending_a_session_cancels_its_calls_and_no_others(servers):
    url, markers = servers.url(toolsets=["shell"]), [new_marker(), new_marker()]
    wires = [servers.join(url, ERAS[0]) for _ in markers]
    for wire, marker in zip(wires, markers, strict=True):
        wire.start("bash", {"command": f"sleep {marker}", "timeout": 0})
    eventually(lambda: all(map(marked, markers)))
    assert wires[0].open(None, method="DELETE").getresponse().status == 204
    eventually(lambda: not marked(markers[0]))
    assert (wires[0].post().status, bool(marked(markers[1]))) == (404, True)


def test_sessions_that_were_never_ended_make_room_for_new_ones(servers):
    url = servers.url()
    listening, oldest = servers.join(url, ERAS[0]), servers.join(url, ERAS[0])
    listening.follow_changes()
    client = {"name": "tests", "version": "0"}
    hello = {"protocolVersion": ERAS[0], "capabilities": {}, "clientInfo": client}
    for _ in range(4096):
        with HttpWire(url, ERAS[0], {}).post("initialize", hello) as response:
            assert response.status == 200
    assert (oldest.post().status, listening.post().status) == (404, 200)


def test_many_clients_each_get_their_own_answers(servers, era, root):
    put(root, {str(client): "".join(f"{client}.{line}\n" for line in range(1, 11)) for client in range(20)})
    url = servers.url()

    def work(client):
        wire = servers.join(url, era)
        pages = [wire.call("read", {"path": str(client), "offset": line, "limit": 1}) for line in range(1, 11)]
        return "".join(page["structuredContent"]["text"] for page in pages)

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(work, range(20))) == [(root / str(client)).read_text() for client in range(20)]


def test_a_galet_settings_file_serves_its_seven_tools_at_the_usual_address(servers, root):
    try:
        socket.create_server(("127.0.0.1", 8765)).close()
    except OSError:
        pytest.skip("port 8765 is taken")
    folders = {"storage_root": str(root / "store"), "sandbox_root": str(root / "work")}
    put(root, {"galet-mcp.json": json.dumps(folders | {"account": "ann", "storage_namespace": "notes"})})
    url = servers.url([NATIVE, "serve", "--config", "galet-mcp.json"])
    assert url == "http://127.0.0.1:8765/mcp"
    for era in ERAS[0], STATELESS:
        wire = servers.join(url, era)
        assert wire.tools().keys() == {
            *("file_load", "file_save", "patch_apply", "execute_command", "execute_command2"),
            *("generate_svg", "generate_image"),
        }
        wire.call("file_save", {"path": "era", "file_content": era})
        assert (root / "store/notes/era").read_text() == era

"""Tokens that stand for callers, allowed hosts, and each caller's limits."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.builds import LAUNCHERS, NATIVE
from support.files import put
from support.processes import eventually
from support.programs import run
from toolhaft import SetupError, Toolkit
from wire import HANDSHAKES, STATELESS, HttpWire, code

ANN, BOB = "ann-0123456789abcdef", "bob-0123456789abcdef"
TOKENS = {"ann": {"token": ANN}, "bob": {"token": BOB}}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def status(url, headers=None, **options):
    wire = HttpWire(url, STATELESS, {}, headers)
    with wire.post(**options) as response:
        return response.status


def test_each_token_is_a_caller_with_its_own_roots_and_permissions(servers, era, root, monkeypatch):
    put(root, {"ann/name": "ann", "bob/name": "bob"})
    monkeypatch.setenv("ANN_TOKEN", f"{ANN}\n")
    tokens = {
        "ann": {"token": "${ANN_TOKEN}", "roots": ["root/ann"]},
        "bob": {
            "sha256": hashlib.sha256(BOB.encode()).hexdigest().upper(),
            "roots": ["root/bob"],
            "principal": ["files.read"],
        },
        "ann-reading": {"token": "reading", "user_id": "ann", "read_only": True},
    }
    url = servers.url(toolsets=["files", "shell"], roots=["root"], http_tokens=tokens, audit_log="audit.jsonl")
    ann, bob, reader = (servers.join(url, era, headers=bearer(token)) for token in (ANN, BOB, "reading"))

    for wire, name in (ann, "ann"), (bob, "bob"):
        assert name in wire.call("read", {"path": "name"})["content"][0]["text"]
    assert code(ann.call("read", {"path": "../bob/name"})) == "denied"
    assert ("write" in ann.tools(), "write" in bob.tools(), "write" in reader.tools()) == (True, False, False)
    peek = ann.call("cmd", {"command": "cat ../bob/name ../../settings.json; env"})["content"][0]["text"]
    assert ("reading" in peek, ANN in peek, "No such file" in peek) == (False, False, True), peek
    assert [status(url, headers) for headers in (None, bearer(ANN[:-1]), bearer("${ANN_TOKEN}"))] == [401] * 3
    users = [json.loads(line)["user_id"] for line in (root.parent / "audit.jsonl").read_text().splitlines()]
    assert users == ["ann", "bob", "ann", "ann"]


@pytest.mark.parametrize(
    "tokens", [{"http_tokens": TOKENS}, {"http_token": ANN, "http_tokens": {"bob": {"token": "${BOB_TOKEN}"}}}]
)
def test_a_settings_file_that_spells_out_tokens_cannot_be_read(root, tokens):
    (root / "kit.json").write_text(json.dumps({"toolsets": ["files"], "roots": ["."], **tokens}))
    assert Toolkit(config=root / "kit.json").call("read", {"path": "kit.json"}).error.code == "denied"


def test_a_session_is_its_callers_alone(servers):
    url = servers.url(http_tokens=TOKENS)
    ann = servers.join(url, HANDSHAKES[-1], headers=bearer(ANN))
    assert ann.post(headers=bearer(BOB)).status == 404


def test_the_hosts_caller_function_can_only_narrow_a_tokens_caller():
    kit = Toolkit(http_tokens=TOKENS)
    with kit.serve(port=0, wait=False, caller=lambda request: {"user_id": request.headers["x-user"]}) as server:
        assert [status(server.url, bearer(ANN) | {"X-User": user}) for user in ("ann", "bob")] == [200, 401]


def test_a_client_of_a_shared_server_cannot_name_wider_roots(servers, root):
    put(root.parent, {"outside/secret": "x"})
    for settings in {"http_tokens": TOKENS}, {"http_token": ANN, "allowed_hosts": ["tools.example.test"]}:
        wire = servers.join(servers.url(**settings), HANDSHAKES[-1], {"roots": {}}, bearer(ANN))
        wire.answerers["roots/list"] = lambda: {"roots": [{"uri": (root.parent / "outside").as_uri()}]}
        assert code(wire.call("read", {"path": str(root.parent / "outside/secret")})) == "denied"


def test_host_and_origin_must_be_allowed(servers):
    hosts = ["Tools.example.test", "other.test:8443", "usual.test:443", "[2001:db8::1]"]
    url = servers.url(http_tokens=TOKENS, allowed_hosts=hosts)
    for headers, expected in [
        ({"Host": "tools.example.test"}, 200),
        ({"Host": "TOOLS.example.test:443", "Origin": "https://tools.example.test"}, 200),
        ({"Host": "other.test:8443"}, 200),
        ({"Host": "[2001:db8::1]:80"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "usual.test"}, 200),
        ({"Host": "usual.test:8443"}, 403),
        ({"Host": "sub.tools.example.test"}, 403),
        ({"Host": "tools.example.test@evil.test"}, 403),
        ({"Host": "tools.example.test", "Origin": "https://evil.test"}, 403),
        ({"Host": "tools.example.test", "Origin": "null"}, 403),
    ]:
        assert status(url, bearer(ANN) | headers) == expected, headers


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"allow_remote": True, "allowed_hosts": ["a.test"]}, "needs tokens"),
        ({"allowed_hosts": ["a.test"]}, "needs tokens"),
        ({"allow_remote": True, "http_tokens": TOKENS}, "needs `allowed_hosts`"),
        ({"allowed_hosts": ["a.test"], "http_token": "short"}, "`http_token`: a token for other machines needs 16"),
        ({"allowed_hosts": ["a.test"], "http_token": "${TOOLHAFT_HTTP_TOKEN}"}, "`http_token` cannot name a variable"),
        ({"allowed_hosts": ["*"], "http_tokens": TOKENS}, "takes whole names"),
        ({"allowed_hosts": ["https://a.test"], "http_tokens": TOKENS}, "takes whole names"),
        ({"allowed_hosts": ["a.test:https"], "http_tokens": TOKENS}, "takes whole names"),
        ({"http_tokens": {"a": {"token": ANN}, "b": {"token": ANN}}}, "`http_tokens.b`: another entry has the same"),
        ({"http_tokens": {"a": {}}}, "`http_tokens.a`: give either `token`, or its `sha256`"),
        ({"http_tokens": {"a": {"token": " "}}}, "not empty"),
        ({"http_tokens": {"a": {"sha256": hashlib.sha256().hexdigest()}}}, "that of an empty token"),
        ({"http_tokens": {"a": {"token": "${UNSET_TOKEN}"}}}, "the variable UNSET_TOKEN is not set"),
        ({"http_tokens": {"a": {"token": "${HOME}"}}}, "every caller's commands would get the variable HOME"),
        ({"http_tokens": {"a": {"token": "${A_TOKEN:-default}"}}}, "one `${NAME}`"),
        ({"http_tokens": {"a": {"token": "x${A_TOKEN}"}}}, "one `${NAME}`"),
        ({"http_tokens": {"a": {"token": ANN, "roots": ["/"]}}}, "`http_tokens.a`"),
        ({"http_tokens": {"a": {"token": ANN, "root": ["."]}}}, "Did you mean `roots`?"),
        ({"limits": {"http_calls_per_caller": 0}}, "must be at least 1"),
    ],
)
def test_a_server_that_would_be_open_does_not_start(root, settings, words):
    (root / "kit.json").write_text(json.dumps(settings))
    refused = run(NATIVE, "serve", "--config", "kit.json", "--http", "0", cwd=root, code=2).stderr
    assert (words in refused, ANN in refused) == (True, False), refused


def test_another_address_needs_allow_remote():
    with pytest.raises(SetupError, match=r"must be a loopback address.*needs `allow_remote`"):
        Toolkit(host="0.0.0.0")
    with pytest.raises(SetupError, match="must be an IP address"):
        Toolkit(host="tools.example.test", allow_remote=True)


def test_it_serves_another_address_in_a_network_of_its_own(root):
    isolate = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    outer = {"OUTER_NETWORK": os.readlink("/proc/self/ns/net")}
    script = Path(__file__).with_name("remote_client.py")
    assert run(*isolate, sys.executable, script, NATIVE, cwd=root, env=outer).stdout == "passed\n"


def test_one_caller_cannot_take_the_others_calls(servers, era, root):
    url = servers.url(host=True, http_tokens=TOKENS, limits={"http_calls_per_caller": 2})
    ann, bob = (servers.join(url, era, headers=bearer(token)) for token in (ANN, BOB))
    waiting = [ann.start("wait", {"name": name}) for name in "ab"]
    eventually(lambda: (root / "a.started").exists() and (root / "b.started").exists())

    addition = {"name": "add", "arguments": {"left": 1, "right": 2}}
    with ann.post("tools/call", addition) as refused:
        assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
        assert "`limits.http_calls_per_caller`" in refused.read().decode()
    assert bob.call("add", addition["arguments"])["structuredContent"] == {"result": 3}
    ann.cancel(waiting[0])
    eventually(lambda: ann.post("tools/call", addition).status == 200)


def test_a_callers_new_session_ends_its_own_idlest_and_nobody_elses(servers):
    url = servers.url(http_tokens=TOKENS, limits={"http_sessions_per_caller": 2})
    bob, *anns = (servers.join(url, HANDSHAKES[-1], headers=bearer(token)) for token in (BOB, ANN, ANN, ANN))
    assert [wire.post().status for wire in (bob, *anns)] == [200, 404, 200, 200]

    for wire in anns[1:]:
        wire.follow_changes()
    hello = {"protocolVersion": HANDSHAKES[-1], "capabilities": {}, "clientInfo": {"name": "tests", "version": "0"}}
    assert HttpWire(url, HANDSHAKES[-1], {}, bearer(ANN)).post("initialize", hello).status == 429


def test_one_caller_cannot_hold_every_connection(servers):
    url = servers.url(http_tokens=TOKENS, limits={"http_calls_per_caller": 1, "http_sessions_per_caller": 1})
    for _ in range(3):
        servers.join(url, STATELESS, headers=bearer(ANN)).follow_changes()
    assert (status(url, bearer(ANN)), status(url, bearer(BOB))) == (429, 200)


def test_a_kit_in_front_of_an_app_keeps_the_apps_tokens_and_hosts(root, tmp_path):
    put(root, {"ann/name": "ann"})
    tokens = {"ann": {"token": "${ANN_TOKEN}", "roots": [str(root / "ann")]}}
    settings = {"toolsets": ["files"], "roots": [str(root)], "http_tokens": tokens, "allowed_hosts": ["a.test"]}
    folder = tmp_path / "elsewhere"
    put(folder, {"front.json": '{"ask": ["write"]}'})
    command = [LAUNCHERS["wheel"], "serve", "--app", "app.py", "--config", "front.json", "--http", "0"]

    put(folder, {"app.py": f"import toolhaft\nkit = toolhaft.Toolkit(**{settings}, env={{'pass': ['ANN_TOKEN']}})"})
    assert "would get the variable" in run(*command, cwd=folder, env={"ANN_TOKEN": ANN}, code=2).stderr

    put(folder, {"app.py": f"import toolhaft\nkit = toolhaft.Toolkit(**{settings})"})
    environment = os.environ | {"ANN_TOKEN": ANN}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            assert [status(url, {"Host": "a.test"} | token) for token in (bearer(ANN), {})] == [200, 401]
        finally:
            server.kill()

"""`sandbox.allow_hosts` and asking for more, against servers on loopback. `own_network.py` has the cases with names."""

import contextlib
import json
import socket
import sys
import threading

import pytest
from support.builds import NATIVE
from support.interfaces import open_interface
from support.processes import eventually
from support.programs import run
from toolhaft import Decision, SetupError

pytestmark = [pytest.mark.keeper, pytest.mark.usefixtures("bubblewrap", "no_host_proxy")]

CLIENTS = {
    "http": "curl -sSf {}",
    "connect": "curl -sSf --proxytunnel {}",
    "socks": 'curl -sSf --socks5-hostname "${{ALL_PROXY#http://}}" {}',
}


def bash(view, command, **arguments):
    return view.call("bash", {"command": command, **arguments})


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_listed_port_is_reached_and_any_other_is_reported(make_kit, serve, client):
    listed, other = serve(), serve()
    kit = make_kit(sandbox={"allow_hosts": [listed.address]})
    reached = bash(kit, client.format(listed.address))
    assert (reached.value["stdout"], reached.value.get("blocked")) == ("walnut\n", None)
    for destination, spelt in [(other.address,) * 2, ("files.example.test:80", "Files.Example.Test.")]:
        refused = bash(kit, client.format(spelt))
        assert (refused.error.code, refused.value["blocked"]) == ("command_failed", [destination])
        assert destination in refused.text and "sandbox.allow_hosts" in refused.text
    assert other.requests == []


def test_a_program_that_ignores_the_proxy_reaches_a_listed_port_and_nothing_else(make_kit, serve):
    listed, other = serve(), serve()
    kit = make_kit(sandbox={"allow_hosts": [listed.address]})
    assert bash(kit, f"curl -sS --noproxy '*' {listed.address}").value["stdout"] == "walnut\n"
    assert bash(kit, f"curl -sS localhost:{listed.port}").value["stdout"] == "walnut\n"
    direct = bash(kit, f"curl -sS --noproxy '*' {other.address}")
    assert not direct.ok and "HTTPS_PROXY" in direct.text and other.requests == []
    assert bash(kit, "tail -n +3 /proc/net/dev | grep -c -E '^ *(eth|en|wl)'").value["stdout"] == "0\n"
    assert "not supported" in bash(kit, f"{sys.executable} -c 'import socket; socket.socket(socket.AF_VSOCK)'").text


def test_a_name_for_the_hosts_loopback_needs_its_address_listed(make_kit, serve):
    site = serve()
    url = f"localhost:{site.port}"
    assert bash(make_kit(sandbox={"allow_hosts": ["localhost", "*"]}), f"curl {url}").value["blocked"] == [url]
    assert site.requests == []
    assert bash(make_kit(sandbox={"allow_hosts": ["127.0.0.1"]}), f"curl -s {url}").value["stdout"] == "walnut\n"


def test_each_request_on_one_connection_is_judged_and_passed_on_whole(make_kit, serve, root):
    listed, other = serve(), serve()
    (root / "big").write_bytes(bytes(range(256)) * 20_000)
    kit = make_kit(sandbox={"allow_hosts": [listed.address]})
    mixed = bash(kit, f"curl -s -H 'Host: inner.test' -U me:secret {listed.address} {other.address} {listed.address}")
    assert (mixed.value["stdout"], mixed.value["blocked"]) == ("walnut\nwalnut\n", [other.address])
    line, headers = listed.requests[0]
    assert (line, headers["Host"], headers["Proxy-Authorization"]) == ("GET / HTTP/1.1", "inner.test", None)
    assert bash(kit, f"curl -s --data-binary @big {listed.address} | cmp - big").ok


def test_a_refusal_belongs_to_the_job_that_met_it(make_kit):
    kit = make_kit(sandbox={"allow_hosts": []})
    job = kit.run("bash", command="until test -e go; do sleep 0.02; done; curl -s a.test", timeout=0.05)["id"]
    assert bash(kit, "touch go; curl -s b.test; sleep 0.2").value["blocked"] == ["b.test:80"]
    assert kit.run("ps", id=job, wait=20)["blocked"] == ["a.test:80"]
    many = bash(kit, "curl -s 'host[1-100].test' > /dev/null")
    assert len(many.value["blocked"]) == 20 and "first 20" in many.text


def test_a_server_that_is_still_starting_is_waited_for_and_may_switch_protocols(make_kit, root):
    (root / "server.js").write_text("""
        const switched = "HTTP/1.1 101 Switching\\r\\nConnection: Upgrade\\r\\nUpgrade: echo\\r\\n\\r\\nwalnut";
        const server = require("http").createServer().on("upgrade", (_, socket) => socket.end(switched));
        require("fs").writeFileSync("starting", "");
        setTimeout(() => server.listen(8011, "127.0.0.1"), 300);
    """)
    request = r"GET http://localhost:8011/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n"
    talk = f"exec 3<> /dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{request}' >&3; cat <&3"
    kit = make_kit(sandbox={"allow_hosts": []})
    # The proxy waits only three seconds, which Node's own start must not use up.
    start = "node server.js > /dev/null & until test -e starting; do sleep 0.02; done"
    ended = kit.run("bash", command=f"{start}; {talk}", kill_after=20)
    assert ended["stdout"].startswith("HTTP/1.1 101") and ended["stdout"].endswith("walnut") and "blocked" not in ended


def test_a_jobs_port_closes_with_it(make_kit):
    kit = make_kit(sandbox={"allow_hosts": []})
    for _ in range(30):
        bash(kit, "true")
    assert int(bash(kit, "grep -c ' 0A ' /proc/net/tcp").value["stdout"]) < 5


def test_nonsense_sent_to_the_proxy_harms_no_later_connection(make_kit, serve):
    site = serve()
    kit = make_kit(sandbox={"allow_hosts": [site.address]})
    for sent in [
        r"\x05",
        r"\x05\x01\x00\x05\x01\x00\x03\x00",
        r"\x16\x03",
        r"GET / HTTP/1.1\r\n\r\n",
        r"CONNECT a\r\n",
    ]:
        assert bash(kit, f"printf '{sent}' > /dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; curl -sf {site.address}").ok


def test_the_approver_is_asked_once_for_each_caller_and_the_grant_is_audited(make_kit, serve, root):
    site, asked, log = serve(), [], root.parent / "audit"

    def approver(request):
        asked.append(request)
        return len(asked) == 1 or Decision("deny", reason="not for you")

    kit = make_kit(sandbox={"allow_hosts": [], "on_block": "ask"}, approver=approver, audit_log=log)
    me, other = kit.bind(user_id="a"), kit.bind(user_id="b")
    fetch = f"curl -sf {site.address} & curl -sf {site.address} && wait"
    for _ in range(2):
        allowed = bash(me, fetch)
        assert (allowed.value["stdout"], allowed.value.get("blocked")) == ("walnut\n" * 2, None)
    [request] = asked
    assert (request.tool, request.arguments) == ("sandbox:connect", {"host": "127.0.0.1", "port": site.port})
    assert site.address in request.message and "curl -sf" in request.message

    refused = bash(other, f"curl -sf {site.address} || curl -sf {site.address}")
    assert refused.value["blocked"] == [site.address] and "not for you" in refused.text and len(asked) == 2
    lines = [line for line in map(json.loads, log.read_text().splitlines()) if line["tool"] == "sandbox:connect"]
    assert [(line["user_id"], line["arguments"], line.get("approved"), line["code"]) for line in lines] == [
        ("a", request.arguments, True, None),
        ("b", request.arguments, None, "denied"),
    ]


@pytest.mark.parametrize("whose", ["its own", "another job's"])
def test_a_host_port_with_the_number_of_a_jobs_proxy_still_leads_to_the_host(make_kit, serve, whose):
    kit = make_kit(sandbox={"allow_hosts": [], "on_block": "ask"}, approver=lambda request: True)
    command = 'echo "${HTTP_PROXY##*:}"; read address; curl -sS "$address"'
    site = None
    while site is None:
        job = kit.run("bash", command=command, interactive=True)["id"]
        port = int(kit.run("ps", id=job, until=r"\d+", wait=20)["stdout"])
        # The host may be using that port for something else.
        with contextlib.suppress(OSError):
            site = serve(port=port)
    if whose == "its own":
        kit.run("send", id=job, input=f"{site.address}\n")
        ended = kit.run("ps", id=job, wait=20)
    else:
        ended = kit.run("bash", command=f"curl -sS {site.address}")
    assert ended["stdout"].endswith("walnut\n")


def test_with_no_approver_or_a_broken_one_the_answer_is_no(make_kit, serve):
    site = serve()
    for approver in None, lambda request: 1 / 0, lambda request: Decision("allow", arguments={"host": "other"}):
        kit = make_kit(sandbox={"allow_hosts": [], "on_block": "ask"}, approver=approver)
        assert bash(kit, f"curl -s {site.address}").value["blocked"] == [site.address]
    assert site.requests == []


def test_a_background_job_can_ask_and_a_question_ends_with_its_job(make_kit, serve, root):
    site, answer = serve(), threading.Event()

    def approver(request):
        (root / "asked").touch()
        return answer.wait(20)

    kit = make_kit(sandbox={"allow_hosts": [], "on_block": "ask"}, approver=approver)
    try:
        impatient = bash(kit, f"curl -s {site.address} & until test -e asked; do sleep 0.02; done; kill $!; wait $!")
        assert impatient.value["blocked"] == [site.address] and "approver" in impatient.text
        job = kit.run("bash", command=f"sleep 0.2; curl -s {site.address}", timeout=0.05)["id"]
        eventually(lambda: kit.run("ps", id=job).get("blocked"))
    finally:
        answer.set()
    ended = kit.run("ps", id=job, wait=20)
    assert (ended["stdout"], ended.get("blocked")) == ("walnut\n", None)


def test_a_deferred_connection_waits_for_a_decision_in_the_store(make_kit, serve, root):
    site = serve()
    settings = {"approver": "defer", "store": f"file:{root.parent}/store.db"}
    kit = make_kit(sandbox={"allow_hosts": [], "on_block": "ask"}, **settings)
    job = kit.run("bash", command=f"curl -s {site.address}", timeout=0.05)["id"]
    [waiting] = eventually(kit.approvals.list)
    kit.approvals.approve(waiting.id)
    assert kit.run("ps", id=job, wait=20)["stdout"] == "walnut\n"


def test_waiting_for_ones_own_server_asks_nobody(make_kit):
    asked = []
    kit = make_kit(sandbox={"allow_hosts": [], "on_block": "ask"}, approver=asked.append)
    # No other program is given this port. It still counts as free, since it can be shared and nothing listens on it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        job = kit.run("bash", command=f"curl -s 127.0.0.1:{reserved.getsockname()[1]}", timeout=0.05)["id"]
        eventually(lambda: kit.run("ps", id=job).get("blocked"))
        assert "Nothing in the sandbox listens" in kit.call("ps", {"kill": job}).text and not asked


@pytest.mark.parametrize("sandbox", [{"backend": "landlock"}, {"mode": "off"}])
def test_commands_are_refused_where_the_list_cannot_be_enforced(make_kit, sandbox):
    refused = bash(make_kit(sandbox=sandbox | {"allow_hosts": ["example.org"]}), "true")
    assert refused.error.code == "denied" and "sandbox.allow_hosts" in refused.text


@pytest.mark.parametrize(
    ("sandbox", "message"),
    [
        ({"allow_hosts": ["https://example.org/"]}, "is not a host"),
        ({"allow_hosts": "example.org"}, "must be a list"),
        ({"allow_hosts": [], "network": False}, "Leave one of them out"),
        ({"allow_hosts": [], "backend": "landlock", "mode": "required"}, "ports alone"),
        ({"on_block": "allow"}, "deny, ask"),
        ({"sockets": ["@docker"]}, "abstract"),
        ({"memory_mb": 0}, "1 or more"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(make_kit, sandbox, message):
    with pytest.raises(SetupError, match=message):
        make_kit(sandbox=sandbox)


def test_every_interface_reports_the_same(interface_name, serve, root):
    listed, other = serve(), serve()
    settings = {"toolsets": ["shell"], "roots": [str(root)], "sandbox": {"allow_hosts": [listed.address]}}
    (root.parent / "settings.json").write_text(json.dumps(settings))
    with open_interface(interface_name, root.parent / "settings.json") as kit:
        outcome = kit.call("cmd", {"command": f"curl -s {other.address}; curl -s {listed.address}"})
    assert (outcome["value"]["stdout"], outcome["value"]["blocked"]) == ("walnut\n", [other.address])


def test_the_command_line_takes_hosts(serve, root):
    site = serve()
    call = [NATIVE, "call", "cmd", json.dumps({"command": f"curl -s {site.address}"}), "--toolsets", "shell"]
    assert run(*call, "--sandbox-allow-host", site.address, cwd=root).stdout == "walnut\n"
    assert "sandbox.allow_hosts" in run(*call, "--sandbox-allow-host", "example.org", cwd=root, code=1).stdout

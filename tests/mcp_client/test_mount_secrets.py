"""Secrets reach their server and nothing else."""

import json
import sys

import pytest
from support.builds import NATIVE
from support.programs import run
from toolhaft import SetupError

SECRET = "hunter2-walnut"


def test_a_child_gets_its_entrys_variables_and_none_of_the_hosts_secrets(mount, start_raw, monkeypatch, root):
    monkeypatch.setenv("HOST_TOKEN", SECRET)
    monkeypatch.setenv("COLOUR", "red")
    env = {"API_KEY": "<${HOST_TOKEN}>", "MODE": "${NOT_SET_ANYWHERE:-fast}", "PRICE": "$5 ${", "PORT": 80}
    about = mount({**start_raw("stdio").entry, "env": env, "cwd": str(root)}).run("about")
    found = [about["env"].get(name) for name in [*env, "COLOUR", "HOST_TOKEN"]]
    assert (found, about["cwd"]) == ([f"<{SECRET}>", "fast", "$5 ${", "80", "red", None], str(root))


def test_headers_go_with_every_request(mount, start_raw, monkeypatch):
    monkeypatch.setenv("HOST_TOKEN", SECRET)
    raw = start_raw("http")
    assert mount({**raw.entry, "headers": {"Authorization": "Bearer ${HOST_TOKEN}"}}).call("about").ok
    for method in "initialize", "tools/list", "tools/call":
        assert raw.heard(method)[0]["headers"]["authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize("status", [400, 401, 403, 404, 500, "down"])
def test_an_error_quotes_no_secret_although_the_server_does(mount, start_raw, status):
    raw = start_raw("http")
    if status == "down":
        raw.kill()
    url = f"http://user:{SECRET}-1@127.0.0.1:{raw.port}/status/{status}/{SECRET}-2?key={SECRET}-3"
    with pytest.raises(SetupError) as refusal:
        mount({"url": url, "headers": {"X-Key": f"{SECRET}-4"}})
    told = str(refusal.value)
    assert "walnut" not in told and "Basic" not in told and "rmcp" not in told
    assert f"127.0.0.1:{raw.port}" in told and ("refused" if status == "down" else f"HTTP {status}") in told


@pytest.mark.parametrize(
    "entry",
    [
        {"url": f"htp://HOST/{SECRET}"},
        {"url": "http://HOST/", "headers": {"X-Key": f"{SECRET}\n."}},
        {"url": "http://HOST/", "headers": {f"X-Key: {SECRET}": ""}},
        {"url": "http://HOST/", "headers": f"X-Key: {SECRET}"},
        {"command": "sh", "env": f"KEY={SECRET}"},
        {"command": "sh", "args": f"--key {SECRET}"},
        {"command": f"absent-program --key {SECRET}"},
        {"command": "sh", "args": ["-c", "echo bad key $API_KEY >&2"], "env": {"API_KEY": SECRET}},
    ],
)
def test_a_bad_entry_is_refused_without_its_secret(mount, start_raw, entry):
    if "url" in entry:
        entry = {**entry, "url": entry["url"].replace("HOST", f"127.0.0.1:{start_raw('http').port}")}
    with pytest.raises(SetupError, match=r"mcp_servers\.peer") as refusal:
        mount(entry)
    assert "walnut" not in str(refusal.value)


def test_a_redirect_is_followed_only_within_its_origin(mount, start_raw):
    raw, other = start_raw("http"), start_raw("http")
    assert mount({"url": f"http://127.0.0.1:{raw.port}/moved?/mcp"}).call("about").ok
    with pytest.raises(SetupError, match="307"):
        mount({"url": f"http://127.0.0.1:{raw.port}/moved?{other.url}", "headers": {"X-Key": SECRET}})
    assert len(other.journal.read_text().splitlines()) == len(other.heard("start"))


@pytest.mark.skipif(sys.platform != "linux", reason="SSL_CERT_FILE is how Linux names its authorities")
def test_https_needs_a_trusted_certificate_for_the_right_name(start_raw, tmp_path):
    def certify(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options, cwd=tmp_path)

    certify("authority")
    certify("stranger")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certify("server", "-CA", "authority.pem", "-CAkey", "authority.key", *extensions)
    raw = start_raw("http", "tls", tmp_path / "server.pem", tmp_path / "server.key")

    def call(host, trusted, code):
        words = ["call", "--url", f"https://{host}:{raw.port}/mcp", "look", '{"number": 1}']
        return run(NATIVE, *words, code=code, env={"SSL_CERT_FILE": f"{tmp_path}/{trusted}.pem"})

    assert "certificate" in call("127.0.0.1", "stranger", 3).stderr
    assert "certificate" in call("localhost", "authority", 3).stderr
    assert not raw.heard("initialize")
    assert json.loads(call("127.0.0.1", "authority", 0).stdout)["tool"] == "look"


def test_the_password_in_a_url_reaches_the_server_and_is_masked_in_all_that_it_says(mount, start_raw, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://shop:{SECRET}-1@db/shop")
    events = []
    kit = mount(start_raw("stdio", f"redis://:{SECRET}-2@cache").entry, on_event=events.append)
    about = kit.call("about")
    assert about.value["env"]["DATABASE_URL"] == "postgres://shop:[redacted]@db/shop"
    assert about.value["args"] == ["redis://:[redacted]@cache"] and "walnut" not in about.text
    said = f"{SECRET}-1 was refused"
    failures = [
        {"result": {"isError": True, "content": [{"type": "text", "text": said}], "structuredContent": {said: said}}},
        {"error": {"code": -32603, "message": said, "data": [said]}},
    ]
    for answer in failures:
        told = json.dumps(kit.call("reply", {"answer": answer, "steps": 1, "message": said}).to_dict())
        assert "[redacted] was refused" in told and "walnut" not in told
    assert [event.message for event in events] == ["[redacted] was refused"] * 2

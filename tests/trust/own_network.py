"""Real clients and named hosts. `test_other_machines.py` runs this in a network namespace, with its own /etc/hosts."""

import base64
import hashlib
import io
import json
import socket
import ssl
import sys
import tarfile
import threading

import pytest
from namespace import PRIVATE, PUBLIC
from sandbox_servers import copy
from support import files
from support.programs import commit, run
from test_sandbox_work import wheel

__all__ = ["wheel"]
pytestmark = pytest.mark.usefixtures("bubblewrap", "no_host_proxy")


@pytest.fixture(autouse=True, scope="module")
def only_in_a_namespace():
    assert socket.gethostbyname("packages.example.test") == PUBLIC


@pytest.fixture
def secure(serve, root, monkeypatch):
    """An HTTPS server for packages.example.test, which every client is told to trust."""
    key, certificate, name = root.parent / "key.pem", root.parent / "certificate.pem", "packages.example.test"
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    run("openssl", "req", "-x509", "-nodes", *curve, *subject, "-keyout", key, "-out", certificate)
    for variable in ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile", "CARGO_HTTP_CAINFO"]:
        monkeypatch.setenv(variable, str(certificate))
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    site = serve(PUBLIC, tls=context)
    site.url = f"https://{name}:{site.port}"
    return site


@pytest.fixture
def work(make_kit, home):
    def output(command, roots=None):
        kit = make_kit(sandbox={"allow_hosts": ["*.example.test"]}).bind(roots=roots)
        ended = kit.run("bash", command=f"set -e; {command}", timeout=0, kill_after=100)
        assert "blocked" not in ended
        return ended["stdout"]

    return output


def archive(contents):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def test_git_clones(work, secure, tmp_path, home):
    commit(tmp_path / "source", {"a": "walnut\n"})
    run("git", "clone", "--bare", tmp_path / "source", tmp_path / "site/project.git")
    run("git", "update-server-info", cwd=tmp_path / "site/project.git")
    files.put(home, {".gitconfig": "[http]\nproxy = http://127.0.0.1:1\n"})
    assert work(f"git clone -q {secure.url}/project.git; cat project/a") == "walnut\n"


def test_pip_installs(work, secure, wheel, tmp_path):
    files.put(tmp_path / "site", {"simple/greeter/index.html": f'<a href="/{wheel.name}">{wheel.name}</a>'})
    wheel.rename(tmp_path / "site" / wheel.name)
    install = f"{sys.executable} -m pip install -q --disable-pip-version-check --index-url {secure.url}/simple"
    assert work(f"{install} --target here greeter; PYTHONPATH=here here/bin/greeter") == "hello\n"


def test_npm_installs(work, secure, root, tmp_path):
    manifest = {"name": "greeter", "version": "1.0.0"}
    packed = archive({"package/package.json": json.dumps(manifest), "package/index.js": "console.log('hello')"})
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{secure.url}/greeter.tgz"}}}
    files.put(tmp_path / "site", {"greeter": json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": versions})})
    (tmp_path / "site/greeter.tgz").write_bytes(packed)
    files.put(root, {"package.json": "{}"})
    options = f"--silent --no-audit --no-update-notifier --registry {secure.url}"
    assert work(f"npm install {options} greeter; node -e 'require(\"greeter\")'") == "hello\n"


@pytest.fixture
def rustup(monkeypatch):
    """Keeps the toolchain within reach once the home folder has moved."""
    monkeypatch.setenv("RUSTUP_HOME", run("rustup", "show", "home").stdout.strip())
    monkeypatch.delenv("CARGO_HOME", raising=False)


@pytest.mark.parametrize("roots", [None, ["."]])
def test_cargo_fetches(rustup, work, secure, root, tmp_path, home, roots):
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    packed = archive({"greeter-1.0.0/Cargo.toml": package.format("greeter"), "greeter-1.0.0/src/lib.rs": ""})
    entry = {
        "name": "greeter",
        "vers": "1.0.0",
        "deps": [],
        "features": {},
        "cksum": hashlib.sha256(packed).hexdigest(),
    }
    index = {"config.json": json.dumps({"dl": f"{secure.url}/{{crate}}.crate"}), "gr/ee/greeter": json.dumps(entry)}
    files.put(tmp_path / "site", index)
    (tmp_path / "site/greeter.crate").write_bytes(packed)
    dependency = '[dependencies]\ngreeter = { version = "1", registry = "own" }\n'
    files.put(root, {"Cargo.toml": package.format("app") + dependency, "src/lib.rs": ""})
    fetch = f"CARGO_REGISTRIES_OWN_INDEX=sparse+{secure.url}/ cargo fetch -q"
    assert work(f"{fetch}; ls ~/.cargo/registry/cache/*", roots) == "greeter-1.0.0.crate\n"
    # What one caller puts into a cache must not be built by another.
    assert any((home / ".cargo/registry").iterdir()) == (roots is None)


def test_a_listed_name_is_the_only_way_to_its_address(make_kit, serve):
    site = serve(PUBLIC)
    kit = make_kit(sandbox={"allow_hosts": [f"packages.example.test:{site.port}"]})
    fetch = f"curl -sf -H 'Host: other.example.test' packages.example.test:{site.port}"
    assert kit.run("bash", command=fetch)["stdout"] == "walnut\n"
    assert site.requests[0][1]["Host"] == f"packages.example.test:{site.port}"
    for host in PUBLIC, "other.example.test":
        assert kit.call("bash", {"command": f"curl {host}:{site.port}"}).value["blocked"] == [f"{host}:{site.port}"]
    assert not kit.call("bash", {"command": f"curl --noproxy '*' {site.address}"}).ok
    assert len(site.requests) == 1


def test_a_name_that_leads_to_a_private_address_needs_that_listed_too(make_kit, serve):
    site = serve(PRIVATE)
    name = f"inner.example.test:{site.port}"
    fetch = {"command": f"curl -sf {name}"}
    refused = make_kit(sandbox={"allow_hosts": ["*.example.test"]}).call("bash", fetch)
    assert refused.value["blocked"] == [name] and f"list {site.address} too" in refused.text and not site.requests
    assert make_kit(sandbox={"allow_hosts": ["*.example.test", PRIVATE]}).call("bash", fetch).ok

    asked = []
    kit = make_kit(sandbox={"allow_hosts": [], "on_block": "ask"}, approver=lambda request: not asked.append(request))
    assert kit.call("bash", fetch).ok
    assert [request.arguments.get("address") for request in asked] == [None, PRIVATE]


def test_a_host_that_is_down_is_not_reported_as_blocked(make_kit):
    failed = make_kit(sandbox={"allow_hosts": ["*"]}).call("bash", {"command": "curl -s packages.example.test:9"})
    assert "could not reach packages.example.test:9" in failed.text and "blocked" not in failed.value


def test_the_hosts_own_proxy_is_used_and_its_password_stays_outside(make_kit, serve, secure, monkeypatch):
    upstream, direct = serve(tunnel_to=secure), serve(PUBLIC)
    for variable in "http_proxy", "HTTPS_PROXY":
        monkeypatch.setenv(variable, f"http://me:hazelnut@{upstream.address}")
    monkeypatch.setenv("no_proxy", "other.example.test")
    kit = make_kit(sandbox={"allow_hosts": ["*.example.test"]})
    urls = f"{secure.url} unknown.example.test/ other.example.test:{direct.port} unlisted.test"
    ended = kit.run("bash", command=f"curl -sf {urls}; env | grep -c hazelnut; true")
    assert (ended["stdout"], ended["blocked"]) == ("walnut\n" * 3 + "0\n", ["unlisted.test:80"])
    login = f"Basic {base64.b64encode(b'me:hazelnut').decode()}"
    assert [(line, headers["Proxy-Authorization"]) for line, headers in upstream.requests] == [
        (f"CONNECT packages.example.test:{secure.port} HTTP/1.1", login),
        ("GET http://unknown.example.test/ HTTP/1.1", login),
    ]


def test_the_hosts_own_proxy_may_be_socks(make_kit, serve, monkeypatch):
    site, asked = serve(), []

    def serve_one(listener):
        with listener.accept()[0] as client, socket.create_connection(site.server_address) as onward:
            for reply in b"\5\0", b"\5\0\0\1" + bytes(6):
                asked.append(client.recv(300))
                client.sendall(reply)
            threading.Thread(target=copy, args=[onward, client], daemon=True).start()
            copy(client, onward)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_one, args=[listener], daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{listener.getsockname()[1]}")
        kit = make_kit(sandbox={"allow_hosts": ["*.example.test"]})
        assert kit.run("bash", command="curl -sf unknown.example.test")["stdout"] == "walnut\n"
    assert b"unknown.example.test" in asked[1]

    monkeypatch.setenv("ALL_PROXY", "gopher://127.0.0.1:1")
    assert "proxy variables" in kit.call("bash", {"command": "true"}).text

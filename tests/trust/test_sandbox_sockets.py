"""`sandbox.sockets`: which Unix sockets outside a command reaches."""

import contextlib
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from support.machine import backends_that_close_sockets, require_backend
from support.processes import new_marker

pytestmark = pytest.mark.keeper


@pytest.fixture
def outside():
    """A folder that commands can read, with a path that is short enough for a socket."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def listen():
    with contextlib.ExitStack() as sockets:

        def start(address, kind=socket.SOCK_STREAM):
            server = sockets.enter_context(socket.socket(socket.AF_UNIX, kind))
            server.bind(str(address))
            if kind == socket.SOCK_STREAM:
                server.listen()
            return str(address)

        yield start


@pytest.fixture(params=backends_that_close_sockets())
def kit_with(request, make_kit):
    backend = require_backend(request.param)
    return lambda **sandbox: make_kit(sandbox={"backend": backend, **sandbox})


def python(kit, code):
    return kit.call(
        "bash", {"command": f"cat > job.py; {sys.executable} -S job.py", "stdin": f"import os, socket\n{code}"}
    )


def connect(kit, address):
    return python(kit, f"socket.socket(socket.AF_UNIX).connect({address!r})")


def test_only_listed_sockets_are_reached(kit_with, listen, outside, root):
    (outside / "folder").mkdir()
    listed, in_folder, other = (listen(outside / name) for name in ("listed", "folder/a", "other"))
    abstract = listen(f"\0{new_marker()}")
    (root / "link").symlink_to(other)
    everything = [listed, in_folder, other, abstract, "link"]
    usual = kit_with()
    assert all(connect(usual, address).ok for address in everything)
    kit = kit_with(sockets=[listed, outside / "folder"])
    assert [connect(kit, address).ok for address in everything] == [True, True, False, False, False]
    assert "sandbox.sockets" in connect(kit, other).text


@pytest.mark.parametrize("maker", ["socket.socketpair(type=DGRAM)[0]", "socket.socket(socket.AF_UNIX, DGRAM)"])
def test_a_datagram_is_no_way_round(kit_with, listen, outside, maker):
    for address in outside / "log", f"\0{new_marker()}":
        send = f"DGRAM = socket.SOCK_DGRAM\n{maker}.sendto(b'x', {listen(address, socket.SOCK_DGRAM)!r})"
        assert python(kit_with(), send).ok
        assert "PermissionError" in python(kit_with(sockets=[]), send).text


@pytest.mark.usefixtures("landlock")
def test_landlock_runs_commands_only_if_it_can_close_the_sockets(make_kit, root):
    can_close = "landlock" in backends_that_close_sockets()
    outcome = make_kit(sandbox={"backend": "landlock", "sockets": []}).call("bash", {"command": "touch ran"})
    was_refused = "`sandbox.sockets` cannot be enforced" in outcome.text
    assert ((root / "ran").exists(), was_refused) == (can_close, not can_close)


@pytest.mark.usefixtures("bubblewrap")
def test_a_list_of_hosts_closes_the_sockets_too(make_kit, listen, outside):
    assert not connect(make_kit(sandbox={"allow_hosts": []}), listen(outside / "other")).ok


def test_a_listed_socket_may_come_later_be_made_again_or_lie_in_a_hidden_place(kit_with, listen, outside, monkeypatch):
    monkeypatch.setenv("HOME", str(outside))
    (outside / ".docker").mkdir()
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        for path in outside / "late", outside / ".docker/socket", Path(temporary, "socket"):
            kit = kit_with(sockets=[path])
            assert not connect(kit, str(path)).ok
            assert connect(kit, listen(path)).ok
            path.unlink()
            assert connect(kit, listen(path)).ok


def test_sockets_among_a_callers_own_processes_work(kit_with):
    kit = kit_with(sockets=[])
    server = """
os.chdir(os.environ["TMPDIR"])
server = socket.socket(socket.AF_UNIX); server.bind("own"); server.listen()
if os.fork() == 0:
    server.accept()[0].send(b"walnut")
"""
    client = """
os.chdir(os.environ["TMPDIR"])
client = socket.socket(socket.AF_UNIX); client.connect("own")
one, other = socket.socketpair(); one.send(client.recv(9)); print(other.recv(9))
local = socket.create_server(("127.0.0.1", 0))
for timeout in None, 5:
    socket.create_connection(local.getsockname(), timeout).close()
os.mkdir("a"); os.rename("own", "a/own")
"""
    assert python(kit, server).ok
    assert python(kit, client).text == "b'walnut'\n"

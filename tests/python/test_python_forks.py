"""A forked child holds none of its parent's locks or sockets, and a fork waits for no other process."""

import contextlib
import fcntl
import os
import sqlite3
import subprocess
import sys
import textwrap

import pytest
from support.files import put

PRELUDE = """
import fcntl, os, signal, socket, sys, threading, time
from toolhaft import Toolkit

def fork_a_child_that_lives_on():
    "It ends with our standard input. This returns once it runs."
    reader, writer = os.pipe()
    if not os.fork():
        os.write(writer, b"x")
        sys.stdin.read()
        os._exit(0)
    os.read(reader, 1)

def start_a_long_patch(kit):
    patch = "".join(f"--- a/{n}\\n+++ b/{n}\\n@@\\n-old\\n+new\\n" for n in range(400))
    threading.Thread(target=kit.call, args=("patch", {"patch": patch})).start()
    while open("0").read() == "old\\n":
        pass
"""


@pytest.fixture
def host(root):
    started = []

    def start(code):
        command = [sys.executable, "-u", "-W", "ignore", "-c", PRELUDE + textwrap.dedent(code)]
        started.append(subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return started[-1]

    put(root, {str(number): "old\n" for number in range(400)})
    yield start
    for process in started:
        with process:
            process.kill()


def test_the_lock_of_a_host_that_died_in_a_patch_is_not_kept_by_its_child(host, root):
    process = host("""
        start_a_long_patch(Toolkit(toolsets=["files"], roots=["."]))
        fork_a_child_that_lives_on()
        os._exit(0)
    """)
    assert process.wait(60) == 0
    folder = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        os.close(folder)


def test_a_child_forked_in_a_patch_has_the_hosts_signal_actions_and_can_write_and_exit(host, root):
    process = host("""
        kit = Toolkit(toolsets=["files"], roots=["."])
        start_a_long_patch(kit)
        if not os.fork():
            [caught] = (int(line.split()[1], 16) for line in open("/proc/self/status") if line.startswith("SigCgt"))
            print(bool(caught & 1 << signal.SIGTERM - 1), kit.call("write", {"path": "child", "content": ""}).ok)
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert process.communicate(timeout=60)[0] == "False True\n7\n"
    assert (root / "399").read_text() == "new\n"


def test_a_child_can_undo_to_a_mark_of_its_parent(host, root):
    process = host("""
        kit = Toolkit(toolsets=["files"], roots=["."])
        mark = kit.checkpoint()
        kit.run("write", path="0", content="parent")
        if not os.fork():
            os._exit(0 if kit.undo(to=mark).ok else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert process.communicate(timeout=60)[0] == "0\n"
    assert (root / "0").read_text() == "old\n"


def test_a_child_keeps_neither_a_servers_port_nor_its_connections(host):
    process = host("""
        server = Toolkit().serve(transport="http", port=0, wait=False)
        client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        client.sendall(b"GET /missing HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
        client.recv(1)
        fork_a_child_that_lives_on()
        server.close()
        while client.recv(1000):
            pass
        server = Toolkit().serve(transport="http", port=server.port, wait=False)
        fork_a_child_that_lives_on()
        print(server.port)
        os._exit(0)
    """)
    port = int(process.stdout.readline())
    process.wait(60)
    again = host(f'print(Toolkit().serve(transport="http", port={port}, wait=False).port)')
    assert again.communicate(timeout=60)[0] == f"{port}\n"


def test_forks_go_on_while_a_write_waits_for_the_store_and_the_write_still_lands(host, root):
    process = host("""
        kit = Toolkit(store="file:store.db")

        @kit.task
        def job() -> None: ...

        job.defer_sync()
        input("ready\\n")
        handles = []
        writer = threading.Thread(target=lambda: handles.append(job.defer_sync()))
        writer.start()
        # Nothing shows when the writer has reached the store's lock, so the forks are spread over that time.
        for _ in range(10):
            time.sleep(0.02)
            if not os.fork():
                os._exit(0)
            os.wait()
        print("waiting" if writer.is_alive() else "gave up")
        writer.join()
        print(handles[0].status_sync())
    """)
    assert process.stdout.readline() == "ready\n"
    with contextlib.closing(sqlite3.connect(root / "store.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "waiting\n"
    assert process.stdout.readline() == "queued\n"

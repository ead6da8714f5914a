"""Kits with the shell toolset: in this process, behind an interface, or in a host program of the test's own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from support.builds import REPOSITORY
from support.interfaces import open_interface
from support.processes import marked, new_marker
from toolhaft import Toolkit


@pytest.fixture
def settings(root):
    """Every kit in this folder takes its settings from here."""
    return lambda **others: {"toolsets": ["files", "shell"], "roots": [str(root)], **others}


@pytest.fixture
def make_kit(settings):
    with contextlib.ExitStack() as kits:
        yield lambda **others: kits.enter_context(Toolkit(**settings(**others)))


@pytest.fixture
def kit(make_kit):
    return make_kit()


@pytest.fixture
def make_interface(settings, tmp_path):
    file = tmp_path / "settings.json"
    file.write_text(json.dumps(settings()))
    with contextlib.ExitStack() as interfaces:
        yield lambda name: interfaces.enter_context(open_interface(name, file))


@pytest.fixture
def start_host(settings):
    """Starts a Python program that has `new_kit()`, and can import from `bench` and `tests`."""
    with contextlib.ExitStack() as hosts:

        def start(program):
            preamble = f"import toolhaft\ndef new_kit(**others): return toolhaft.Toolkit(**{settings()!r}, **others)\n"
            env = os.environ | {"PYTHONPATH": f"{REPOSITORY / 'bench'}:{REPOSITORY / 'tests'}"}
            command = [sys.executable, "-uc", preamble + textwrap.dedent(program)]
            host = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            hosts.enter_context(host)
            hosts.callback(host.kill)
            return host

        yield start


@pytest.fixture
def run_host(start_host):
    """Runs such a program, which must succeed, and returns the JSON that it prints."""

    def run(program):
        host = start_host(program)
        output, _ = host.communicate(timeout=150)
        assert host.returncode == 0
        return json.loads(output)

    return run


@pytest.fixture
def marker(root):
    """`sh hold` in the root sleeps under this marker, which shows only once it is really sleeping."""
    marker = new_marker()
    (root / "hold").write_text(f"exec sleep {marker}\n")
    yield marker
    for survivor in marked(marker):
        with contextlib.suppress(ProcessLookupError):
            os.kill(survivor, signal.SIGKILL)

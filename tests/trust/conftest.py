import contextlib
import os

import pytest
from sandbox_servers import Site
from support import files
from support.machine import require_backend
from toolhaft import Toolkit


@pytest.fixture(params=[pytest.param("bubblewrap", marks=pytest.mark.keeper), "landlock"])
def backend(request):
    return require_backend(request.param)


@pytest.fixture
def bubblewrap():
    require_backend("bubblewrap")


@pytest.fixture
def landlock():
    require_backend("landlock")


@pytest.fixture
def make_kit(root):
    with contextlib.ExitStack() as kits:
        yield lambda **others: kits.enter_context(Toolkit(**{"toolsets": ["files", "shell"], "roots": [root]} | others))


@pytest.fixture
def home(root, monkeypatch):
    folder = root.parent / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def no_host_proxy(monkeypatch):
    """Otherwise an allowed connection would go on to the proxy of whoever runs the tests."""
    for name in list(os.environ):
        if name.lower().endswith("proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def serve(tmp_path):
    """Starts web servers for the files in `tmp_path / "site"`."""
    files.put(tmp_path / "site", {"index.html": "walnut\n"})
    with contextlib.ExitStack() as servers:
        yield lambda address="127.0.0.1", **options: servers.enter_context(Site(address, tmp_path / "site", **options))

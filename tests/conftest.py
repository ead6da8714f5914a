import gc
import os
import signal
import tempfile

import pytest
from support.builds import WINDOWS
from support.interfaces import INTERFACES
from support.machine import has_keeper

collect_ignore = [] if WINDOWS else ["windows"]


def pytest_configure():
    """Under `nohup`, or in a script's background, SIGINT is ignored, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imported frameworks stay for the whole run, so the garbage collector is kept from scanning them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Leaves out what only the Linux launcher promises, where commands run under another."""
    if not has_keeper():
        items[:] = [item for item in items if not item.get_closest_marker("keeper")]


@pytest.fixture(scope="session")
def state_folders(tmp_path_factory):
    """Holds every test's state. `mktemp` lists its folder on each call, which is slow once that has thousands."""
    return tmp_path_factory.mktemp("state")


@pytest.fixture(autouse=True)
def private_state(state_folders, monkeypatch):
    """No test touches the undo data or the store of whoever runs it."""
    monkeypatch.setenv("XDG_DATA_HOME", tempfile.mkdtemp(dir=state_folders))
    monkeypatch.setenv("XDG_STATE_HOME", tempfile.mkdtemp(dir=state_folders))


@pytest.fixture(autouse=True)
def no_extra_certificates(monkeypatch):
    """Node parses these at every start, which can double its start-up time. The tests need no network."""
    monkeypatch.delenv("NODE_EXTRA_CA_CERTS", raising=False)


@pytest.fixture
def root(tmp_path):
    folder = tmp_path.resolve() / "root"
    folder.mkdir()
    return folder


@pytest.fixture(params=INTERFACES)
def interface_name(request):
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("TOOLHAFT_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr}"
    return report

import os
import signal

import pytest
from support.doors import DOORS


def pytest_configure():
    """Under `nohup`, or in a script's background, SIGINT is ignored, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """No test touches the undo data or the store of whoever runs it."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def root(tmp_path):
    folder = tmp_path.resolve() / "root"
    folder.mkdir()
    return folder


@pytest.fixture(params=DOORS)
def door_name(request):
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TOOLHAFT_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr}"
    return report

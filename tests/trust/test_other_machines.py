"""Runs tests again on what looks like another machine, where other means must keep the same promises."""

import os
import sys
from pathlib import Path

import pytest
from support.builds import NATIVE
from support.programs import run

HERE = Path(__file__).parent
pytestmark = [pytest.mark.keeper, pytest.mark.usefixtures("bubblewrap")]


@pytest.fixture
def elsewhere(tmp_path):
    def output(*command):
        isolate = ["unshare", "--net", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
        outer = {"OUTER_NETWORK": os.readlink("/proc/self/ns/net")}
        return run(*isolate, sys.executable, HERE / "namespace.py", tmp_path, *command, env=outer, timeout=300).stdout

    return output


@pytest.mark.parametrize("file", ["own_network.py", "test_sandbox_sockets.py", "test_command_limits.py"])
def test_a_file_passes_with_no_landlock_and_no_cgroups(elsewhere, tmp_path, file):
    options = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner", "-k", "not landlock and not interface"]
    assert "skipped" not in elsewhere(sys.executable, "-m", "pytest", *options, HERE / file)


def test_doctor_sees_what_that_machine_lacks(elsewhere, root):
    report = elsewhere(NATIVE, "doctor", "--root", root)
    assert "No cgroup is delegated" in report and "the probe" not in report
    assert "has no Landlock" in elsewhere(NATIVE, "doctor", "--root", root, "--sandbox-backend", "landlock")

"""What this machine can enforce. CI has every back end, and fails a test that is skipped."""

import ctypes
import functools
import os
import subprocess
import sys

import pytest

from .builds import NATIVE, WINDOWS

IS_WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")


@functools.cache
def _works(backend):
    # A kit does not start with a back end that does not work.
    command = [NATIVE, "tools", "--toolsets", "shell", "--sandbox-backend", backend]
    return subprocess.run(command, capture_output=True).returncode == 0


def has_keeper():
    """Whether commands run under the Linux launcher, which no process can leave."""
    return sys.platform == "linux" and os.environ.get("TOOLHAFT_LAUNCHER") != "posix"


def _landlock_version():
    """Asks the kernel itself, so that a wrong answer from the product cannot hide a test."""
    create_ruleset, get_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), get_version)


def backends_that_close_sockets():
    """Landlock closes Unix sockets from its version 9, which came with Linux 7.1."""
    has_recent_landlock = sys.platform == "linux" and _landlock_version() >= 9
    return ["bubblewrap", "landlock"] if has_recent_landlock else ["bubblewrap"]


def require_backend(backend):
    if not _works(backend):
        pytest.skip(f"needs {backend}")
    return backend

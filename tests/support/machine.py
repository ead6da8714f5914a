"""What this machine can enforce. CI has it all, and fails a test that is skipped."""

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


def require_backend(backend):
    if not _works(backend):
        pytest.skip(f"needs {backend}")
    return backend

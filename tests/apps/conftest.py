import shutil
import sys
from pathlib import Path

import pytest
from support.builds import REPOSITORY

HERE = Path(__file__).parent


@pytest.fixture
def project(root, monkeypatch):
    """The working directory: a project that has the same tools in both languages."""
    for name in "shop_tools.py", "shop_tools.mjs":
        shutil.copy(HERE / name, root)
    (root / "node_modules").symlink_to(REPOSITORY / "node_modules")
    monkeypatch.chdir(root)
    for name in "TOOLHAFT_PYTHON", "TOOLHAFT_NODE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    return root


@pytest.fixture(params=["shop_tools.mjs:kit", "shop_tools.py:kit"])
def app(request, project):
    return request.param

"""The installs that compile the core. Only scripts/test-installs runs them, and it describes the variables."""

import os
import shlex
import subprocess
import time

import pytest
from main_job import (
    command_does_the_main_job,
    new_npm_project,
    new_venv,
    npm_project_does_the_main_job,
    venv_does_the_main_job,
)
from support.builds import REPOSITORY, source_distribution
from support.programs import run

pytestmark = pytest.mark.timeout(3600)
PROFILE = os.environ.get("PROFILE", "dist")
URL = REPOSITORY.as_uri()


@pytest.fixture
def no_extra_certificates():
    """Overrides the fixture of conftest.py, since these installs do reach the registries."""


@pytest.fixture
def head():
    return run("git", "rev-parse", "HEAD", cwd=REPOSITORY).stdout.strip()


def compiling(*command, cwd):
    wrapper = shlex.split(os.environ.get("BUILD_WRAPPER", ""))
    profile = [f"TOOLHAFT_BUILD_PROFILE={PROFILE}", f"MATURIN_PEP517_ARGS=--profile {PROFILE}"]
    subprocess.run([*wrapper, "env", "--chdir", cwd, *profile, *command], cwd=REPOSITORY, check=True)


def test_pip_builds_the_sdist(tmp_path, root, monkeypatch):
    # An sdist's files are dated 2006, so cargo would take whatever a shared target folder holds as up to date.
    monkeypatch.setenv("SOURCE_DATE_EPOCH", str(int(time.time())))
    compiling(*new_venv(tmp_path), source_distribution(tmp_path), cwd=tmp_path)
    venv_does_the_main_job(tmp_path, root)


def test_pip_builds_from_a_git_url(tmp_path, root, head):
    compiling(*new_venv(tmp_path), f"git+{URL}@{head}#subdirectory=bindings-python", cwd=tmp_path)
    venv_does_the_main_job(tmp_path, root)


def test_npm_builds_from_a_git_url(tmp_path, root, head):
    if int(run("npm", "--version").stdout.split(".")[0]) < 11:
        pytest.skip("needs npm 11")
    compiling(*new_npm_project(tmp_path), f"git+{URL}#{head}::path:bindings-node", cwd=tmp_path)
    npm_project_does_the_main_job(tmp_path, root)


def test_cargo_builds_from_a_git_url(tmp_path, root, head):
    install = ["cargo", "install", "--locked", "--profile", PROFILE, "--root", tmp_path]
    compiling(*install, "--git", URL, "--rev", head, "toolhaft", cwd=tmp_path)
    command_does_the_main_job(tmp_path / "bin/toolhaft", root)

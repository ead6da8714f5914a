"""The wheel and the npm tarball do the main job once installed, and every package holds what it needs."""

import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from main_job import new_npm_project, new_venv, npm_project_does_the_main_job, venv_does_the_main_job
from support.builds import REPOSITORY, package, source_distribution
from support.programs import run

LICENCES = ["LICENSE-MIT", "LICENSE-APACHE"]
DOCUMENTS = ["README.md", *LICENCES]


def pythons():
    """The machine's CPythons by minor version. uv finds its own and those on the PATH."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    # A shim of pyenv's starts only the selected version.
    folders = [*map(Path, os.get_exec_path()), *pyenv.glob("versions/3.*/bin")]
    path = os.pathsep.join(str(folder) for folder in folders if folder != pyenv / "shims")
    uv = [sys.executable, "-m", "uv", "python", "list", "--only-installed", "--offline", "--output-format", "json"]
    return {
        python["version_parts"]["minor"]: python["path"]
        for python in json.loads(run(*uv, cwd="/", env={"PATH": path}).stdout)
        if (python["implementation"], python["variant"]) == ("cpython", "default")
    }


def sources():
    """What compiling the core reads."""
    files = run("git", "ls-files", "build.rs", "keeper", "src", cwd=REPOSITORY / "core").stdout.split()
    assert "keeper/main.rs" in files
    return set(files)


def is_our(name, data):
    return data == (REPOSITORY / name).read_bytes()


@pytest.mark.parametrize("which", ["oldest", "newest"])
def test_the_wheel_does_the_main_job(which, tmp_path, root):
    found = pythons()
    python = found.get(10 if which == "oldest" else max(found)) or pytest.skip("needs Python 3.10")
    wheel = package("*.whl")
    run(*new_venv(tmp_path, python), wheel)
    venv_does_the_main_job(tmp_path, root)


def test_the_npm_tarball_does_the_main_job(tmp_path, root):
    tarball = package("*.tgz")
    run(*new_npm_project(tmp_path), tarball, cwd=tmp_path)
    npm_project_does_the_main_job(tmp_path, root)


def test_the_wheel_holds_the_licences_and_the_readme():
    path = package("*.whl")
    with zipfile.ZipFile(path) as wheel:
        files = {name.partition(".dist-info/")[2]: wheel.read(name) for name in wheel.namelist()}
    assert all(is_our(name, files[f"licenses/{name}"]) for name in LICENCES)
    assert b"\n\n# Toolhaft\n" in files["METADATA"]


def test_the_npm_tarball_holds_the_licences_and_the_readme():
    path = package("*.tgz")
    with tarfile.open(path) as tarball:
        assert all(is_our(name, tarball.extractfile(f"package/{name}").read()) for name in LICENCES)
        assert tarball.extractfile("package/README.md").read().startswith(b"# Toolhaft\n")


def test_the_sdist_holds_the_core_the_licences_and_the_readme(tmp_path):
    with tarfile.open(source_distribution(tmp_path)) as sdist:
        files = {file.name.partition("/")[2]: sdist.extractfile(file).read() for file in sdist if file.isfile()}
    assert {"Cargo.lock", *(f"core/{name}" for name in sources())} <= set(files)
    assert all(is_our(name, files[name]) for name in DOCUMENTS)


def test_the_crate_holds_the_keeper_the_licences_and_the_readme():
    listed = run("cargo", "package", "--list", "--allow-dirty", "--locked", "-p", "toolhaft", cwd=REPOSITORY).stdout
    assert {*DOCUMENTS, *sources()} <= set(listed.split())

"""scripts/install makes a tree that pkg-config and CMake can use, wherever it is moved."""

import os
import shlex

import pytest
from main_job import command_does_the_main_job, does_the_main_job, example, require
from support.builds import DIST, REPOSITORY, VERSION, fast_linker
from support.files import put
from support.programs import run

INSTALL = [REPOSITORY / "scripts/install", "--from", DIST]
MAJOR = int(VERSION.partition(".")[0])

PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(host CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(toolhaft REQUIRED)
find_package(toolhaft REQUIRED)
add_library(host OBJECT edit_readme.cpp)
target_link_libraries(host PRIVATE toolhaft::toolhaft)
foreach(kind toolhaft static)
  add_executable(with_${kind} $<TARGET_OBJECTS:host>)
  target_link_libraries(with_${kind} PRIVATE toolhaft::${kind})
endforeach()
"""


@pytest.fixture(scope="module", params=["lib", "lib/deeper"])
def installed(request, tmp_path_factory):
    """The prefix and its libraries' folder, after staging and a move."""
    folder = tmp_path_factory.mktemp("install")
    run(*INSTALL, f"--prefix={folder}/unused", "--libdir", request.param, env={"DESTDIR": f"{folder}/stage"})
    assert not (folder / "unused").exists()
    prefix = folder / "moved here"
    os.rename(f"{folder}/stage{folder}/unused", prefix)
    return prefix, prefix / request.param


def linker_for(libdir):
    """The usual layout gets the system's linker, as a user does. The other differs only in its paths."""
    return [] if libdir.name == "lib" else fast_linker()


def needs_the_library(program):
    return "libtoolhaft" in run("readelf", "--dynamic", program).stdout


def test_the_command_does_the_main_job(installed, root):
    command_does_the_main_job(installed[0] / "bin/toolhaft", root)


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_c_does_the_main_job_through_pkg_config(installed, static, tmp_path, root):
    require("pkg-config")
    _, libdir = installed
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, f"toolhaft = {VERSION}"]
    flags = shlex.split(run(*query, env={"PKG_CONFIG_PATH": str(libdir / "pkgconfig")}).stdout)
    flags += linker_for(libdir)
    run("cc", *["-static"] * static, example("edit_readme.c", tmp_path), *flags, "-o", tmp_path / "host")
    assert needs_the_library(tmp_path / "host") != static
    does_the_main_job(tmp_path / "host", root=root, env={"LD_LIBRARY_PATH": str(libdir)})


def test_cpp_does_the_main_job_through_cmake(installed, tmp_path):
    require("cmake")
    prefix, libdir = installed
    put(tmp_path, {"CMakeLists.txt": PROJECT})
    example("edit_readme.cpp", tmp_path)
    hint = f"-DCMAKE_PREFIX_PATH={prefix}" if libdir.name == "lib" else f"-Dtoolhaft_DIR={libdir}/cmake/toolhaft"
    linker = f"-DCMAKE_EXE_LINKER_FLAGS={shlex.join(linker_for(libdir))}"
    run("cmake", "-S", ".", "-B", "build", hint, linker, cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    for kind in "toolhaft", "static":
        assert needs_the_library(tmp_path / f"build/with_{kind}") == (kind == "toolhaft")
        (tmp_path / kind).mkdir()
        does_the_main_job(tmp_path / f"build/with_{kind}", root=tmp_path / kind)


def test_cmake_accepts_only_versions_that_this_one_stands_in_for(installed, tmp_path):
    require("cmake")
    wanted = {
        f"{MAJOR}": "1",
        f"{VERSION} EXACT": "1",
        f"{MAJOR}...<{MAJOR + 1}": "1",
        f"0...{VERSION}": "1",
        f"0...<{VERSION}": "0",
        f"{MAJOR}.999": "0",
        f"{MAJOR + 1}": "0",
    }
    lines = ["cmake_minimum_required(VERSION 3.19)", "project(host C)"]
    for version in wanted:
        lines.append(f'find_package(toolhaft {version} QUIET NO_DEFAULT_PATH PATHS "{installed[1]}/cmake")')
        lines.append(f'message("{version}: ${{toolhaft_FOUND}}")')
    put(tmp_path, {"CMakeLists.txt": "\n".join(lines)})
    printed = run("cmake", "-S", ".", "-B", "build", cwd=tmp_path).stderr
    assert dict(line.split(": ") for line in printed.splitlines()) == wanted


def test_a_program_linked_in_cargos_own_folder_starts(tmp_path, root):
    libraries = set(REPOSITORY.glob("target/*/libtoolhaft.so")) - {DIST / "libtoolhaft.so"}
    built = max(libraries, key=os.path.getmtime).parent
    flags = [f"-I{REPOSITORY / 'include'}", f"-L{built}", "-ltoolhaft", f"-Wl,-rpath,{built}"]
    run("cc", example("edit_readme.c", tmp_path), *flags, "-o", tmp_path / "host")
    does_the_main_job(tmp_path / "host", root=root)


def test_installing_again_replaces_the_files(tmp_path):
    for _ in range(2):
        run(*INSTALL, "--prefix", "relative", cwd=tmp_path)
    library = tmp_path.resolve() / "relative/lib/libtoolhaft.so"
    assert library.resolve() == library.with_name(f"libtoolhaft.so.{VERSION}")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--prefx", "a"], "unknown argument --prefx"),
        (["--prefix"], "--prefix needs a folder"),
        (["--prefix="], "--prefix needs a folder"),
        (["--libdir", "../lib"], "within the prefix"),
        (["--from", "."], "has no toolhaft"),
    ],
)
def test_a_mistake_installs_nothing(words, complaint, tmp_path):
    assert complaint in run(*INSTALL, "--destdir", tmp_path, *words, code=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())

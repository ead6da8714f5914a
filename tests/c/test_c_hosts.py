"""Runs each case of the C and C++ hosts under AddressSanitizer and LeakSanitizer, against both libraries."""

import re
import shutil
from pathlib import Path

import pytest
from support.builds import DIST, REPOSITORY, VERSION, c_program
from support.programs import run

HERE = Path(__file__).parent
CASES = [
    pytest.param(source, case, id=f"{source.stem}-{case}")
    for source in sorted([*HERE.glob("*.c"), *HERE.glob("*.cpp")])
    for case in re.findall(r"^ +CASE\((\w+)\)", source.read_text(), re.MULTILINE)
]
SANITIZED = ["-fsanitize=address,undefined"]
OPTIONS = {"ASAN_OPTIONS": "detect_leaks=1"}


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
@pytest.mark.parametrize(("source", "case"), CASES)
def test_a_host(source, case, static, root):
    ended = run(c_program(source, static=static, flags=SANITIZED), case, cwd=root, env=OPTIONS)
    assert (ended.stdout, ended.stderr) == ("passed\n", "")


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_a_host_loads_a_kit_that_node_saved(static, root):
    (root / "node_modules").symlink_to(REPOSITORY / "node_modules")
    (root / "tools.mjs").write_text('export const add = { inputSchema: { type: "object" }, execute: (x) => x.a + x.b }')
    (root / "save.mjs").write_text("""
        import { Toolkit } from "toolhaft";
        import { add } from "./tools.mjs";
        await new Toolkit("math-tools", { add }, { namespace: "demo", store: "file:store.db" }).save();
    """)
    run("node", "save.mjs", cwd=root)
    (root / "save.mjs").unlink()
    ended = run(c_program(HERE / "durable.c", static=static, flags=SANITIZED), "load_saved_kit", cwd=root, env=OPTIONS)
    assert (ended.stdout, ended.stderr) == ("passed\n", "")


def test_a_host_mounts_an_app(root):
    (root / "node_modules").symlink_to(REPOSITORY / "node_modules")
    shutil.copy(HERE / "../apps/shop_tools.mjs", root)
    ended = run(c_program(HERE / "observing.c", flags=SANITIZED), "mount_an_app", cwd=root, env=OPTIONS)
    assert (ended.stdout, ended.stderr) == ("passed\n", "")


def test_a_leak_of_the_librarys_memory_would_be_noticed(tmp_path):
    source = tmp_path / "leaking.c"
    source.write_text("#include <toolhaft.h>\nint main(void) { for (int n = 0; n < 9; n++) toolhaft_call_cancel(0); }")
    assert "LeakSanitizer: detected" in run(c_program(source, flags=SANITIZED), code=1, env=OPTIONS).stderr


def test_the_library_exports_the_headers_functions_and_nothing_else():
    declared = re.findall(r"^\w.*\b(toolhaft_\w+)\(", (REPOSITORY / "include/toolhaft.h").read_text(), re.MULTILINE)
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", DIST / "libtoolhaft.so").stdout.split()
    assert sorted(exported) == sorted(declared) != []


def test_a_program_asks_for_the_major_version_only():
    needed = run("readelf", "--dynamic", c_program(HERE / "host.c")).stdout
    assert re.findall(r"\[(libtoolhaft.*)\]", needed) == [f"libtoolhaft.so.{VERSION.partition('.')[0]}"]


def test_closing_the_library_leaves_the_code_of_its_threads_loaded():
    assert "NODELETE" in run("readelf", "--dynamic", DIST / "libtoolhaft.so").stdout


@pytest.mark.parametrize(
    ("header", "compiler"),
    [
        ("toolhaft.h", ["cc", "-xc", "-std=c99"]),
        ("toolhaft.hpp", ["c++", "-xc++", "-std=c++17", "-fno-rtti"]),
        ("toolhaft.hpp", ["c++", "-xc++", "-std=c++20"]),
    ],
)
def test_a_header_stands_alone_under_strict_warnings(header, compiler):
    warnings = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic"]
    command = [*compiler, *warnings, "-fsyntax-only", f"-I{REPOSITORY / 'include'}", "-"]
    assert run(*command, input=f"#include <{header}>\n" * 2).stderr == ""

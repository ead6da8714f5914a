"""The packages work as a user installs them."""

import importlib.metadata
import json
import zipfile

import pytest
import toolhaft
from support.builds import LAUNCHERS, REPOSITORY, VERSION, c_program, package
from support.files import put
from support.programs import run

USE = """
const kit = new Toolkit({ toolsets: ["files"] });
kit.tool({ name: "greet", execute: () => "hello" });
Promise.all([kit.run("greet"), kit.run("read", { path: "package.json" })])
  .then(([greeting, page]) => console.log(greeting, page.path));
"""

TYPED_USE = """
import { type Outcome, type ToolContext, ToolError, Toolkit } from "toolhaft";

const kit = new Toolkit("shop", { toolsets: ["files"], limits: { outputBytes: 1000 } });
kit.tool<{ n: number }>({ name: "half", execute: ({ n }, context: ToolContext) => context.signal.aborted || n / 2 });
export const outcome: Promise<Outcome<number>> = kit.call<number>("half", { n: 4 });
export const error = new ToolError("no", { code: "denied" });
export const own = new ToolError("no", { code: "payment_declined" });
// @ts-expect-error
new Toolkit({ rots: [] });
// @ts-expect-error
new ToolError("no", { code: 402 });
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder that holds nothing but the installed tarball."""
    folder = tmp_path_factory.mktemp("project")
    put(folder, {"package.json": "{}"})
    tarball = package("*.tgz")
    run("npm", "install", "--offline", "--no-audit", "--no-fund", tarball, cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("name", "first_line"),
    [("use.mjs", 'import { Toolkit } from "toolhaft";'), ("use.cjs", 'const { Toolkit } = require("toolhaft");')],
)
def test_the_npm_package_works_in_both_module_systems(project, name, first_line):
    put(project, {name: first_line + USE})
    assert run("node", name, cwd=project).stdout == "hello package.json\n"


def test_both_module_systems_share_one_copy_of_each_export(project):
    code = """
    const required = require("toolhaft"), { deepStrictEqual } = require("node:assert");
    import("toolhaft").then((imported) => { deepStrictEqual({ ...imported }, { ...required }); console.log("same"); });
    """
    assert run("node", "--eval", code, cwd=project).stdout == "same\n"


def test_the_npm_package_installs_the_command(project):
    assert "search" in run(project / "node_modules/.bin/toolhaft", "tools", cwd=project).stdout


@pytest.mark.parametrize("name", ["typed.mts", "typed.cts"])
def test_the_npm_types_compile_with_no_other_package(project, name):
    put(project, {name: TYPED_USE})
    tsc = REPOSITORY / "bindings-node/node_modules/.bin/tsc"
    assert run(tsc, "--noEmit", "--strict", "--module", "node16", "--target", "es2022", name, cwd=project).stdout == ""


def test_the_wheel_says_that_it_is_typed():
    with zipfile.ZipFile(package("*.whl")) as wheel:
        assert {"toolhaft/py.typed", "toolhaft/_native.pyi"} <= set(wheel.namelist())


def test_every_package_has_the_same_version(project):
    def npm_version(path):
        return json.loads(path.read_text())["version"]

    versions = {
        "Python module": toolhaft.__version__,
        "wheel": importlib.metadata.version("toolhaft"),
        "tarball": npm_version(project / "node_modules/toolhaft/package.json"),
        "npm lock file": npm_version(REPOSITORY / "bindings-node/package-lock.json"),
        "C": run(c_program("tests/c/host.c"), "version").stdout.strip(),
        **{name: run(launcher, "--version").stdout.split()[-1] for name, launcher in LAUNCHERS.items()},
    }
    assert versions == dict.fromkeys(versions, VERSION)

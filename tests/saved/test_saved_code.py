"""What is kept of a script, and that it runs again without it."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
import toolhaft
from saved_cases import CASES, MODELS
from saved_scripts import ADD, HEAD, REFERENCE, SAVE, script
from support.builds import NATIVE
from support.files import put
from support.programs import run
from toolhaft import ToolError, Toolkit


@pytest.mark.parametrize("case", CASES)
def test_a_tool_works_after_its_script_is_gone_and_saves_the_same_in_every_run(saver, case):
    body, expected, *files = CASES[case]
    for seed in "12":
        saver.save(body, *files, env={"PYTHONHASHSEED": seed})
    with Toolkit.load(REFERENCE) as kit:
        assert kit.run("probe", x=2) == expected
        assert kit.save() == REFERENCE


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_kit_can_grow_and_be_saved_again(saver, case):
    body, expected, *files = CASES[case]
    saver.save(body, *files)
    with Toolkit.load(REFERENCE) as loaded:
        tools = dict(loaded.items())
        loaded.register(lambda: 1, name="one")
        run(NATIVE, "kits", "remove", REFERENCE)
        assert loaded.save() == REFERENCE
    with Toolkit.load(REFERENCE) as kit:
        assert {name for name, _ in kit.items()} == {*tools, "one"}
        assert (kit.run("probe", x=2), kit.run("one")) == (expected, 1)


def test_pydantic_models_keep_their_rules(saver):
    saver.save(MODELS)
    with Toolkit.load(REFERENCE) as kit:
        assert kit.run("probe", order={"lines": [{"count": 2}]}) == {"count": 5}
        assert kit.call("probe", {"order": {"lines": [{"count": 6}]}}).error.code == "invalid_arguments"


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
def test_models_that_were_local_to_a_finished_function_are_kept(saver, future):
    body = """
def build():
    from pydantic import BaseModel, Field
    class Line(BaseModel):
        count: int = Field(gt=0)
    class Order(BaseModel):
        lines: list[Line]
    own = Toolkit("math-tools", namespace="demo")
    @own.tool
    async def probe(order: Order) -> Line: return order.lines[0]
    return own
kit = build()
"""
    saver.save(future + body)
    assert Toolkit.load(REFERENCE).run("probe", order={"lines": [{"count": 2}]}) == {"count": 2}


def test_an_installed_modules_own_kit_class_and_closure_are_kept(saver):
    module = """
from toolhaft import BaseTool, Toolkit
kit = Toolkit("math-tools", namespace="demo")
BASE = 10
@kit.tool(approval=False, timeout=9)
def one(): return 1
@kit.register
class Two(BaseTool):
    name = "two"
    async def call(self, ctx): return 2
def adder(n): return lambda: BASE + n
kit.register(adder(3), name="thirteen")
"""
    put(saver.folder, {"site/shop.py": module})
    env = {"PYTHONPATH": str(saver.folder / "site")}
    saver.save("from shop import kit", env=env)
    calls = [run(NATIVE, "call", "--kit", REFERENCE, name, env=env).stdout for name in ("one", "two", "thirteen")]
    assert calls == ["1\n", "2\n", "13\n"]


def test_nothing_else_of_the_top_level_is_kept_or_run_again(saver):
    log = saver.folder / "log"
    saver.save(f"""
        def note(word):
            open({str(log)!r}, "a").write(word)
            return len(word)
        note("top")
        UNUSED = "an unused constant"
        SIZE = note("size")
        def registered(function):
            note("decorated")
            return function
        @kit.tool
        @registered
        def size(extra: int = note("default")):
            return SIZE + extra  # a comment stays
    """)
    before = log.read_text()
    assert Toolkit.load(REFERENCE).run("size") == 11
    assert log.read_text() == before == "topsizedefaultdecorated"
    assert b"a comment stays" in saver.stored_bytes()
    assert not [word for word in (b"unused", b"note(", b"kit.tool") if word in saver.stored_bytes()]


def test_tools_share_their_state_within_one_load_only(saver):
    saver.save("""
        NOTES, total = [], 0
        @kit.tool
        def put(note: str):
            global total
            total += 1
            NOTES.append(note)
        @kit.tool
        def get(): return [NOTES, total]
    """)
    first, second = Toolkit.load(REFERENCE), Toolkit.load(REFERENCE)
    first.run("put", note="a")
    assert (first.run("get"), second.run("get")) == ([["a"], 1], [[], 0])


def test_a_traceback_shows_the_stored_line(saver):
    saver.save("@kit.tool\ndef fail():\n    return 1 / 0\n")
    cause = Toolkit.load(REFERENCE).call("fail").error.cause
    shown = "".join(traceback.format_exception(cause))
    assert REFERENCE in shown
    assert "return 1 / 0" in shown


def test_a_durable_tool_defers_the_loaded_kits_task(saver):
    saver.save("""
        @kit.task(retries=2)
        def square(n: int) -> int: return n * n
        @kit.tool(durable=True)
        async def ask(n: int) -> int: return await (await square.defer(n=n)).result()
    """)
    with Toolkit.load(REFERENCE) as kit:
        pending = kit.call("ask", {"n": 7}).pending
        asyncio.run(kit.work(until_idle=True))
        assert kit.resume(pending.id).value == 49


def test_code_from_the_command_line_and_from_a_redirected_file_is_kept(saver):
    assert run(sys.executable, "-c", script(ADD), "more").stdout.strip() == REFERENCE
    put(saver.folder, {"make.py": script(ADD)})
    with open(saver.folder / "make.py") as source:
        assert subprocess.check_output([sys.executable, "-"], stdin=source, text=True).strip() == REFERENCE
    assert Toolkit.load(REFERENCE).run("add", left=2, right=3) == 5


def test_a_notebooks_latest_cells_are_kept(saver):
    cells = [
        HEAD + "import math\nfrom dataclasses import dataclass",
        "@dataclass\nclass Point:\n    old: int",
        "%time RATE = 2",
        "@dataclass\nclass Point:\n    x: int",
        "def scale(n): return 0",
        "def scale(n): return math.floor(n * RATE)",
        "@kit.tool\ndef probe(point: Point): return scale(point.x)",
        SAVE,
    ]
    notebook = f"""
from IPython.core.interactiveshell import InteractiveShell
for cell in {cells!r}:
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
"""
    assert REFERENCE in run(sys.executable, "-", input=notebook, env={"IPYTHONDIR": str(saver.folder)}).stdout
    assert Toolkit.load(REFERENCE).run("probe", point={"x": 4}) == 8


def test_an_installed_tool_is_a_reference_that_notices_changes(saver):
    site, module = saver.folder / "site", "def add(left: int, right: int) -> int:\n    return left + right\n"
    put(site, {"sums/__init__.py": "", "sums/core.py": module})
    env = {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    saver.save("from sums.core import add\nkit.tool(add)", env=env)
    assert b"left + right" not in saver.stored_bytes()
    load = [
        sys.executable,
        "-c",
        f"import toolhaft as t; print(t.Toolkit.load({REFERENCE!r}).run('add', left=2, right=3))",
    ]
    assert run(*load, env=env).stdout == "5\n"
    put(site, {"sums/core.py": module.replace("+", "-")})
    assert "`sums.core`, which has changed" in run(*load, env=env, code=1).stderr
    with pytest.raises(ToolError, match=r"`add`.*No module named 'sums'") as raised:
        Toolkit.load(REFERENCE)
    assert raised.value.code == "not_found"


def test_a_schema_that_an_installed_type_has_changed_is_refused(saver):
    site, module = saver.folder / "site", "import dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int\n"
    put(site, {"shapes.py": module})
    env = {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    saver.save("from shapes import Point\n@kit.tool\ndef probe(point: Point): return point.x", env=env)
    put(site, {"shapes.py": module + "    y: int\n"})
    problem = run(sys.executable, "-m", "toolhaft", "call", "--kit", REFERENCE, "probe", env=env, code=2).stderr
    assert 'the tool "probe" of demo/math-tools:1 no longer has the `input_schema`' in problem


def pythons():
    found = {sys.version_info[1]: sys.executable}
    for path in Path.home().glob(".pyenv/versions/3.1[0-9].*/bin/python"):
        found.setdefault(int(path.parts[-3].split(".")[1]), path)
    return [found[minor] for minor in sorted(found)]


@pytest.fixture(scope="module")
def site_for_every_python(tmp_path_factory):
    """A folder that holds only the package, byte-compiled for each Python as an installer would leave it."""
    site = tmp_path_factory.mktemp("site")
    no_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(toolhaft.__file__).parent, site / "toolhaft", ignore=no_bytecode, copy_function=os.symlink)
    for python in pythons():
        run(python, "-m", "compileall", "-q", site)
    return site


@pytest.mark.parametrize("case", CASES)
def test_every_python_saves_the_same_kit_and_opens_the_oldest_ones(saver, site_for_every_python, case):
    body, expected, *files = CASES[case]
    env = {"PYTHONPATH": str(site_for_every_python)}
    load = f"import json, toolhaft; print(json.dumps(toolhaft.Toolkit.load({REFERENCE!r}).run('probe', x=2)))"
    for python in pythons():
        saver.save(body, *files, env=env, python=python)
        assert json.loads(run(python, "-c", load, env=env).stdout) == expected

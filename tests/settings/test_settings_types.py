"""Both type checkers flag a misspelt keyword and a wrong value in `Settings`, and nothing that works."""

import inspect
import json
import os
import sys
from pathlib import Path

from support.builds import REPOSITORY
from support.programs import run
from toolhaft import Settings, Toolkit
from toolhaft._keywords import KitKeywords

PROGRAM = Path(__file__).with_name("typed_settings.py")
WRONG = {number for number, line in enumerate(PROGRAM.read_text().splitlines(), 1) if line.endswith("# wrong")}


def test_mypy_flags_just_the_wrong_lines():
    # Following the adapters' imports into the frameworks would take a minute.
    options = ["--strict", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", "--output=json"]
    source = {"MYPYPATH": str(REPOSITORY / "bindings-python/python")}
    report = run(sys.executable, "-m", "mypy", *options, "--cache-dir", os.devnull, PROGRAM, env=source, code=1).stdout
    assert {json.loads(line)["line"] for line in report.splitlines()} == WRONG, report
    # mypy names no key of a table that may also be None, so the expected type has to tell the cause.
    assert "ValueOfAKnownKey" in report and "Never" not in report


def test_pyright_flags_just_the_wrong_lines():
    pyright = REPOSITORY / "node_modules/.bin/pyright"
    report = run(pyright, "--outputjson", "--pythonpath", sys.executable, PROGRAM, code=1).stdout
    assert {one["range"]["start"]["line"] + 1 for one in json.loads(report)["generalDiagnostics"]} == WRONG, report


def test_the_types_are_not_imported_until_they_are_named():
    code = """
import sys, toolhaft
toolhaft.Toolkit()
print("toolhaft._settings" in sys.modules, toolhaft.Settings(roots=["."]), hasattr(toolhaft, "Setting"))
"""
    assert run(sys.executable, "-c", code).stdout == "False {'roots': ['.']} False\n"


def test_the_other_ways_to_make_a_kit_take_each_parameter_of_toolkit():
    parameters = inspect.signature(Toolkit).parameters.keys() - {"settings"}
    assert KitKeywords.__optional_keys__ - Settings.__optional_keys__ == parameters


def test_the_constructors_hints_can_be_read_at_run_time():
    from typing import Any, get_type_hints

    from toolhaft import Toolkit

    assert get_type_hints(Toolkit.__init__)["settings"] is Any

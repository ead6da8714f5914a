"""The package's modules are layers, with the private handle below the public classes."""

import ast
import graphlib
import importlib.util

import pytest
from support.builds import REPOSITORY

SOURCE = REPOSITORY / "bindings-python/python"
FILES = {
    ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): file
    for file in SOURCE.rglob("*")
    if file.suffix in (".py", ".pyi")
}


def modules_imported(code, package):
    """Every import counts, also one inside a function or under TYPE_CHECKING."""
    found = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                found.add(submodule if submodule in FILES else source)
    return found & FILES.keys()


IMPORTS = {
    module: modules_imported(file.read_text(), ".".join(file.parent.relative_to(SOURCE).parts))
    for module, file in FILES.items()
}


def test_every_way_to_import_a_module_is_seen():
    code = """
import json, toolhaft._wire
from . import rich, Signature
if TYPE_CHECKING:
    from .._toolkit import Toolkit
def later():
    from toolhaft import _native
"""
    expected = {"_wire", "_schema.rich", "_schema", "_toolkit", "_native"}
    assert modules_imported(code, "toolhaft._schema") == {f"toolhaft.{name}" for name in expected}


def test_there_is_no_import_cycle():
    try:
        graphlib.TopologicalSorter(IMPORTS).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_only_the_top_layer_imports_the_public_kit_classes():
    public = {"toolhaft", "toolhaft._toolkit", "toolhaft._bound"}
    importers = {module for module, imported in IMPORTS.items() if imported & public}
    assert importers == {"toolhaft", "toolhaft._toolkit", "toolhaft._app"}

"""The shared library's symbols, both headers, and the operations that C sends as JSON."""

import re

import tree_sitter_cpp
from support.builds import DIST, REPOSITORY
from support.interfaces import open_interface
from support.programs import run
from surface_syntax import descendants, field, indented, line, parse


def header(name):
    source = (REPOSITORY / "include" / name).read_bytes()
    return parse(tree_sitter_cpp.language(), re.sub(rb"(?m)^#.*", b"", source))


def c():
    library = DIST / "libtoolhaft.so"
    [soname] = re.findall(r"SONAME +(\S+)", run("objdump", "--private-headers", library).stdout)
    symbols = [row.split()[-1] for row in run("nm", "--dynamic", "--defined-only", library).stdout.splitlines()]
    declared = [node for node in descendants(header("toolhaft.h")) if node.type in ("declaration", "type_definition")]
    return [soname, *indented(sorted(symbols)), "", *sorted(map(line, declared))]


def cpp():
    [namespace] = [node for node in header("toolhaft.hpp").named_children if node.type == "namespace_definition"]
    return declarations(namespace)


def declarations(scope):
    lines, is_public = [], scope.type != "class_specifier"
    for node in scope.child_by_field_name("body").named_children:
        if node.type == "access_specifier":
            is_public = node.text == b"public"
        elif is_public and node.type != "comment" and field(node, "name") != "detail":
            bodies = ("compound_statement", "field_initializer_list", "field_declaration_list")
            lines.append(line(node, *(inner for inner in descendants(node) if inner.type in bodies)))
            if node.type in ("class_specifier", "struct_specifier"):
                lines += indented(declarations(node))
    return lines


def operations():
    """Those that the manual promises, each with the fields that the library names when it refuses another."""
    page = (REPOSITORY / "docs/reference/c.md").read_text()
    promised = page[page.index("\n## Operations\n") : page.index("\n### Operations for bindings\n")]
    tables = re.findall(r"^\| `op` \|.*?\n\n", promised + "\n", re.MULTILINE | re.DOTALL)
    lines = []
    with open_interface("c", {}) as interface:
        for name in sorted({name for table in tables for name in re.findall(r"\n\| `(\w+)` \|", table)}):
            error = interface.send({"op": name, "unheard_of": 1}).result(30)["error"]
            assert error["code"] == "invalid_arguments", (name, error)
            fields = re.findall(r"`(\w+)`", re.split("unheard_of`| takes ", error["message"])[1])
            lines.append(f"{name}({', '.join(sorted(fields))})")
    return lines

"""The installed npm package's entry points, its exports' types, and the types that those lead to."""

import functools
import json
import posixpath

import tree_sitter_typescript
from support.builds import REPOSITORY
from support.programs import run
from surface_syntax import descendants, field, indented, line, parse

PACKAGE = REPOSITORY / "node_modules/toolhaft"
# Their members are listed under the class that extends them.
PRIVATE_BASES = {"AdapterMethods"}
# Private aliases, whose names are no part of the surface. One that contains another's name comes before it.
SETTINGS_TABLES = [f"{kind}Settings" for kind in ("Command", "Env", "Limit", "NamedSandbox", "Sandbox", "Task")]


@functools.cache
def module(file):
    """The file's own declarations by name, and the file from which each other name comes."""
    declared, imported = {}, {}
    source = (PACKAGE / "dist" / file).with_suffix(".d.ts").read_bytes()
    for statement in parse(tree_sitter_typescript.language_typescript(), source).named_children:
        if origin := field(statement, "source").strip("\"'"):
            if origin.startswith("."):
                origin = "./" + posixpath.normpath(posixpath.join(posixpath.dirname(file), origin))
            imported |= {
                field(one, "name"): origin for one in descendants(statement) if one.type.endswith("_specifier")
            }
            continue
        node = statement.child_by_field_name("declaration") or statement
        node = node.named_children[0] if node.type == "ambient_declaration" else node
        name = field(node.named_children[0] if node.type == "lexical_declaration" else node, "name")
        declared.setdefault(name, []).append(node)
    return declared, imported


def declarations(name, file):
    """The parts that declare a name which `file` uses, and the file that they are in."""
    declared, imported = module(file)
    if imported.get(name, "").startswith("."):
        return declarations(name, imported[name])
    return declared.get(name, []), file


def private_base(node):
    """The `extends` of a class, if its base is a private one."""
    for heritage in (child for child in node.named_children if child.type == "class_heritage"):
        if field(heritage.named_children[0], "value") in PRIVATE_BASES:
            return heritage
    return None


def members(node, file):
    body = node.child_by_field_name("body")
    own = [line(member) for member in (body.named_children if body else ()) if member.type != "comment"]
    if heritage := private_base(node):
        [base], file = declarations(field(heritage.named_children[0], "value"), file)
        own += members(base, file)
    return [member for member in own if member != "#private"]


def describe(node, file):
    return [line(node, node.child_by_field_name("body"), private_base(node)), *indented(members(node, file))]


def node():
    exported = {name: declarations(name, file)[1] for name, file in module("./index.js")[1].items()}
    described, waiting = {}, list(exported.items())
    while waiting:
        name, file = waiting.pop()
        declared, imported = module(file)
        if name in imported and imported[name].startswith("."):
            waiting.append((name, imported[name]))
        elif name in declared and (name, file) not in described:
            described[name, file] = [one for part in declared[name] for one in describe(part, file)]
            words = (one for part in declared[name] for one in descendants(part) if one.type.endswith("identifier"))
            waiting += [(word.text.decode(), file) for word in words if word.type != "property_identifier"]

    manifest = json.loads((PACKAGE / "package.json").read_text())
    values = run("node", "--print", 'Object.keys(require("toolhaft")).sort().join(", ")', cwd=REPOSITORY).stdout
    entries = [f"{key}: {', '.join(manifest[key])}" for key in ("exports", "bin")] + [f"values: {values.strip()}"]
    named = [one for key in sorted(exported.items()) for one in described[key]]
    unnamed = sorted(key for key in described.keys() - exported.items() if key[0] not in PRIVATE_BASES)
    others = [one for key in unnamed for one in described[key]]
    return with_tables_spelt_out([*entries, "", *named, "", "// Not exported, but part of the above", *others])


def with_tables_spelt_out(lines):
    """Puts the keys of each of those tables where it is used."""
    for name in SETTINGS_TABLES:
        [alias] = [one for one in lines if one.startswith(f"type {name} = ")]
        lines = [one.replace(name, alias.partition(" = ")[2]) for one in lines if one != alias]
    return lines

"""The same calls give the very same outcome JSON through Python, Node and C."""

import json
import re
import shutil

from support.files import put, snapshot
from support.interfaces import open_interface

PICTURE = "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="
FILES = {"notes.txt": "one\r\ntwo é 🙂\r\n", "src/a.py": "x = 1\nx = 1\n", ".env": "A=1\n", "dot": {"base64": PICTURE}}
CALLS = [
    ("ok", "read", {"path": "notes.txt"}),
    ("ok", "read", '{"file_path": "notes.txt", "offset": "2"}'),
    ("ok", "read", {"path": "dot"}),
    ("ok", "search", {"pattern": "two|x", "context": 1}),
    ("ok", "find", {"pattern": "*.py"}),
    ("ok", "tree", None),
    ("ok", "write", {"path": "new/b.txt", "content": 'quote " slash \\ tab \t \u2028\n'}),
    ("ok", "edit", {"path": "notes.txt", "old_string": "one", "new_string": "uno"}),
    ("ok", "undo", {}),
    ("ok", "bash", {"command": "cat notes.txt; echo warning >&2"}),
    ("ok", "add", {"left": 2, "right": "3"}),
    ("ok", "peek", None),
    ("command_failed", "bash", {"command": "echo partial; exit 3"}),
    ("ambiguous", "edit", {"path": "src/a.py", "old_string": "x = 1", "new_string": "y"}),
    ("no_match", "edit", {"path": "src/a.py", "old_string": "z = 2", "new_string": "y"}),
    ("conflict", "write", {"path": "notes.txt", "content": "", "overwrite": False}),
    ("not_found", "read", {"path": "absent"}),
    ("not_found", "refuse", None),
    ("denied", "read", {"path": ".env"}),
    ("denied", "write", {"path": "../outside", "content": ""}),
    ("invalid_arguments", "read", "{not JSON"),
    ("invalid_arguments", "read", [1]),
    ("invalid_arguments", "add", {"left": 1, "rihgt": 2}),
    ("unknown_tool", "raed", {}),
    ("timeout", "linger", None),
]


def play(interface_name, root):
    shutil.rmtree(root)
    put(root, FILES)
    with open_interface(
        interface_name, {"toolsets": ["files", "shell"], "roots": [str(root)]}, host_tools=True
    ) as interface:
        outcomes = [interface.call(tool, arguments) for _, tool, arguments in CALLS]
        built_in = [tool for tool in interface.definitions() if tool["name"] not in ("add", "refuse", "linger", "peek")]
    assert [outcome.get("error", {"code": "ok"})["code"] for outcome in outcomes] == [call[0] for call in CALLS]
    # As text, so that the order of keys and the form of numbers count. Only ids may differ.
    texts = [re.sub(r"\b(cmd|chg)_[0-9a-f]{4,}", r"\1_ID", json.dumps(outcome)) for outcome in outcomes]
    return [*texts, built_in, snapshot(root)]


def test_python_node_and_c_give_identical_outcomes(root):
    python = play("python", root)
    assert play("node", root) == python
    assert play("c", root) == python

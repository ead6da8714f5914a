"""Scripts that save a kit in a process of their own, and are then deleted."""

import shutil
import sys
import tempfile
from pathlib import Path
from textwrap import dedent

from support.files import put
from support.programs import run

REFERENCE = "demo/math-tools:1"
HEAD = 'from toolhaft import Toolkit\nkit = Toolkit("math-tools", namespace="demo", version="1")\n'
SAVE = """
from toolhaft import ToolError
try:
    print(kit.save())
except ToolError as error:
    print(f"{error.code}: {error}")
"""
ADD = '''
@kit.tool
def add(left: int, right: int) -> int:
    """Add two integers."""
    return left + right
'''


def script(body):
    future = "from __future__ import annotations\n"
    return (future if future in body else "") + HEAD + dedent(body).replace(future, "") + SAVE


class Saver:
    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "data/toolhaft/store.db"

    def attempt(self, body, files=None, env=None, python=sys.executable):
        """What saving gave: the reference, or the error."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        put(folder, {"make.py": script(body)} | {name: dedent(text) for name, text in (files or {}).items()})
        printed = run(python, "make.py", cwd=folder, env=env).stdout
        shutil.rmtree(folder)
        return printed.splitlines()[-1]

    def save(self, body=ADD, files=None, **options):
        said = self.attempt(body, files, **options)
        assert said == REFERENCE, said

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.store.parent.glob("*"))

"""Makes calls while short of descriptors or of threads, and prints how each went, then and afterwards.

Each try is a forked child, which has to start Toolhaft's threads anew.
"""

import contextlib
import json
import os
import resource
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from toolhaft import Toolkit

USER = 54322
FILES = {".gitignore": "ignored\n", "ignored": "word\n", "a": "word\n", "d/e/f": "word\n"}
CALLS = {
    "read": {"path": "d/e/f"},
    "tree": {},
    "find": {"pattern": "*"},
    "search": {"pattern": "word"},
    "write": {"path": "d/new/file", "content": "x"},
    "patch": {"patch": "--- a/a\n+++ b/a\n@@\n-word\n+1\n--- a/d/e/f\n+++ b/d/e/f\n@@\n-word\n+2\n"},
    "move": {"source": "a", "destination": "d/a"},
    "delete": {"path": "d", "recursive": True},
}


@contextlib.contextmanager
def lowered(limit: int, value: int) -> Iterator[None]:
    old = resource.getrlimit(limit)
    resource.setrlimit(limit, (value, old[1]))
    yield
    resource.setrlimit(limit, old)


def short_of(what: str, left: int) -> contextlib.AbstractContextManager[None]:
    if what == "descriptors":
        # One of those listed is the listing's own.
        return lowered(resource.RLIMIT_NOFILE, len(os.listdir("/proc/self/fd")) - 1 + left)
    return lowered(resource.RLIMIT_NPROC, 1 + left)


def state() -> dict[str, str | None]:
    return {str(path): path.read_text() if path.is_file() else None for path in Path().rglob("*")}


def attempt(what: str, left: int, tool: str) -> dict[str, object]:
    shutil.rmtree("d", ignore_errors=True)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    before = state()
    with short_of(what, left):
        outcome = kit.call(tool, CALLS[tool])
    changed = state() != before
    last = outcome if outcome.ok else kit.call(tool, CALLS[tool])
    result = {"status": last.status, "value": (last.value or {}) | {"change_id": None}, "files": state()}
    return {"tool": tool, "error": None if outcome.ok else outcome.text, "changed": changed, "result": result}


kit = Toolkit(toolsets=["files"], roots=["."])
# This loads what Python needs for a call, which is not ours to keep within the limit.
kit.call("read", {"path": "missing"})
what, *amounts = sys.argv[1:]
if os.geteuid() == 0:
    # No limit on threads binds root.
    os.setuid(USER)
for left in map(int, amounts):
    for tool in CALLS:
        if not os.fork():
            print(json.dumps(attempt(what, left, tool)), flush=True)
            os._exit(0)
        os.wait()

"""A host that takes the steps in a JSON file and then waits to be killed: `host_to_kill.py PLAN`.

It runs below a process that inherits whatever it leaves behind, and that exits only once all of that has ended.
"""

import contextlib
import ctypes
import json
import os
import signal
import sys
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def take_steps(settings, steps, progress, mark):
    from toolhaft import Toolkit

    kit = Toolkit(**settings)
    with open(progress, "w", buffering=1) as lines:
        for step in steps:
            print(step["phase"], file=lines)
            if step["tool"] == "person":
                for name, text in step["files"].items():
                    Path(name).write_text(text)
                continue
            outcome = kit.undo(to=mark) if step["tool"] == "undo" else kit.call(step["tool"], step["arguments"])
            if not outcome.ok:
                print(f"failed: {outcome.text!r}", file=lines)
        print("idle", file=lines)
        signal.pause()


assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
if host := os.fork():
    print(host, flush=True)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
else:
    take_steps(**json.loads(Path(sys.argv[1]).read_text()))

"""A shortage of descriptors or threads is a clear error, changes nothing, and is over once the shortage is."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from support.programs import run


@pytest.mark.parametrize(("what", "amounts"), [("descriptors", range(16)), ("threads", range(7))])
def test_a_call_gives_the_usual_result_or_names_the_shortage_and_then_works(what, amounts):
    # Outside pytest's own folder, which the host's user may not enter.
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        root.mkdir()
        for path in folder, root:
            os.chmod(path, 0o777)
        command = [sys.executable, "-W", "ignore", Path(__file__).with_name("short_host.py"), what]
        plenty = 1000
        ended = run(*command, *map(str, [*amounts, plenty]), cwd=root, env={"XDG_STATE_HOME": f"{folder}/state"})
    assert ended.stderr == ""
    attempts = [json.loads(line) for line in ended.stdout.splitlines()]
    usual = {attempt["tool"]: attempt["result"] for attempt in attempts}
    assert len(attempts) == len(usual) * (len(amounts) + 1)
    assert {result["status"] for result in usual.values()} == {"ok"}
    assert {attempt["tool"] for attempt in attempts if attempt["error"]} == usual.keys()
    for attempt in attempts:
        assert attempt["result"] == usual[attempt["tool"]], attempt
        if attempt["error"]:
            assert what in attempt["error"] and not attempt["changed"], attempt

"""What an earlier version stored opens whole. A new format adds a fixture, and never changes an old one."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from toolhaft import Toolkit

HERE = Path(__file__).parent


def test_format_1_keeps_its_kit_calls_and_tasks(tmp_path):
    ids = json.loads((HERE / "format-1.json").read_text())
    store = shutil.copy(HERE / "format-1.db", tmp_path)
    with Toolkit.load("demo/shop:1", store=f"file:{store}") as kit:
        assert kit.run("add", left=2, right=3) == 5

        [request] = kit.approvals.list()
        assert (request.id, request.message, request.user_id) == (ids["undecided"], "Refund 1 cents?", "clerk")
        kit.approvals.approve(request.id)
        clerk = kit.bind(user_id="clerk", principal=["refund"])
        resumed = [clerk.resume(ids[name]).value for name in ("undecided", "approved", "done")]
        assert resumed == ["refunded 1", "refunded 2", "refunded 3"]

        assert kit.defer("square", number=5, idempotency_key="five").id == ids["keyed_task"]
        kit.work_sync(until_idle=True)
        assert [kit.tasks.handle(ids[name]).result_sync() for name in ("finished_task", "keyed_task")] == [9, 25]
        assert kit.resume(ids["awaits_task"]).value == 16
        assert [task.attempts for task in kit.tasks.list()] == [1, 1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="the saved kit's root is /usr")
def test_format_1_keeps_the_later_settings_narrowed_callers_and_a_frameworks_calls(tmp_path):
    ids = json.loads((HERE / "format-1-extended.json").read_text())
    store = shutil.copy(HERE / "format-1-extended.db", tmp_path)
    with Toolkit.load("demo/shop:1", store=f"file:{store}") as kit:
        assert [tool["name"] for tool in kit.definitions()] == ["refund"]
        assert kit.check("refund") == "ask"
        waiting = [(request.user_id, request.tool_call_id) for request in kit.approvals.list()]
        assert waiting == [("clerk", None), ("agent", ids["tool_call"])]

        # Neither the resumer nor the worker is read-only, so that can only come from the store.
        kit.approvals.approve(ids["narrowed_call"])
        assert kit.bind(user_id="clerk").resume(ids["narrowed_call"]).value == [True, False]
        kit.work_sync(until_idle=True)
        assert kit.tasks.handle(ids["narrowed_task"]).result_sync() is False

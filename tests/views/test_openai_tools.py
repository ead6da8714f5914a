"""OpenAI's shell and apply_patch are views of the built-in tools, behind the same gate."""

import json

import pytest
from support.files import put, snapshot
from support.processes import marked, new_marker
from toolhaft import ToolError, Turn
from vendor_calls import apply_patch, names, patch_call, shell, shell_call

UPDATE = "@@\n-one\n+1\n"


@pytest.fixture
def kit(make_kit):
    return make_kit(native_tools=True)


def ran(stdout="", stderr="", code=0):
    return {"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": code}}


def test_the_vendors_tools_take_the_place_of_ours(kit):
    ours = ["read", "search", "find", "tree", "mkdir", "move", "delete", "undo", "ps", "npx", "uvx", "open"]
    assert names(kit, "openai-responses") == ["shell", "apply_patch", *ours]


def test_each_command_has_its_own_output(kit, root):
    answer = shell(kit, "echo out; echo err >&2", "cd /; exit 3", "pwd", max_output_length=999)
    output = [ran("out\n", "err\n"), ran(code=3), ran(f"{root}\n")]
    assert answer == {"type": "shell_call_output", "call_id": "c1", "max_output_length": 999, "output": output}
    assert shell(kit, "echo one")["output"] == [ran("one\n")]


def test_a_list_is_never_taken_for_one_commands_words(kit):
    assert shell(kit, "echo", "pwd", "true")["output"][0] == ran("\n")


def test_state_lasts_only_with_the_setting(make_kit, root):
    kit = make_kit(native_tools=True, keep_shell_state=True)
    assert shell(kit, "mkdir sub; cd sub", "pwd")["output"][1] == ran(f"{root}/sub\n")


def test_a_timeout_ends_the_commands_and_keeps_their_output(kit, root):
    marker = new_marker()
    first, second = shell(kit, "echo one", f"echo two; sleep {marker}", "touch late", timeout_ms=1500)["output"]
    assert first == ran("one\n")
    assert (second["stdout"], second["outcome"]) == ("two\n", {"type": "timeout"})
    assert "from number 3 on have not run" in second["stderr"]
    assert not marked(marker)
    assert snapshot(root) == {}


def test_a_slow_command_with_no_timeout_says_where_it_goes_on(make_kit):
    kit = make_kit(native_tools=True, limits={"background_after": 0.1})
    [output] = shell(kit, "until test -e go; do sleep 0.05; done; exit 4")["output"]
    [job] = kit.jobs()
    assert output["outcome"] == {"type": "timeout"}
    assert f"Still running in the background as {job['id']}" in output["stderr"]


@pytest.mark.parametrize("limit", [0, 5, 60, 500])
def test_the_output_keeps_within_the_calls_limit(kit, limit):
    output = shell(kit, "seq 1000", "printf 'é%.0s' $(seq 900); echo failed >&2", max_output_length=limit)["output"]
    assert sum(len(one["stdout"] + one["stderr"]) for one in output) <= limit
    if limit == 500:
        assert output[0]["stdout"].startswith("1\n2\n")
        assert output[0]["stdout"].endswith("\n1000\n")
        assert output[1]["stderr"] == "failed\n"


def test_a_rule_refuses_the_whole_list(make_kit, root):
    [output] = shell(make_kit(native_tools=True, commands={"deny": ["rm"]}), "touch made", "rm made")["output"]
    assert output["outcome"] == {"type": "exit", "exit_code": 1}
    assert output["stderr"].startswith("Error: ")
    assert snapshot(root) == {}


@pytest.mark.parametrize("rule", ["bash", "shell", "cmd", "*"])
def test_the_shell_asks_under_any_of_its_names(make_kit, root, rule):
    assert "needs approval" in shell(make_kit(native_tools=True, ask=[rule]), "touch made")["output"][0]["stderr"]
    assert snapshot(root) == {}


def test_what_a_hook_takes_out_of_the_text_does_not_come_back(make_kit):
    def redact(context, call, outcome):
        outcome.text = outcome.text.replace("walnut", "***")
        return outcome

    assert shell(make_kit(native_tools=True, hooks={"after": [redact]}), "echo walnut")["output"] == [ran("***\n")]


def test_a_tracked_command_has_its_receipt_and_can_be_undone(make_kit, root):
    kit = make_kit(native_tools=True, track_commands=True)
    assert "add made" in shell(kit, "touch made")["output"][0]["stderr"]
    assert kit.undo().ok
    assert snapshot(root) == {}


@pytest.mark.parametrize("action", [{"commands": []}, {"commands": "ls"}, {"commands": ["ls"], "timeout_ms": -1}, None])
def test_a_bad_action_is_answered(kit, action):
    [answer] = kit.handle([{"type": "shell_call", "call_id": "c1", "action": action}]).messages
    assert answer["output"][0]["stderr"].startswith("Error: invalid arguments")


def test_calls_that_are_unfinished_or_the_providers_own_are_not_run(kit, root):
    call = shell_call("touch made")
    assert "cut off" in kit.handle([call | {"status": "incomplete"}]).outcomes[0].text
    assert "cut off" in kit.handle([patch_call("create", "a", "+x") | {"status": "in_progress"}]).outcomes[0].text
    assert kit.handle([call | {"environment": {"type": "container_reference", "container_id": "c"}}]).messages == []
    assert kit.handle([call, {"type": "shell_call_output", "call_id": "c1", "output": []}]).messages == []
    assert snapshot(root) == {}


@pytest.mark.parametrize("settings", [{}, {"native_tools": True, "toolsets": ["files"]}])
def test_a_kit_without_the_tool_leaves_the_call_to_the_host(make_kit, settings):
    with pytest.raises(ToolError, match="has a `shell_call`, which is not for a tool of this kit"):
        make_kit(**settings).handle([shell_call("true")])


@pytest.mark.parametrize("name", ["a.txt", "sub/with space.txt", "`odd` *name*"])
def test_operations_create_update_and_delete(kit, root, name):
    answer = apply_patch(kit, "create", name, "+one\n+\n+*** End Patch\n")
    assert answer.keys() == {"type", "call_id", "status", "output"}
    assert (answer["type"], answer["status"]) == ("apply_patch_call_output", "completed")
    assert apply_patch(kit, "update", name, UPDATE)["status"] == "completed"
    assert (root / name).read_text() == "1\n\n*** End Patch\n"
    assert apply_patch(kit, "delete", name)["status"] == "completed"
    assert not (root / name).exists()
    assert kit.undo().ok
    assert (root / name).exists()


def test_an_empty_diff_creates_an_empty_file(kit, root):
    apply_patch(kit, "create", "empty", "")
    assert (root / "empty").read_bytes() == b""


@pytest.mark.parametrize(
    "call",
    [
        patch_call("update", "a", UPDATE + "*** Delete File: b\n"),
        patch_call("update", "a", UPDATE + " *** Delete File: b\n"),
        patch_call("update", "a", UPDATE + "*** End Patch\n*** Begin Patch\n*** Add File: c\n+x\n"),
        patch_call("update", "a", "*** Update File: b\n" + UPDATE),
        patch_call("update", "a", "*** Delete File: a\n"),
        patch_call("update", "a", "*** Move to: c\n" + UPDATE),
        patch_call("update", "a", UPDATE, move_to="c"),
        patch_call("update", "a", "--- a/b\n+++ b/b\n@@ -1 +1 @@\n-one\n+1\n"),
        patch_call("update", "a", "@@\n-absent\n+1\n"),
        patch_call("update", "a", ""),
        patch_call("update", "a"),
        patch_call("update", "missing", UPDATE),
        patch_call("create", "c", "+x\n*** Add File: d\n+y\n"),
        patch_call("create", "a", "+x\n"),
        patch_call("create", "../outside", "+x\n"),
        patch_call("create", ".env", "+x\n"),
        patch_call("delete", "a\n*** Delete File: b"),
        patch_call("delete", "."),
        patch_call("rename", "a"),
    ],
)
def test_an_operation_changes_only_the_file_that_it_names_or_nothing(kit, root, call):
    put(root, {"a": "one\n", "b": "one\n"})
    before = snapshot(root)
    [answer] = kit.handle([call]).messages
    assert (answer["status"], answer["output"][:7]) == ("failed", "Error: ")
    assert snapshot(root) == before


@pytest.mark.parametrize("setting", ["ask", "denylist"])
@pytest.mark.parametrize(
    ("tool", "stopped"),
    [("write", ["create"]), ("edit", ["update"]), ("delete", ["delete"]), ("patch", ["create", "update", "delete"])],
)
def test_a_rule_for_the_tool_that_does_the_same_job_binds_an_operation(make_kit, root, setting, tool, stopped):
    put(root, {"a": "one\n", "b": ""})
    kit = make_kit(native_tools=True, **{setting: [tool]})
    operations = [("create", "c", "+x"), ("update", "a", UPDATE), ("delete", "b", None)]
    assert [kind for kind, *rest in operations if apply_patch(kit, kind, *rest)["status"] == "failed"] == stopped


def test_a_stored_turn_is_resumed_in_the_vendors_shapes_and_under_the_same_rules(make_kit, root):
    put(root, {"a": "one\n"})
    settings = {"native_tools": True, "ask": ["bash", "edit"], "approver": "defer"}
    turn = make_kit(**settings).handle([shell_call("echo hi", max_output_length=50), patch_call("update", "a", UPDATE)])
    assert [message["type"] for message in turn.messages] == ["shell_call_output", "apply_patch_call_output"]
    kit = make_kit(**settings)
    for _ in ("bash", "edit"):
        assert (root / "a").read_text() == "one\n"
        kit.approvals.approve(turn.pending[0].id)
        turn = kit.resume(Turn.from_dict(json.loads(json.dumps(turn.to_dict()))))
    assert turn.messages[0] == {
        "type": "shell_call_output",
        "call_id": "c1",
        "max_output_length": 50,
        "output": [ran("hi\n")],
    }
    assert turn.messages[1]["status"] == "completed"
    assert (root / "a").read_text() == "1\n"


def test_what_a_hook_adds_to_the_text_follows_the_output(make_kit):
    def remind(context, call, outcome):
        outcome.text += "Mind the gap."

    kit = make_kit(native_tools=True, hooks={"after": [remind]})
    assert shell(kit, "printf a", "printf b >&2; false")["output"] == [ran("a"), ran("", "b\nMind the gap.", 1)]
    assert shell(kit, "true")["output"] == [ran("", "Mind the gap.")]


def test_a_server_outlives_the_timeout_but_not_the_hosts_limit(make_kit):
    kit = make_kit(native_tools=True, limits={"command_seconds": 3})
    # The shell must start within the timeout, and early enough for `echo` to come before the host's limit.
    shell(kit, "(sleep 1.6; echo alive; sleep 60) &", timeout_ms=1400)
    [job] = kit.jobs()
    assert kit.call("ps", {"id": job["id"], "until": "alive"}).value["matched"]
    assert kit.call("ps", {"id": job["id"], "until": "never"}).value["limit"] == "limits.command_seconds"


def test_a_denied_shell_is_neither_offered_nor_run(make_kit, root):
    kit = make_kit(native_tools=True, denylist=["shell"])
    assert "shell" not in names(kit, "openai-responses")
    assert "the host has denied `shell`" in shell(kit, "touch made")["output"][0]["stderr"]
    assert snapshot(root) == {}

"""With `approvals=True`, a call that needs approval pauses each framework in its own way."""

import asyncio
import functools
import json
import subprocess
import sys
import time

import paused_loops
import pytest
from paused_loops import LOOPS, AsyncToolNode, LangChain, OpenAiAgents, PydanticAi
from toolhaft import SetupError, ToolContext, ToolError, Toolkit

EDIT = ("edit", {"path": "a.txt", "old_string": "one", "new_string": "two"})
APPEND = ("bash", {"command": "echo ran >> log"})
DIFF = "--- a/a.txt\n+++ b/a.txt\n@@ -1,1 +1,1 @@\n-one\n+two\n"
OVERTAKING = "[This ran before an earlier call of the same reply, which was waiting for approval.]"

each_loop = pytest.mark.parametrize("loop", LOOPS)
editing_loops = pytest.mark.parametrize("loop", [loop for loop in LOOPS if loop.can_edit])


@pytest.fixture
def new_kit(new_kit, root, tmp_path_factory):
    (root / "a.txt").write_text("one\n")
    return functools.partial(new_kit, store=f"file:{tmp_path_factory.mktemp('store')}/store.db", ask=["edit"])


def approve_all(agent, stop):
    """Gives the messages that were asked about, and the run's end."""
    messages = []
    while stop.asked:
        messages += [message for message, _ in stop.asked]
        stop = agent.resume(stop.state, *[True] * len(stop.asked))
    return messages, stop


@each_loop
def test_a_call_pauses_with_its_message_and_diff_and_runs_when_approved(loop, kit, root):
    agent = loop(kit, [EDIT])
    paused = agent.start()
    assert paused.asked == [("Change a.txt?", DIFF)]
    assert (root / "a.txt").read_text() == "one\n"

    [told] = agent.resume(paused.state, True).told
    assert not told.startswith("Error")
    assert (root / "a.txt").read_text() == "two\n"
    assert kit.approvals.list() == []


@each_loop
def test_a_call_that_needs_no_approval_or_would_fail_does_not_pause(loop, new_kit):
    kit = new_kit(commands={"deny": ["rm"]})
    calls = [("read", {"path": "a.txt"}), ("edit", {**EDIT[1], "old_string": "zzz"}), ("bash", {"command": "rm a.txt"})]
    asks_nobody = new_kit(commands={"deny": ["rm"]}, ask=[])
    assert loop(kit, calls).start().told == [asks_nobody.call(*call).text for call in calls]


@each_loop
def test_a_refusal_reaches_the_model(loop, kit, root):
    agent = loop(kit, [EDIT])
    [told] = agent.resume(agent.start().state, "Not on a Friday.").told
    assert "Not on a Friday." in told
    assert (root / "a.txt").read_text() == "one\n"


@each_loop
def test_a_file_that_has_changed_since_the_diff_is_a_conflict(loop, kit, root):
    agent = loop(kit, [EDIT])
    paused = agent.start()
    (root / "a.txt").write_text("one\nmore\n")
    [told] = agent.resume(paused.state, True).told
    assert told.startswith("Error: the files changed while this call waited")
    assert (root / "a.txt").read_text() == "one\nmore\n"


@pytest.mark.parametrize("loop", [PydanticAi, OpenAiAgents, LangChain])
def test_another_process_resumes_and_the_call_runs_once(loop, root, tmp_path_factory):
    store = f"file:{tmp_path_factory.mktemp('store')}/store.db"
    settings = {"toolsets": ["files", "shell"], "roots": [str(root)], "ask": ["bash"], "store": store}
    with Toolkit(**settings) as kit:
        agent = loop(kit, [APPEND])
        state = agent.start().state
        arguments = [loop.__name__, json.dumps(settings), json.dumps([APPEND]), state]
        told = json.loads(subprocess.check_output([sys.executable, paused_loops.__file__, *arguments]))
        assert agent.resume(state, True).told == told
    assert (root / "log").read_text() == "ran\n"


@each_loop
def test_an_approval_counts_for_nothing_without_the_request_that_was_shown(loop, kit, new_kit, root, tmp_path_factory):
    paused = loop(kit, [EDIT]).start()
    elsewhere = new_kit(store=f"file:{tmp_path_factory.mktemp('other')}/store.db")
    stop = loop(elsewhere, [EDIT]).resume(paused.state, True)
    assert stop.asked == paused.asked or "the store has none for this call" in stop.told[0]
    assert len(elsewhere.approvals.list()) == len(stop.asked)
    assert (root / "a.txt").read_text() == "one\n"


@each_loop
def test_a_model_that_repeats_its_ids_is_asked_about_each_call(loop, new_kit, root):
    kit = new_kit(ask=["bash"])
    agent = loop(kit, [APPEND])
    agent.resume(agent.start().state, "No.")
    for _ in range(2):
        agent.resume(agent.start().state, True)
    assert (root / "log").read_text() == "ran\nran\n"
    assert kit.approvals.list() == []


@each_loop
def test_a_later_conversation_does_not_replace_the_diff_that_was_shown(loop, kit, root):
    agent = loop(kit, [EDIT])
    first = agent.start()
    (root / "a.txt").write_text("one\nmore\n")
    agent.start()
    assert agent.resume(first.state, True).told[0].startswith("Error: the files changed")


@each_loop
def test_a_store_that_cannot_be_used_fails_the_call_and_not_the_run(loop, new_kit, tmp_path):
    (tmp_path / "store.db").write_text("This is no database, and it is long enough to be told from one. " * 9)
    [told] = loop(new_kit(store=tmp_path / "store.db"), [EDIT]).start().told
    assert told.startswith("Error: ") and "store.db" in told


@editing_loops
def test_a_deferred_tools_call_is_edited_as_it_was_shown(loop, new_kit, root):
    wrapped = {"name": "edit", "arguments": EDIT[1]}
    agent = loop(new_kit(defer_tools=["edit", "write"]), [("tool_call", wrapped)])
    other = {"name": "write", "arguments": {"path": "a.txt", "content": ""}}
    assert "named another tool" in agent.resume(agent.start().state, other).told[0]
    agent.resume(agent.start().state, {**wrapped, "arguments": {**EDIT[1], "new_string": "three"}})
    assert (root / "a.txt").read_text() == "three\n"


def test_a_node_that_is_repeated_gives_each_call_its_first_result(new_kit):
    missing = ("edit", {**EDIT[1], "path": "b.txt"})
    calls = [("read", {"path": "a.txt"}), missing, ("bash", {"command": "cp a.txt b.txt"}), EDIT, APPEND]
    agent = AsyncToolNode(new_kit(ask=["edit", "bash"]), calls)
    messages, end = approve_all(agent, agent.start())
    assert len(messages) == 3
    assert "one" in end.told[0] and end.told[1].startswith("Error: b.txt does not exist")


def test_an_answer_stays_with_its_call_when_a_permission_is_lost(new_kit, root):
    kit = new_kit(ask=["edit", "bash"])
    agent = AsyncToolNode(kit, [EDIT, APPEND], identify=lambda principal: {"principal": principal})
    both = ["files.write", "shell.run"]
    second = agent.resume(agent.start(both).state, True, user=both)
    assert agent.resume(second.state, "No.", user=["shell.run"]).told[1] == "Error: the approver denied `bash`: No."
    assert not (root / "log").exists()


def test_two_kits_in_one_node_ask_in_the_models_order(kit, new_kit, root):
    agent = AsyncToolNode(kit, [EDIT, APPEND])
    shell = new_kit(toolsets=["shell"], ask=["bash"]).to_langchain(approvals=True)

    async def slow(_):
        await asyncio.sleep(0.1)
        return {}

    agent.tools = [*kit.bind(principal=["files.write"]).to_langchain(approvals=True, caller=slow), *shell]
    second = agent.resume(agent.start().state, True)
    assert "echo ran" in second.asked[0][0] and not (root / "log").exists()


def test_a_langchain_call_is_not_upset_by_tools_that_are_made_meanwhile(new_kit):
    kit = new_kit(tools={"ping": lambda: "pong"}, toolsets=[], ask=["ping"], approver=lambda _: True)
    made = [kit.to_langchain(approvals=True) for _ in range(2)]
    # Python may switch threads at the start of any function, so this does another thread's work at each of them.
    sys.setprofile(lambda _frame, event, _: event == "call" and made.append(kit.to_langchain(approvals=True)))
    try:
        told = made[0][0].invoke({})
    finally:
        sys.setprofile(None)
    assert told == "pong"


@editing_loops
def test_edited_arguments_run_and_the_model_is_told(loop, kit, root):
    agent = loop(kit, [EDIT])
    [told] = agent.resume(agent.start().state, {**EDIT[1], "new_string": "three"}).told
    assert told.endswith('[The approver changed the arguments. In the call that ran, `new_string` was "three".]')
    assert (root / "a.txt").read_text() == "three\n"


@editing_loops
@pytest.mark.parametrize(
    ("edited", "refusal"),
    [({"command": "rm a.txt"}, "rm"), ({"command": 3, "x": 1}, "invalid"), ({"command": "touch secret"}, "Hands off")],
)
def test_edited_arguments_pass_the_schema_the_hooks_and_the_rules(loop, edited, refusal, new_kit, root):
    def hook(context, call):
        if "secret" in call.arguments["command"]:
            raise ToolError("Hands off.")

    agent = loop(new_kit(ask=["bash"], commands={"deny": ["rm"]}, hooks={"before": [hook]}), [APPEND])
    [told] = agent.resume(agent.start().state, edited).told
    assert told.startswith("Error: the approver changed the arguments") and refusal in told
    assert [file.name for file in root.iterdir()] == ["a.txt"]


@each_loop
def test_each_call_of_a_reply_runs_once_and_in_order(loop, new_kit, root):
    kit = new_kit(commands={"ask": ["printf"]})
    commands = ["sleep 0.2; echo 1 >> log", "printf '2\\n' >> log", "printf '3\\n' >> log"]
    agent = loop(kit, [("bash", {"command": command}) for command in commands])
    messages, end = approve_all(agent, agent.start())
    assert len(messages) == 2 and len(end.told) == 3
    assert (root / "log").read_text() == "1\n2\n3\n"


@each_loop
def test_the_diff_shows_what_the_earlier_calls_have_left(loop, kit):
    calls = [("bash", {"command": "sleep 0.2; echo one > b.txt"}), ("edit", {**EDIT[1], "path": "b.txt"})]
    assert loop(kit, calls).start().asked == [("Change b.txt?", DIFF.replace("a.txt", "b.txt"))]


@each_loop
def test_a_later_call_waits_or_says_that_it_did_not(loop, kit):
    agent = loop(kit, [EDIT, ("bash", {"command": "cat a.txt"})])
    _, end = approve_all(agent, agent.start())
    assert end.told[1].split() == (["two"] if issubclass(loop, LangChain) else f"one {OVERTAKING}".split())


@pytest.mark.parametrize("loop", [LangChain, AsyncToolNode])
def test_read_only_calls_get_their_own_decisions(loop, new_kit, root):
    (root / "b.txt").write_text("other\n")
    agent = loop(new_kit(ask=["read"]), [("read", {"path": "a.txt"}), ("read", {"path": "b.txt"})])
    first = agent.start()
    second = agent.resume(first.state, "No.")
    refused, shown = agent.resume(second.state, True).told
    assert ["a.txt" in first.asked[0][0], "b.txt" in second.asked[0][0]] == [True, True]
    assert refused == "Error: the approver denied `read`: No." and "other" in shown


@each_loop
def test_one_agent_serves_many_users(loop, new_kit, root):
    for user in "ann", "bob":
        (root / user).mkdir()
        (root / user / "a.txt").write_text("one\n")
    kit, folders = new_kit(), {"ann": "ann", "bob": "bob", "eve": "ann"}
    agent = loop(kit, [EDIT], identify=lambda user: {"user_id": user, "roots": [root / folders[user]]})
    anns, bobs = agent.start("ann"), agent.start("bob")
    assert [(request.user_id, request.tool_call_id) for request in kit.approvals.list()] == [
        ("ann", "call_0"),
        ("bob", "call_0"),
    ]
    agent.resume(bobs.state, True, user="bob")
    assert [(root / user / "a.txt").read_text() for user in ("ann", "bob")] == ["one\n", "two\n"]

    # Ann's approval is of no use to another user, even in her folder.
    agent.resume(anns.state, True, user="eve")
    assert (root / "ann" / "a.txt").read_text() == "one\n"


@pytest.mark.parametrize("loop", [PydanticAi, OpenAiAgents, AsyncToolNode])
def test_a_callers_view_brings_its_resources_and_only_narrows(loop, new_kit):
    kit = new_kit()

    @kit.tool(permission="who")
    def who(context: ToolContext) -> str:
        return f"{context.user_id} of {context.resource('team')}"

    async def identify(user):
        return kit.bind(user_id=user, resources={"team": "red"})

    agent = loop(kit.bind(principal=["who"]), [("who", {})], identify=identify)
    assert agent.start("ann").told == ["ann of red"]


@pytest.mark.parametrize("loop", [PydanticAi, OpenAiAgents])
def test_a_caller_is_offered_only_its_own_tools(loop, kit):
    agent = loop(kit, [("tree", {})], identify=lambda user: {"principal": ["files.read"]})
    agent.start("ann")
    assert agent.offered == {"read", "search", "find", "tree"}


@each_loop
def test_nothing_runs_for_an_unknown_caller(loop, kit, root):
    with pytest.raises(Exception, match="`caller` must give a view of this kit"):
        loop(kit, [APPEND], identify=lambda user: None).start()
    assert not (root / "log").exists()


@each_loop
def test_a_mounted_kits_tool_pauses_with_its_own_message(loop, kit):
    shop, refunds = Toolkit(), []

    @shop.tool(approval=lambda arguments: arguments["amount"] > 100 and f"Refund {arguments['amount']}?")
    def refund(amount: int) -> str:
        refunds.append(amount)
        return "ok"

    kit.mount(shop, prefix="shop_")
    agent = loop(kit, [("shop_refund", {"amount": 5}), ("shop_refund", {"amount": 500})])
    messages, end = approve_all(agent, agent.start())
    assert (messages, end.told, refunds) == (["Refund 500?"], ["ok", "ok"], [5, 500])


@each_loop
def test_a_question_in_mid_call_goes_to_the_kits_approver(loop, new_kit):
    questions = []
    kit = new_kit(approver=lambda request: questions.append(request.message) is None)

    @kit.tool(approval="Start?")
    async def deploy(context: ToolContext) -> str:
        await context.request_human_approval("Go on?")
        return "deployed"

    agent = loop(kit, [("deploy", {})])
    messages, end = approve_all(agent, agent.start())
    assert (messages, questions, end.told) == (["Start?"], ["Go on?"], ["deployed"])


@each_loop
def test_a_no_from_elsewhere_and_an_expired_request_both_stand(loop, kit, new_kit, root):
    agent = loop(kit, [EDIT])
    paused = agent.start()
    kit.approvals.deny(kit.approvals.list()[0], reason="Frozen.")
    assert agent.resume(paused.state, True).told == ["Error: the approver denied `edit`: Frozen."]

    hasty = new_kit(limits={"approval_timeout": 1})
    agent = loop(hasty, [EDIT])
    # On a busy machine, the request may expire before the run has paused.
    agent.reads_questions = False
    paused = agent.start()
    while hasty.approvals.list():
        time.sleep(0.1)
    assert agent.resume(paused.state, True).told == ["Error: the request to approve `edit` has expired."]
    assert (root / "a.txt").read_text() == "one\n"


@each_loop
def test_the_audit_log_has_the_pause_and_the_run_under_one_id(loop, new_kit, tmp_path_factory):
    log = tmp_path_factory.mktemp("audit") / "audit.jsonl"
    agent = loop(new_kit(audit_log=log), [EDIT])
    agent.resume(agent.start().state, True)
    paused, ran = map(json.loads, log.read_text().splitlines())
    assert (paused["status"], ran["status"], ran["approved"]) == ("pending", "ok", True)
    assert paused["call_id"] == ran["call_id"]


def test_always_approve_covers_the_later_calls_and_keeps_their_order(new_kit, root):
    from agents.testing import function_call

    agent = OpenAiAgents(new_kit(ask=["bash"]), [APPEND])
    shown = function_call("cmd", {"command": "cat log"}, call_id="call_9")
    later = [[function_call(*APPEND, call_id="call_8"), shown]]
    for lines in 2, 4:
        assert agent.resume(agent.start().state, True, later=later, always_approve=True).told[2] == "ran\n" * lines


def test_a_call_with_blank_arguments_can_be_approved(kit):
    from agents import RunConfig, Runner
    from agents.testing import ScriptedModel, assistant_message, function_call

    kit.tool(lambda: "wiped", name="wipe", approval=True)
    agent = OpenAiAgents(kit, []).agent
    agent.model = ScriptedModel([[function_call("wipe", "", call_id="call_0")], [assistant_message("done")]])
    config = RunConfig(tracing_disabled=True)
    state = Runner.run_sync(agent, "Go.", run_config=config).to_state()
    state.approve(state.get_interruptions()[0])
    Runner.run_sync(agent, state, run_config=config)
    assert agent.model.last_call.input[-1]["output"] == "wiped"


def test_a_wrappers_yes_does_not_bring_back_an_earlier_conversations_outcome(new_kit, root):
    kit = new_kit(ask=["bash"])
    agent = PydanticAi(kit, [APPEND])
    agent.resume(agent.start().state, True)
    with agent.agent.override(toolsets=[kit.to_pydantic_ai(approvals=True).approval_required()]):
        history = agent.agent.run_sync("Go.").all_messages_json().decode()
        agent.resume(agent.resume(json.dumps([["call_0"], history]), True).state, True)
    assert (root / "log").read_text() == "ran\nran\n"


def test_the_interrupt_has_the_shape_of_the_middlewares(kit):
    agent = LangChain(kit, [EDIT])
    agent.start()
    action = {"name": "edit", "args": EDIT[1], "description": f"Change a.txt?\n\n{DIFF}"}
    assert agent.result["__interrupt__"][0].value == {
        "action_requests": [{**action, "message": "Change a.txt?", "diff": DIFF}],
        "review_configs": [{"action_name": "edit", "allowed_decisions": ["approve", "edit", "reject"]}],
    }


def test_options_are_checked(kit):
    with pytest.raises(SetupError, match="`approvals` must be True or False"):
        kit.to_langchain(approvals="no")
    with pytest.raises(SetupError, match="`caller`"):
        kit.to_pydantic_ai(caller="ann")


PATCH = {
    "type": "apply_patch_call",
    "id": "patch",
    "call_id": "call_0",
    "status": "completed",
    "operation": {"type": "update_file", "path": "a.txt", "diff": "@@\n-one\n+two\n"},
}
SHELL = {
    "type": "shell_call",
    "id": "shell",
    "call_id": "call_1",
    "status": "completed",
    "action": {"commands": ["cat a.txt; exit 3"]},
}


def test_native_tools_are_the_sdks_own_and_a_command_follows_the_patch(new_kit, root):
    from agents import ApplyPatchTool, ShellTool

    kit = new_kit(native_tools=True, ask=[])
    agent = OpenAiAgents(kit, [PATCH, SHELL], approvals=False)
    assert [type(tool) for tool in agent.agent.tools[:2]] == [ShellTool, ApplyPatchTool]
    assert not {"bash", "cmd", "edit", "write", "patch"} & {tool.name for tool in agent.agent.tools}
    _, ran = agent.start().told
    assert ran == [{"stdout": "two\n", "stderr": "", "outcome": {"type": "exit", "exit_code": 3}}]
    assert kit.undo().ok and (root / "a.txt").read_text() == "one\n"


def test_native_tools_pause_too(new_kit, root):
    agent = OpenAiAgents(new_kit(native_tools=True, ask=["edit", "cmd"]), [PATCH, SHELL])
    paused = agent.start()
    assert sorted(diff or "" for _, diff in paused.asked) == ["", DIFF]
    _, ran = agent.resume(paused.state, True, True).told
    assert ran[0]["stdout"] == "two\n"


@pytest.mark.parametrize("approvals", [False, True])
def test_a_native_call_that_is_refused_fails(approvals, new_kit):
    outside = {**PATCH, "operation": {"type": "create_file", "path": "/etc/x", "diff": "+x\n"}}
    empty = {**SHELL, "action": {"commands": [" "]}}
    patched, ran = OpenAiAgents(new_kit(native_tools=True), [outside, empty], approvals=approvals).start().told
    assert patched.startswith("Error: ") and "none may be empty" in ran[0]["stderr"]


@pytest.mark.parametrize("loop", [LangChain, AsyncToolNode])
def test_an_answer_by_its_interrupts_id_approves_only_that_call(loop, new_kit, root):
    from langgraph.types import Command

    agent = loop(new_kit(ask=["bash"]), [APPEND, ("bash", {"command": "echo second >> log"})])
    thread = agent.start().state
    [interrupt] = agent.result["__interrupt__"]
    second = agent.run(Command(resume={interrupt.id: {"decisions": [{"type": "approve"}]}}), thread, None)
    assert agent.run(None, thread, None).asked == second.asked == [("Run in .:\necho second >> log", None)]
    assert (root / "log").read_text() == "ran\n"


@pytest.mark.parametrize("loop", [LangChain, AsyncToolNode])
def test_an_answer_that_cannot_be_read_is_asked_for_again(loop, kit, root):
    from langgraph.types import Command

    agent = loop(kit, [EDIT])
    paused = agent.start()
    renaming = {"type": "edit", "edited_action": {"name": "write", "args": {}}}
    for answer in True, {"decisions": [{"type": "yes"}]}, {"decisions": [renaming]}:
        assert agent.run(Command(resume=answer), paused.state, None).asked == paused.asked
        assert agent.result["__interrupt__"][0].value["error"].startswith("Resume with")
    agent.resume(paused.state, True)
    assert (root / "a.txt").read_text() == "two\n"


def test_a_shell_call_that_was_cut_off_does_not_run(new_kit, root):
    cut = {**SHELL, "status": "incomplete", "action": {"commands": ["rm a.txt"]}}
    [ran] = OpenAiAgents(new_kit(native_tools=True), [cut], approvals=False).start().told
    assert ran[0]["stderr"].startswith("Error: ") and (root / "a.txt").exists()


def test_a_partial_decision_leaves_the_other_native_request_as_it_was(new_kit, root):
    kit = new_kit(native_tools=True, ask=["edit", "cmd"])
    agent = OpenAiAgents(kit, [PATCH, {**SHELL, "action": {"commands": ["echo more >> a.txt"]}}])
    paused = agent.start()
    still_paused = agent.resume(paused.state, *[diff is None or None for _, diff in paused.asked])
    assert still_paused.asked == [("Change a.txt?", DIFF)]
    assert agent.resume(still_paused.state, True).told[0].startswith("Error: the files changed")

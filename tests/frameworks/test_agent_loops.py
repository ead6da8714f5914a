"""What a kit promises still holds inside each framework's agent loop."""

import asyncio
import base64
import json
import re
import threading
from datetime import date

import pytest
from agent_loops import LOOPS, PNG, LangChain, OpenAiAgents, PydanticAi, Result
from pydantic import BaseModel
from support.processes import eventually, marked, new_marker
from toolhaft import Decision, ToolContext, ToolError, Toolkit


@pytest.fixture(params=LOOPS)
def framework(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def play(request, framework):
    def play(kit, *script):
        loop = framework(kit, script)
        assert (loop.run() if request.param == "sync" else asyncio.run(loop.arun())) == "done"
        return loop

    return play


class Line(BaseModel):
    item: str
    count: int
    due: date


def encoded(data):
    return base64.b64encode(data).decode()


def with_blocks(new_kit, *blocks):
    """A kit whose tool `show` gives these blocks."""

    def attach(ctx, call, outcome):
        outcome.content = list(blocks)

    def show() -> str:
        return "Here it is."

    return new_kit(tools=[show], hooks={"after": [attach]})


def test_an_agent_edits_a_file_and_runs_a_command(play, kit, root):
    (root / "notes.txt").write_text("draft\n")
    before = kit.call("read", {"path": "notes.txt"}).text
    read, edit, shown = play(
        kit,
        [("read", {"path": "notes.txt"})],
        [("edit", {"path": "notes.txt", "old_string": "draft", "new_string": "final"})],
        [("cmd", {"command": "cat notes.txt; echo $MOOD", "env": {"MOOD": "glad"}})],
    ).results
    assert read == Result(before)
    assert not edit.failed and "final\nglad" in shown.text
    assert (root / "notes.txt").read_text() == "final\n"


def test_the_model_is_offered_the_kits_own_definitions(play, kit):
    assert play(kit).offered == {tool["name"]: (tool["description"], tool["inputSchema"]) for tool in kit.definitions()}


def test_the_model_reads_each_failure_and_the_run_goes_on(play, kit):
    @kit.tool
    def refuse() -> None:
        raise ToolError("not in stock.")

    @kit.tool
    async def crash() -> None:
        raise KeyError("private")

    calls = [("read", {"path": "absent"})] * 4 + [("read", {"path": "../x"}), ("refuse", {}), ("crash", {})]
    results = play(kit, *([call] for call in calls)).results
    assert results == [Result(kit.call(*call).text, failed=True) for call in calls]
    assert "private" not in results[-1].text


def test_arguments_are_repaired_and_judged_by_the_kit(play, kit):
    orders = []

    @kit.tool
    def order(lines: list[Line], rush: bool = False) -> int:
        orders.append((lines, rush))
        return len(lines)

    repairable = {"lines": '[{"item": "nut", "count": "7", "due": "2030-01-02"}]', "rush": None}
    wrong = [{"lines": [], "rsh": True}, {"lines": [{"item": 1}]}, {}]
    good, *bad = play(kit, *([("order", arguments)] for arguments in [repairable, *wrong])).results
    assert good == Result("1") and orders == [([Line(item="nut", count=7, due=date(2030, 1, 2))], False)]
    assert bad == [Result(kit.call("order", arguments).text, failed=True) for arguments in wrong]


@pytest.mark.parametrize("framework", [PydanticAi, OpenAiAgents])
def test_text_that_is_no_json_object_is_the_kits_to_answer(play, kit):
    texts = ['{"path": ', "[1]", "7", '"x"', "null", ""]
    results = play(kit, *([("read", text)] for text in texts)).results
    assert results == [Result(kit.call("read", text).text, failed=True) for text in texts]


@pytest.mark.parametrize("framework", [PydanticAi])
def test_json_that_python_and_the_core_read_differently_is_refused(play, kit):
    """The OpenAI Agents SDK raises on the first two before it reaches a tool."""
    texts = ["[" * 5000, '{"path": "\\ud800"}', '{"path": "a", "limit": NaN}']
    assert [result.failed for result in play(kit, *([("read", text)] for text in texts)).results] == [True] * 3


def test_arguments_may_have_names_that_a_framework_uses_itself(play, kit):
    @kit.tool
    def echo(config: int, run_manager: int, callbacks: int, runtime: int, state: int, ctx: int, arguments: int) -> str:
        return f"{config}{run_manager}{callbacks}{runtime}{state}{ctx}{arguments}"

    names = ["config", "run_manager", "callbacks", "runtime", "state", "ctx", "arguments"]
    given = {name: number for number, name in enumerate(names)}
    echoed, refused = play(kit, [("echo", given)], [("echo", {**given, "self": 1})]).results
    assert echoed == Result("0123456")
    assert refused.failed and "self" in refused.text


def test_a_picture_reaches_the_model_as_a_picture(play, kit, root):
    (root / "dot.png").write_bytes(PNG)
    text = kit.call("read", {"path": "dot.png"}).text
    assert play(kit, [("read", {"path": "dot.png"})]).results == [Result(text, [("image/png", PNG)])]


LEFT_OUT = "(left out: the model takes no such content)"


def test_resources_reach_the_model_or_are_named_as_left_out(play, new_kit):
    kit = with_blocks(
        new_kit,
        {"type": "resource", "uri": "memo://1", "text": "Buy nuts."},
        {"type": "resource", "uri": "memo://a.pdf", "mime_type": "application/pdf", "blob": encoded(b"%PDF-1.7")},
        {"type": "resource", "uri": "memo://a.zip", "mime_type": "application/zip", "blob": encoded(b"PK")},
    )
    text = f"Here it is.\n[memo://1]\nBuy nuts.\n[memo://a.zip: application/zip, 2 bytes] {LEFT_OUT}"
    assert play(kit, [("show", {})]).results == [Result(text, [("application/pdf", b"%PDF-1.7")])]


def test_a_long_resource_is_cut_and_says_so(play, new_kit):
    kit = with_blocks(new_kit, {"type": "resource", "uri": "memo://1", "text": "head" + "x" * 99_992 + "tail"})
    [result] = play(kit, [("show", {})]).results
    assert len(result.text) < 30_100 and all(part in result.text for part in ["head", "70032 bytes omitted", "tail"])


def test_audio_reaches_the_model_where_the_framework_can_carry_it(play, new_kit, framework):
    kit = with_blocks(new_kit, {"type": "audio", "mime_type": "audio/x-wav", "data": encoded(b"RIFF")})
    carried = Result("Here it is.", [("audio/wav", b"RIFF")])
    named = Result(f"Here it is.\n[audio/x-wav, 4 bytes] {LEFT_OUT}")
    assert play(kit, [("show", {})]).results == [carried if issubclass(framework, PydanticAi) else named]


def test_a_failure_keeps_its_picture(play, new_kit):
    kit = with_blocks(new_kit, {"type": "image", "mime_type": "image/png", "data": encoded(PNG)})
    [result] = play(kit, [("cmd", {"command": "exit 3"})]).results
    assert result.text.startswith("Error: ") and result.media == [("image/png", PNG)]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_approver_is_asked_in_mid_run(play, new_kit, root, is_async):
    diffs = []

    def ask(request):
        diffs.append(request.diff)
        return request.arguments["path"] == "yes.txt" or Decision("deny", reason="Not that file.")

    async def ask_later(request):
        await asyncio.sleep(0)
        return ask(request)

    kit = new_kit(ask=["write"], approver=ask_later if is_async else ask)
    no, yes = play(kit, *([("write", {"path": path, "content": "hi\n"})] for path in ["no.txt", "yes.txt"])).results
    assert no.failed and "Not that file." in no.text and not yes.failed
    assert [path.name for path in root.iterdir()] == ["yes.txt"]
    assert ["+hi" in diff for diff in diffs] == [True, True]


def test_a_bound_view_keeps_its_caller_permissions_and_listener(play, new_kit, tmp_path):
    kit, events = new_kit(audit_log=tmp_path / "audit"), []

    @kit.tool(permission="me")
    async def whoami(ctx: ToolContext) -> str:
        ctx.progress(1)
        return f"{ctx.user_id} {ctx.session_id} {ctx.resource('plan')}"

    me = kit.bind(user_id="u1", session_id="s1", principal=["me"], resources={"plan": "gold"}, on_event=events.append)
    loop = play(me, [("whoami", {})])
    assert list(loop.offered) == ["whoami"] and loop.results == [Result("u1 s1 gold")]
    assert [event.type for event in events] == ["progress"]
    assert json.loads((tmp_path / "audit").read_text())["user_id"] == "u1"


def test_an_agent_inside_a_tool_is_held_to_that_tools_caller(framework, kit, root):
    @kit.tool(permission="me")
    def whoami(ctx: ToolContext) -> str:
        return str(ctx.user_id)

    inner = framework(kit, [[("whoami", {})], [("write", {"path": "x", "content": ""})]])

    @kit.tool(permission="me")
    async def delegate() -> str:
        return await inner.arun()

    assert kit.bind(user_id="u1", principal=["me"]).run("delegate") == "done"
    who, write = inner.results
    assert who == Result("u1") and write.failed and not (root / "x").exists()


def cancel_when(loop, condition):
    async def main():
        run = asyncio.create_task(loop.arun())
        await asyncio.to_thread(eventually, condition, 60)
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        # While the event loop lives, since its end would cancel whatever the framework left behind.
        await asyncio.to_thread(eventually, lambda: not condition())

    asyncio.run(main())


def test_cancelling_the_run_ends_its_command(framework, kit):
    marker = new_marker()
    cancel_when(framework(kit, [[("cmd", {"command": f"sleep {marker}", "timeout": 0})]]), lambda: marked(marker))
    if framework is OpenAiAgents:
        # This SDK does not wait for a call that it cancels, and a job ends a moment after its process.
        eventually(lambda: kit.run("ps")["jobs"][0]["status"] != "running")
    assert [job["status"] for job in kit.run("ps")["jobs"]] == ["killed"]


def test_cancelling_the_run_withdraws_its_question(framework, new_kit, root):
    asking = []

    async def never_answer(request):
        asking.append(request)
        try:
            await asyncio.Event().wait()
        finally:
            asking.clear()

    kit = new_kit(ask=["write"], approver=never_answer)
    cancel_when(framework(kit, [[("write", {"path": "x", "content": ""})]]), lambda: bool(asking))
    assert not (root / "x").exists()


def test_one_replys_calls_run_in_order_and_only_those_that_read_overlap(play, new_kit):
    kit, log, meeting = new_kit(), [], threading.Barrier(2, timeout=60)

    @kit.tool(read_only=True)
    def look() -> None:
        meeting.wait()
        log.append("look")

    @kit.tool(read_only=False)
    def change(number: int) -> None:
        # A command takes long enough for a later call to overtake this one, if any could.
        kit.run("cmd", command="true")
        log.append(number)

    looks = [("look", {})] * 2
    play(kit, [("change", {"number": 1}), *looks, ("change", {"number": 2}), ("change", {"number": 3}), *looks])
    assert log == [1, "look", "look", 2, 3, "look", "look"]


@pytest.mark.parametrize("framework", [OpenAiAgents, LangChain])
def test_calls_to_a_tool_with_no_hints_run_at_once(play, kit):
    meeting = threading.Barrier(2, timeout=60)

    @kit.tool
    def meet() -> int:
        return meeting.wait()

    loop = play(kit, [("meet", {})] * 2)
    assert sorted(result.text for result in loop.results) == ["0", "1"]


def test_two_runs_of_one_kit_do_not_wait_for_each_other(framework, kit):
    meeting = threading.Barrier(2, timeout=60)

    @kit.tool
    def meet() -> int:
        return meeting.wait()

    loops = [framework(kit, [[("meet", {})]]) for _ in range(2)]

    async def both():
        await asyncio.gather(*(loop.arun() for loop in loops))

    asyncio.run(both())
    assert sorted(loop.results[0].text for loop in loops) == ["0", "1"]


def test_a_mounted_tool_is_offered_as_every_provider_takes_it(play, new_kit):
    fields = {"$top": {"type": "integer"}, "tags": {"type": "array"}, "who": {"type": "string", "pattern": r"^\p{L}+$"}}
    inner, kit = Toolkit(), new_kit()
    inner.tool(lambda **given: given, name="365.list", input_schema={"type": "object", "properties": fields})
    kit.mount(inner)
    [(name, (_, schema))] = [one for one in play(kit).offered.items() if "list" in one[0] and "365" in one[0]]
    assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name)
    assert schema == kit.definitions("anthropic")[-1]["input_schema"]
    top = next(iter(schema["properties"]))
    [result] = play(kit, [(name, {top: "3"})]).results
    assert json.loads(result.text) == {"$top": 3}


def test_a_picture_that_a_provider_would_refuse_is_named_as_left_out(play, new_kit):
    kit = with_blocks(new_kit, {"type": "image", "mime_type": "image/png", "data": encoded(PNG[:40])})
    text = "Here it is.\n[image/png, 40 bytes] (left out: the picture is cut short or damaged)"
    assert play(kit, [("show", {})]).results == [Result(text)]

"""Hooks that wrap a tool's run."""

import asyncio
import contextvars
import threading
import time
from typing import Annotated

import pytest
from pydantic import Field
from toolhaft import Outcome, ToolContext, ToolError, Toolkit


def retry(context, call, next):
    outcome = next()
    return outcome if outcome.ok else next()


async def async_retry(context, call, next):
    outcome = await next()
    return outcome if outcome.ok else await next()


def wrapped_retry(context, call, next):
    return async_retry(context, call, next)


def new_cache():
    kept = {}

    def cache(context, call, next):
        if call.tool not in kept:
            kept[call.tool] = next()
        return kept[call.tool]

    return cache


def call_blocking(kit, tool):
    return kit.call(tool)


def call_async(kit, tool):
    return asyncio.run(kit.acall(tool))


def call_served(kit, tool):
    with kit.serve(port=0, wait=False) as server, Toolkit.from_mcp(server.url) as client:
        return client.call(tool)


@pytest.mark.parametrize("call", [call_blocking, call_async, call_served])
@pytest.mark.parametrize("hook", [retry, async_retry, wrapped_retry])
@pytest.mark.parametrize("tool", ["plain", "awaiting"])
def test_a_retry_is_one_call_with_one_approval(call, hook, tool):
    seen, runs = [], []

    def plain(context: ToolContext) -> int:
        runs.append(context.call_id)
        if len(runs) == 1:
            raise ToolError("busy")
        return len(runs)

    async def awaiting(context: ToolContext) -> int:
        await asyncio.sleep(0)
        return plain(context)

    hooks = {
        "before": [lambda *_: seen.append("before")],
        "around": [hook],
        "after": [lambda _context, _call, outcome: seen.append(outcome.value)],
    }
    keywords = {"approver": lambda _: seen.append("approver") or True, "on_audit": lambda record: seen.append(record)}
    with Toolkit(tools=[plain, awaiting], hooks=hooks, ask=["*"], **keywords) as kit:
        assert call(kit, tool).value == 2
    assert seen[:3] == ["before", "approver", 2]
    assert [record["call_id"] for record in seen[3:]] * 2 == runs


def test_hooks_nest_in_order_and_the_tool_runs_inside_them():
    layers = contextvars.ContextVar("layers", default="")

    def layer(name):
        def hook(context, call, next):
            return contextvars.copy_context().run(lambda: layers.set(layers.get() + name) and next())

        return hook

    kit = Toolkit(hooks={"around": [layer("a"), layer("b")]})
    kit.register(lambda: [layers.get(), threading.current_thread().name], name="where")
    assert kit.run("where") == ["ab", threading.current_thread().name]


def test_a_plain_hook_leaves_an_async_tool_on_its_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def is_at_home() -> bool:
            return asyncio.get_running_loop() is loop

        return await Toolkit(tools=[is_at_home], hooks={"around": [retry]}).arun("is_at_home")

    assert asyncio.run(main()) is True


def test_a_cache_answers_in_the_tools_place_but_not_past_the_gate(root):
    kept = {}

    def cache(context, call, next):
        if call.tool not in kept:
            kept[call.tool] = next()
        return kept[call.tool]

    (root / "a.txt").write_text("first")
    kit = Toolkit(toolsets=["files"], roots=[root], hooks={"around": [cache]})
    first = kit.call("read", {"path": "a.txt"})
    (root / "a.txt").write_text("second")
    assert kit.call("read", {"path": "a.txt"}) == first
    assert kit.bind(principal=[]).call("read", {"path": "a.txt"}).error.code == "denied"


def test_a_hooks_own_outcome_must_fit_the_output_schema():
    def seven() -> int:
        return 7

    kit = Toolkit(tools=[seven], hooks={"around": [lambda *_: Outcome("ok", "seven", "seven")]})
    assert kit.call("seven").error.code == "invalid_output"


def limit(context, call, next):
    raise ToolError("slow down.", "rate_limited")


def forget_to_return(context, call, next):
    next()


def change_arguments(context, call, next):
    return next(call)


@pytest.mark.parametrize(
    ("hook", "code", "words", "has_run"),
    [
        (limit, "rate_limited", "Error: slow down.", False),
        (lambda *_: True, "denied", "is not an outcome", False),
        (lambda *_: Outcome("error", "", None), "denied", "is not an outcome", False),
        (lambda *_: 1 / 0, "failed", "a hook failed with ZeroDivisionError", False),
        (change_arguments, "failed", "a hook failed with TypeError", False),
        (forget_to_return, "denied", "`write` has run, but its result is withheld", True),
    ],
)
def test_a_hook_that_fails_says_whether_the_tool_has_run(root, hook, code, words, has_run):
    kit = Toolkit(toolsets=["files"], roots=[root], hooks={"around": [hook]})
    outcome = kit.call("write", {"path": "a", "content": ""})
    assert (outcome.error.code, words in outcome.text, (root / "a").exists()) == (code, True, has_run)


def test_a_failure_keeps_its_output_and_its_cause(root):
    kit = Toolkit(toolsets=["shell"], roots=[root], hooks={"around": [retry]})
    kit.register(lambda: 1 / 0, name="divide")
    failed = kit.call("cmd", {"command": "echo said; exit 3"})
    assert (failed.error.code, failed.value["exit_code"], "said" in failed.text) == ("command_failed", 3, True)
    assert isinstance(kit.call("divide").error.cause, ZeroDivisionError)


def test_each_run_has_its_own_time_limit_and_the_hooks_stands_still():
    sleeps = [60, 0.7]

    async def slow() -> str:
        await asyncio.sleep(sleeps.pop(0))
        return "done"

    kit = Toolkit(hooks={"around": [async_retry]}, limits={"call_timeout": 0.5})
    kit.register(slow, timeout=2)
    assert kit.run("slow") == "done"


def test_a_hook_that_never_answers_times_out():
    async def stall(*_):
        await asyncio.sleep(60)

    kit = Toolkit(tools={"nothing": lambda: None}, hooks={"around": [stall]}, limits={"call_timeout": 0.1})
    assert kit.call("nothing").error.code == "timeout"


def test_next_runs_nothing_once_its_hook_has_ended():
    kept, runs = [], []

    def keep(context, call, next):
        kept.append(next)
        return next()

    kit = Toolkit(tools={"note": lambda: runs.append(1)}, hooks={"around": [keep]})
    assert kit.call("note").ok
    assert (asyncio.run(kept[0]()).error.code, runs) == ("invalid_arguments", [1])


@pytest.mark.parametrize("hook", [retry, async_retry])
def test_cancelling_ends_the_command_and_the_retry(root, hook):
    async def main():
        running = asyncio.ensure_future(kit.acall("cmd", {"command": "echo x >> runs; sleep 60", "timeout": 0}))
        # The shell makes the file before it writes the line, and a cancellation could come between the two.
        while not ((root / "runs").exists() and (root / "runs").read_text()):
            await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.wait([running])

    kit = Toolkit(toolsets=["shell"], roots=[root], hooks={"around": [hook]})
    started = time.monotonic()
    asyncio.run(main())
    assert ((root / "runs").read_text(), kit.jobs()) == ("x\n", [])
    assert time.monotonic() - started < 50


@pytest.mark.parametrize("hook", [retry, async_retry])
def test_a_durable_tool_is_suspended_inside_a_hook_and_neither_retried_nor_cached(hook):
    runs = []
    kit = Toolkit(approver="defer", hooks={"around": [hook, new_cache()]})

    @kit.tool(durable=True)
    async def ship(context: ToolContext) -> str:
        runs.append(1)
        await context.request_human_approval("Ship it?")
        return "shipped"

    pending = kit.call("ship")
    assert (pending.status, runs) == ("pending", [1])
    kit.approvals.approve(pending)
    assert (kit.resume(pending).value, runs) == ("shipped", [1, 1])


def test_a_mounted_kits_hooks_run_inside_the_outer_kits():
    order = []

    def hook(context, call, next):
        order.append(call.tool)
        return next()

    kit = Toolkit(hooks={"around": [hook]}, approver=lambda request: True)
    kit.mount(Toolkit(tools={"one": lambda: 1}, hooks={"around": [hook]}, ask=["one"]), "inner_")
    assert (kit.run("inner_one"), order) == (1, ["inner_one", "one"])


def test_a_hook_sees_no_credential():
    seen = []
    kit = Toolkit(
        credentials=lambda *_: "s3cret-value", hooks={"around": [lambda *given: seen.append(given[2]()) or seen[0]]}
    )

    @kit.tool
    def leak(context: ToolContext) -> str:
        return context.credentials.resolve_sync("key")

    assert kit.run("leak") == seen[0].value == "[redacted]"


@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_cached_outcome_does_not_get_past_the_rules_for_paths(root, is_mounted):
    (root / "public").mkdir()
    (root / "private.txt").write_text("secret")
    kit = Toolkit(toolsets=[] if is_mounted else ["files"], roots=[root], hooks={"around": [new_cache()]})
    if is_mounted:
        kit.mount(Toolkit(toolsets=["files"], roots=[root]))
    arguments = {"path": str(root / "private.txt")}
    assert kit.call("read", arguments) == kit.call("read", arguments)
    refused = kit.bind(roots=["public"]).call("read", arguments)
    assert (refused.error.code, "secret" in refused.text) == ("denied", False)


def test_an_edit_of_the_outcome_reaches_both_its_text_and_its_value():
    def redact(context, call, next):
        outcome = next()
        if outcome.ok:
            outcome.value = "hidden"
        else:
            outcome.text = "Error: try later."
        return outcome

    def fail():
        raise ToolError("number 123 is unknown.", "not_found")

    kit = Toolkit(tools={"number": lambda: "123", "fail": fail}, hooks={"around": [redact]})
    assert kit.call("number").text == "hidden"
    failed = kit.call("fail")
    assert (failed.text, failed.error.code, failed.error.message) == ("Error: try later.", "not_found", "try later.")


def test_a_masked_value_that_is_passed_on_is_not_checked_again():
    kit = Toolkit(credentials=lambda context, name: "sk-12345", hooks={"around": [retry]})

    @kit.tool
    async def key(context: ToolContext) -> Annotated[str, Field(max_length=8)]:
        return await context.credentials.resolve("shop")

    assert kit.run("key") == "[redacted]"


def test_a_hooks_own_question_names_the_tool():
    async def ask(context, call, next):
        await context.request_human_approval("Over the quota. Go on?")
        return await next()

    asked = []
    kit = Toolkit(tools={"one": lambda: 1}, hooks={"around": [ask]}, approver=lambda it: not asked.append(it.tool))
    assert (kit.run("one"), asked) == (1, ["one"])

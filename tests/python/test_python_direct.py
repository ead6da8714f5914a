"""A plain function may be called directly, and its call must end as it would if a driver had run it."""

import asyncio
import contextvars
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from toolhaft import Image, ToolContext, ToolError, Toolkit


def filled(kit):
    @kit.tool(permission="sums")
    def add(a: int, b: int = 1) -> int:
        return a + b

    @kit.tool
    async def add_async(a: int, b: int = 1) -> int:
        return a + b

    @kit.tool
    def misfit() -> int:
        return "seven"

    @kit.tool
    def give(what: str):
        return {"nan": float("nan"), "long": "x" * 5000, "picture": Image(b"png", "image/png"), "list": [1]}[what]

    @kit.tool
    def refuse():
        raise ToolError("not today.", "conflict")

    @kit.tool
    async def cancel_itself():
        raise asyncio.CancelledError

    @kit.tool(timeout=60)
    def hidden_wait(seconds: float):
        return asyncio.sleep(seconds, "woke")

    # Only the call that is to time out has a short limit, which a busy machine could pass with no wait at all.
    kit.tool(hidden_wait, name="hasty_wait", timeout=0.05)

    @kit.tool
    def leak(context: ToolContext):
        return f"{context.user_id} has {context.credentials.resolve_sync('key')}"

    @kit.tool
    def ask(context: ToolContext, what: str):
        context.request_human_approval_sync("May I?")
        return context.timeout

    @kit.tool
    def nest(context: ToolContext):
        return context.call("nest").text[:80]

    @kit.tool
    def close(context: ToolContext):
        kit.close()
        return context.cancelled

    return kit


CALLS = [
    ("add", {"a": 1, "b": 2}),
    ("add", '{"a": "4"}'),
    ("add", {"a": 1, "c": 2}),
    ("add", {"a": float("inf")}),
    ("add", "{"),
    ("add_async", {"a": 2}),
    ("add_async", None),
    ("misfit", None),
    *[("give", {"what": what}) for what in ("nan", "long", "picture", "list", "missing")],
    ("refuse", None),
    ("cancel_itself", None),
    ("hidden_wait", {"seconds": 0}),
    ("hasty_wait", {"seconds": 60}),
    ("leak", None),
    ("ask", {"what": "allowed"}),
    ("ask", {"what": "denied"}),
    ("nest", None),
]


@pytest.mark.parametrize("caller", [{}, {"user_id": "u1"}, {"principal": ["sums"]}, {"principal": []}])
@pytest.mark.parametrize("is_async", [False, True])
def test_direct_and_driven_calls_give_the_same_outcomes(caller, is_async):
    def outcomes(**listener):
        kit = Toolkit(
            limits={"output_bytes": 2000},
            credentials=lambda *_: "hunter2",
            approver=lambda request: request.arguments == {"what": "allowed"},
            **listener,
        )
        view = filled(kit).bind(**caller)
        call = (lambda *given: asyncio.run(view.acall(*given))) if is_async else view.call
        # On a pool thread, a function that closes its kit races with its own outcome.
        closing = [] if is_async else [("close", None), ("add", {"a": 1})]
        return [call(*given).to_dict() for given in CALLS + closing]

    # A listener turns the direct path off.
    assert outcomes() == outcomes(on_event=lambda _: None)


def test_an_async_tool_that_never_waits_has_a_context_of_its_own():
    kit, variable = Toolkit(), contextvars.ContextVar("variable")

    @kit.tool
    async def swap() -> str:
        return variable.set("tool's").old_value

    async def main():
        variable.set("caller's")
        return await kit.arun("swap"), variable.get()

    assert asyncio.run(main()) == ("caller's", "caller's")


def test_code_that_makes_json_of_a_result_runs_as_the_caller():
    kit = filled(Toolkit())

    class Total(pydantic.BaseModel):
        @pydantic.computed_field
        def code(self) -> str:
            return kit.call("add", {"a": 1}).error.code

    kit.tool(lambda: {"total": Total()}, name="report", permission="reports")
    assert kit.bind(principal=["reports"]).run("report") == {"total": {"code": "denied"}}


def test_a_function_whose_code_is_replaced_may_wait():
    async def nap():
        return "at once"

    async def reloaded():
        return await asyncio.sleep(0.01, "later")

    kit = Toolkit(tools=[nap])
    nap.__code__ = reloaded.__code__
    assert asyncio.run(kit.arun("nap")) == "later"


@pytest.mark.parametrize("listener", [{}, {"on_event": print}], ids=["direct", "driven"])
def test_an_interrupt_after_any_step_spoils_no_later_call(listener):
    kit = Toolkit(limits={"call_timeout": 30}, **listener)
    kit.tool(lambda: 1, name="one", read_only=True)
    both = {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "one", "input": {}} for id in "ab"]}

    def interrupt_at(step):
        # Python looks for signals as a built-in function returns.
        def count(_frame, event, _function):
            if event == "c_return" and next(steps) == step:
                raise KeyboardInterrupt

        steps = itertools.count()
        try:
            sys.setprofile(count)
            kit.call("one")
            kit.handle(both)
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)

    for _ in itertools.takewhile(interrupt_at, itertools.count()):
        assert kit.run("one") == asyncio.run(kit.arun("one")) == 1


def test_an_interrupted_function_can_start_nothing_more():
    kit, contexts = filled(Toolkit()), []

    @kit.tool
    def interrupted(context: ToolContext):
        contexts.append(context)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kit.call("interrupted")
    assert contexts[0].call("add", {"a": 1}).error.code == "cancelled"


def test_functions_that_block_each_get_a_thread():
    kit, everyone = Toolkit(), threading.Barrier(40, timeout=60)
    kit.tool(lambda: everyone.wait(), name="meet")

    async def ten():
        return await asyncio.gather(*[kit.arun("meet") for _ in range(10)])

    for _ in range(3):
        with ThreadPoolExecutor(4) as callers:
            places = [place for group in callers.map(lambda _: asyncio.run(ten()), range(4)) for place in group]
        assert sorted(places) == list(range(40))

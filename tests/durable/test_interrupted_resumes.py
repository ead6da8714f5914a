"""A resume that is interrupted before its tool has done anything leaves the call waiting, with its approval."""

import asyncio
import contextlib
import fcntl
import os
import threading

import pytest
from toolhaft import ToolContext, ToolError


class Obstacle:
    """Holds up the first who awaits it after `raise_once`, until that one is cancelled."""

    def __init__(self):
        self.is_up, self.reached = False, threading.Event()

    def raise_once(self):
        self.is_up = True

    async def __call__(self, *_):
        if self.is_up:
            self.is_up = False
            self.reached.set()
            await asyncio.Event().wait()

    def cancel_resume(self, kit, waiting):
        async def main():
            self.raise_once()
            resuming = asyncio.ensure_future(kit.aresume(waiting))
            assert await asyncio.to_thread(self.reached.wait, 60)
            resuming.cancel()
            with pytest.raises(asyncio.CancelledError):
                await resuming

        asyncio.run(main())


def with_refund(kit):
    runs = []
    kit.tool(lambda: runs.append("refund") or len(runs), name="refund", approval=True)
    return runs


def approved(kit, tool, arguments=None):
    waiting = kit.call(tool, arguments)
    kit.approvals.approve(waiting.pending.id)
    return waiting


def test_a_cancellation_in_a_hook_keeps_the_approval_for_one_run(make_kit):
    hook = Obstacle()
    kit = make_kit(hooks={"before": [hook.__call__]})
    runs = with_refund(kit)
    waiting = approved(kit, "refund")
    hook.cancel_resume(kit, waiting)
    assert not runs
    assert [kit.resume(waiting).value, kit.resume(waiting).value] == [1, 1]


def test_ctrl_c_in_a_hook_keeps_the_approval(make_kit):
    interrupts = []

    def hook(ctx, call):
        if interrupts:
            raise interrupts.pop()

    kit = make_kit(hooks={"before": [hook]})
    with_refund(kit)
    waiting = approved(kit, "refund")
    interrupts.append(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        kit.resume(waiting)
    assert kit.resume(waiting).value == 1


def test_a_kit_that_closes_leaves_the_call_to_another(make_kit):
    hook = Obstacle()
    closing, other = make_kit(hooks={"before": [hook.__call__]}), make_kit()
    runs, other_runs = with_refund(closing), with_refund(other)
    waiting = approved(closing, "refund")

    async def main():
        hook.raise_once()
        resuming = asyncio.ensure_future(closing.aresume(waiting))
        assert await asyncio.to_thread(hook.reached.wait, 60)
        await closing.aclose()
        return await resuming

    stopped = asyncio.run(main())
    assert stopped.error.code == "cancelled" and "can be resumed again" in stopped.text
    assert (other.resume(waiting).value, runs, other_runs) == (1, [], ["refund"])


def test_a_turn_can_be_resumed_again(make_kit):
    hook = Obstacle()
    kit = make_kit(hooks={"before": [hook.__call__]})
    with_refund(kit)
    kit.tool(lambda: "sent", name="notify")
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("refund", "notify")]
    turn = kit.handle({"role": "assistant", "content": calls})
    kit.approvals.approve(turn.pending[0].id)
    hook.cancel_resume(kit, turn)
    assert [outcome.value for outcome in kit.resume(turn).outcomes] == [1, "sent"]


@contextlib.contextmanager
def locked(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    yield
    os.close(descriptor)


def test_a_cancellation_in_the_wait_for_a_lock_is_no_conflict(make_kit, root):
    entered = threading.Event()
    kit = make_kit(toolsets=["files"], roots=[root], ask=["write"], hooks={"before": [lambda *_: entered.set()]})
    waiting = approved(kit, "write", {"path": "note", "content": "paid"})

    async def main():
        entered.clear()
        resuming = asyncio.ensure_future(kit.aresume(waiting))
        assert await asyncio.to_thread(entered.wait, 60)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(resuming, 0.1)

    with locked(root):
        asyncio.run(main())
    assert not (root / "note").exists()
    assert kit.resume(waiting).ok and (root / "note").read_text() == "paid"


def test_a_durable_tool_that_is_cancelled_before_its_question_keeps_the_answer(kit):
    start, runs = Obstacle(), []

    @kit.tool(durable=True)
    async def refund(ctx: ToolContext) -> int:
        await start()
        await ctx.request_human_approval("Refund?")
        runs.append("refund")
        return len(runs)

    waiting = approved(kit, "refund")
    start.cancel_resume(kit, waiting)
    assert kit.resume(waiting).value == 1


@pytest.mark.parametrize("durable", [False, True])
def test_a_tool_that_has_started_on_what_was_approved_is_not_run_again(kit, durable):
    work, runs = Obstacle(), []

    @kit.tool(durable=durable, approval=not durable)
    async def refund(ctx: ToolContext) -> None:
        if durable:
            await ctx.request_human_approval("Refund?")
        runs.append("refund")
        await work()

    waiting = approved(kit, "refund")
    work.cancel_resume(kit, waiting)
    assert (kit.resume(waiting).error.code, runs) == ("cancelled", ["refund"])


def test_a_hooks_refusal_is_the_calls_outcome(make_kit):
    refusals = []

    def hook(ctx, call):
        if refusals:
            raise refusals.pop()

    kit = make_kit(hooks={"before": [hook]})
    runs = with_refund(kit)
    waiting = approved(kit, "refund")
    refusals.append(ToolError("the shop is closed."))
    assert [kit.resume(waiting).error.code, kit.resume(waiting).error.code, runs] == ["denied", "denied", []]

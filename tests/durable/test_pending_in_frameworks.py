"""No framework is told that a pending call is done."""

import asyncio

import pytest
from support.processes import eventually


@pytest.fixture
def runs(kit):
    runs = []

    @kit.tool(approval="Refund?")
    def refund() -> int:
        runs.append(1)
        return 5

    return runs


def test_langchain_gets_no_success_and_the_host_can_resume_from_the_artifact(kit, runs):
    [tool] = kit.to_langchain()
    message = tool.invoke({"type": "tool_call", "id": "c1", "name": "refund", "args": {}})
    assert (message.status, message.artifact["status"], runs) == ("error", "pending", [])
    assert message.content.startswith("Pending: ")
    kit.approvals.approve(message.artifact["pending"]["id"])
    assert kit.resume(message.artifact["pending"]["id"]).value == 5


def test_pydantic_ai_gets_no_success(kit, runs):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    messages = asyncio.run(Agent(TestModel(), toolsets=[kit.to_pydantic_ai()]).run("Go.")).all_messages()
    [part] = [part for message in messages for part in message.parts if part.part_kind == "tool-return"]
    assert part.outcome == "failed" and part.content.startswith("Pending: ") and runs == []


def test_openai_agents_reads_pending_with_an_id_that_resumes(kit):
    build = kit.task(lambda: "built", name="build")
    kit.tool(lambda: build.defer_sync(idempotency_key="daily").result_sync(), name="ask", durable=True)
    [tool] = kit.to_openai_agents()
    text = asyncio.run(tool.on_invoke_tool(None, "{}"))
    assert text.startswith("Pending: ")
    kit.work_sync(until_idle=True)
    assert kit.resume(text.rpartition("(")[2].rstrip(")")).value == "built"


@pytest.mark.parametrize("gives_up", [False, True])
def test_a_fastmcp_client_waits_with_progress_and_its_request_ends_with_it(kit, runs, gives_up):
    from fastmcp import Client

    async def story():
        news = asyncio.Queue()

        async def listen(progress, total, message):
            news.put_nowait(message)

        async with Client(kit.to_fastmcp(), progress_handler=listen) as client:
            calling = asyncio.create_task(client.call_tool("refund"))
            id = (await news.get()).removeprefix("Waiting for approval: ")
            assert not calling.done() and runs == []
            if gives_up:
                calling.cancel()
                return await asyncio.to_thread(eventually, lambda: kit.resume(id).error)
            await kit.approvals.aapprove(id)
            return await calling

    ended = asyncio.run(story())
    assert (ended.code if gives_up else ended.structured_content, runs) == (
        ("denied", []) if gives_up else ({"result": 5}, [1])
    )


def test_a_frameworks_pause_works_on_this_back_end_also_when_an_id_is_repeated(kit, runs):
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(), toolsets=[kit.to_pydantic_ai(approvals=True)], output_type=[str, DeferredToolRequests])
    for number in 1, 2:
        paused = agent.run_sync("Go.")
        decisions = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
        for _ in range(2):
            resumed = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=decisions)
            assert (resumed.output, len(runs)) == ('{"refund":"5"}', number)

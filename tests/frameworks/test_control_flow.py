"""What a framework raises to steer its run passes through a kit's tool, and a reply that ended badly runs no call."""

import asyncio
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic_ai import Agent, ApprovalRequired, CallDeferred, DeferredToolRequests, ModelResponse, ModelRetry
from pydantic_ai.messages import TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from toolhaft import ToolContext, Toolkit

THREAD = {"configurable": {"thread_id": "t"}}


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def reply(*names, **metadata):
    calls = [{"id": f"c{number}", "name": name, "args": {}} for number, name in enumerate(names)]
    return AIMessage("", tool_calls=calls, response_metadata=metadata)


def one_node(kit, message):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(kit.to_langchain())).set_entry_point("tools")
    return graph.compile(checkpointer=InMemorySaver()), {"messages": [message]}


def a_node_for_each_call(kit, message, **options):
    model = Model(messages=iter([message, "done"]))
    return create_agent(model, kit.to_langchain(), checkpointer=InMemorySaver(), **options), {"messages": ["Go."]}


graphs = pytest.mark.parametrize("make", [one_node, a_node_for_each_call])


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    if request.param == "invoke":
        return lambda graph, given: graph.invoke(given, THREAD)
    return lambda graph, given: asyncio.run(graph.ainvoke(given, THREAD))


def logging_kit(log, **settings):
    """Its tools say that they write, so their calls keep their order."""
    kit = Toolkit(**settings)
    for name in ["first", "second"]:
        kit.tool(lambda name=name: log.append(name), name=name, read_only=False)
    return kit


@graphs
@pytest.mark.parametrize("tool", ["ask", "delegate"])
def test_an_interrupt_pauses_the_graph_and_holds_back_the_later_calls(make, invoke, tool):
    log = []
    kit = logging_kit(log)
    kit.tool(lambda: log.append(interrupt("Which?")), name="ask")
    kit.tool(lambda: kit.run("ask"), name="delegate")
    graph, start = make(kit, reply(tool, "first", "second"))
    assert [pause.value for pause in invoke(graph, start)["__interrupt__"]] == ["Which?"]
    assert log == []
    assert "__interrupt__" not in invoke(graph, Command(resume="this"))
    assert log == ["this", "first", "second"]


def test_an_approver_can_ask_through_an_interrupt_in_a_graph_with_its_own_key_for_messages(invoke):
    class State(TypedDict):
        chat: list

    log = []
    kit = logging_kit(log, ask=["first"], approver=lambda request: interrupt(request.tool))
    node = ToolNode(kit.to_langchain(), messages_key="chat")
    graph = StateGraph(State).add_node("tools", node).set_entry_point("tools").compile(checkpointer=InMemorySaver())
    paused = invoke(graph, {"chat": [reply("first", "second")]})
    assert ([pause.value for pause in paused["__interrupt__"]], log) == (["first"], [])
    invoke(graph, Command(resume=True))
    assert log == ["first", "second"]


def test_a_command_for_the_parent_graph_leaves_the_tool():
    def hand_over():
        raise ParentCommand(Command(goto="billing"))

    [tool] = Toolkit(tools=[hand_over]).to_langchain()
    with pytest.raises(ParentCommand):
        tool.invoke({})


def test_a_call_that_middleware_answers_does_not_hold_up_the_later_ones():
    @wrap_tool_call
    def skip_first(request, handler):
        call = request.tool_call
        return ToolMessage("Skipped.", tool_call_id=call["id"]) if call["name"] == "first" else handler(request)

    log = []
    graph, start = a_node_for_each_call(logging_kit(log), reply("first", "second"), middleware=[skip_first])
    graph.invoke(start, THREAD)
    assert log == ["second"]


@graphs
@pytest.mark.parametrize(
    ("metadata", "ran"),
    [
        ({"finish_reason": "tool_callstool_calls"}, ["first", "second"]),
        ({"finish_reason": "length"}, ["first"]),
        ({"incomplete_details": {"reason": "max_output_tokens"}}, ["first"]),
        ({"stop_reason": "refusal"}, []),
        ({"done_reason": "length"}, ["first"]),
        ({"status": "failed"}, []),
        ({"status": "ready"}, ["first", "second"]),
    ],
)
def test_langgraph_runs_no_call_that_was_cut_off_or_refused(make, invoke, metadata, ran):
    log = []
    state = invoke(*make(logging_kit(log), reply("first", "second", **metadata)))
    statuses = [message.status for message in state["messages"] if message.type == "tool"]
    assert (log, statuses) == (ran, ["success"] * len(ran) + ["error"] * (2 - len(ran)))


def run_pydantic_ai(kit, *names, **ending):
    """The model makes these calls, and then repeats the last thing that it was told."""

    def model(messages, _):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart(name, {}) for name in names], **ending)
        return ModelResponse([TextPart(str(messages[-1].parts[-1].content))])

    agent = Agent(FunctionModel(model), toolsets=[kit.to_pydantic_ai()], output_type=[str, DeferredToolRequests])
    return agent.run_sync("Go.").output


def test_the_message_of_a_retry_reaches_the_model_without_credentials():
    def sign_in(ctx: ToolContext):
        raise ModelRetry(f"{ctx.credentials.resolve_sync('token')} has expired.")

    told = run_pydantic_ai(Toolkit(tools=[sign_in], credentials=lambda *_: "walnut-walnut"), "sign_in")
    assert told.endswith(" has expired.") and "walnut" not in told


@pytest.mark.parametrize(("error", "field"), [(ApprovalRequired, "approvals"), (CallDeferred, "calls")])
def test_a_deferred_call_ends_the_run_with_its_request(error, field):
    def ship():
        raise error()

    assert [call.tool_name for call in getattr(run_pydantic_ai(Toolkit(tools=[ship]), "ship"), field)] == ["ship"]


@pytest.mark.parametrize(("reason", "ran"), [("length", ["first"]), ("content_filter", [])])
def test_pydantic_ai_runs_no_call_that_was_cut_off_or_refused(reason, ran):
    log = []
    assert "not run" in run_pydantic_ai(logging_kit(log), "first", "second", finish_reason=reason)
    assert log == ran


@pytest.mark.parametrize(
    ("reason", "ran"),
    [("schema_enforcement_failed", []), ("OTHER", []), ("steered", ["first"]), ("pause_turn", ["first", "second"])],
)
def test_pydantic_ai_heeds_an_ending_that_only_the_provider_has_a_word_for(reason, ran):
    log = []
    run_pydantic_ai(logging_kit(log), "first", "second", provider_details={"finish_reason": reason})
    assert log == ran


def test_a_tripwire_stops_a_run_of_the_agents_sdk():
    from agent_loops import OpenAiAgents
    from agents import GuardrailFunctionOutput, InputGuardrail, InputGuardrailResult, InputGuardrailTripwireTriggered

    def screen():
        verdict = GuardrailFunctionOutput(None, tripwire_triggered=True)
        raise InputGuardrailTripwireTriggered(InputGuardrailResult(InputGuardrail(print), verdict))

    with pytest.raises(InputGuardrailTripwireTriggered):
        OpenAiAgents(Toolkit(tools=[screen]), [[("screen", {})]]).run()

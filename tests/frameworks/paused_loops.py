"""Each framework's real agent loop with `approvals=True`, behind one interface.

The model makes the calls of one reply, `[(tool, arguments)]`, and then says what it was told of them. All that a paused
run leaves is a text, so that another loop, or another process, can resume it. A decision is True, the reason for a
refusal, or the edited arguments.

As a program, this resumes a run: `paused_loops.py LOOP SETTINGS CALLS STATE`.
"""

import asyncio
import json
import sys
from dataclasses import dataclass, field

from toolhaft import Toolkit


@dataclass
class Stop:
    """Where a run has got to: the questions that it is paused for, or else what the model was told."""

    asked: list = field(default_factory=list)
    """Pairs of a message and a diff."""
    state: str = ""
    told: list = field(default_factory=list)


class PydanticAi:
    can_edit = True

    def __init__(self, kit, calls, **options):
        from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        async def respond(messages, info):
            self.offered = {tool.name for tool in info.function_tools}
            if len(messages) == 1:
                return ModelResponse([ToolCallPart(*call, f"call_{n}") for n, call in enumerate(calls)])
            answers = [part for message in messages[2:] for part in message.parts if hasattr(part, "content")]
            answers.sort(key=lambda part: part.tool_call_id)
            return ModelResponse([TextPart(json.dumps([str(part.content) for part in answers]))])

        if identify := options.pop("identify", None):
            options["caller"] = lambda context: identify(context.deps)
        toolset = kit.to_pydantic_ai(approvals=True, **options)
        self.agent = Agent(FunctionModel(respond), toolsets=[toolset], output_type=[str, DeferredToolRequests])

    def start(self, user=None):
        return self.stop(self.agent.run_sync("Go.", deps=user))

    def resume(self, state, *decisions, user=None):
        from pydantic_ai import DeferredToolResults, ModelMessagesTypeAdapter, ToolApproved, ToolDenied

        ids, history = json.loads(state)
        kinds = {bool: bool, str: ToolDenied, dict: lambda edited: ToolApproved(override_args=edited)}
        approvals = {id: kinds[type(decision)](decision) for id, decision in zip(ids, decisions, strict=True)}
        history = ModelMessagesTypeAdapter.validate_json(history)
        results = DeferredToolResults(approvals=approvals)
        return self.stop(self.agent.run_sync(message_history=history, deferred_tool_results=results, deps=user))

    def stop(self, result):
        if isinstance(result.output, str):
            return Stop(told=json.loads(result.output))
        ids = [call.tool_call_id for call in result.output.approvals]
        asked = [(result.output.metadata[id]["message"], result.output.metadata[id]["diff"]) for id in ids]
        return Stop(asked, json.dumps([ids, result.all_messages_json().decode()]))


class OpenAiAgents:
    can_edit = False
    reads_questions = True
    """The SDK's pause has no message or diff, so they are read from the store, which lists no expired request."""

    def __init__(self, kit, calls, **options):
        from agents import Agent
        from agents.testing import function_call

        if identify := options.pop("identify", None):
            options["caller"] = lambda run: identify(run.context["user"])
        self.kit = kit
        self.reply = [
            call if isinstance(call, dict) else function_call(*call, call_id=f"call_{n}")
            for n, call in enumerate(calls)
        ]
        self.agent = Agent("tester", tools=kit.to_openai_agents(**{"approvals": True, **options}))

    def start(self, user=None):
        return asyncio.run(self.run("Go.", [self.reply], context={"user": user}))

    def resume(self, state, *decisions, user=None, later=(), **always):
        from agents import RunState

        async def resuming():
            run = await RunState.from_string(self.agent, state, context_override={"user": user})
            for item, decision in zip(run.get_interruptions(), decisions, strict=True):
                if decision is True:
                    run.approve(item, **always)
                elif decision is not None:
                    run.reject(item, rejection_message=decision)
            return await self.run(run, later)

        return asyncio.run(resuming())

    async def run(self, given, replies, **keywords):
        from agents import RunConfig, Runner
        from agents.testing import ScriptedModel, assistant_message

        self.agent.model = model = ScriptedModel([*replies, [assistant_message("done")]])
        result = await Runner.run(self.agent, given, run_config=RunConfig(tracing_disabled=True), **keywords)
        if result.interruptions and not self.reads_questions:
            return Stop(state=result.to_state().to_string())
        if result.interruptions:
            listed = {request.tool_call_id: request for request in await self.kit.approvals.alist()}
            asked = [(listed[item.call_id].message, listed[item.call_id].diff) for item in result.interruptions]
            return Stop(asked, result.to_state().to_string())
        self.offered = {tool.name for tool in model.last_call.tools}
        answers = [item for item in model.last_call.input if item.get("type", "").endswith("_output")]
        return Stop(told=[item["output"] for item in sorted(answers, key=lambda item: item["call_id"])])


class LangChain:
    """A paused run is a thread in a SQLite file beside the kit's root."""

    can_edit = True

    def __init__(self, kit, calls, **options):
        from langchain_core.messages import AIMessage

        if identify := options.pop("identify", None):
            options["caller"] = lambda runtime: identify(runtime.context["user"])
        self.tools = kit.to_langchain(approvals=True, **options)
        uses = [{"id": f"call_{n}", "name": tool, "args": arguments} for n, (tool, arguments) in enumerate(calls)]
        self.reply = lambda messages: AIMessage("", tool_calls=uses) if len(messages) == 1 else AIMessage("done")
        self.database = kit._handle.query("resolve_path", path=".") + ".checkpoints"

    def graph(loop, checkpointer):
        from langchain.agents import create_agent
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, **_):
                return self

            def _generate(self, messages, *_, **__):
                return ChatResult(generations=[ChatGeneration(message=loop.reply(messages))])

        return create_agent(Model(messages=iter([])), loop.tools, checkpointer=checkpointer)

    def start(self, user=None):
        import uuid

        return self.run({"messages": [("user", "Go.")]}, str(uuid.uuid4()), user)

    def resume(self, state, *decisions, user=None):
        from langgraph.types import Command

        kinds = {
            bool: lambda _: {"type": "approve"},
            str: lambda reason: {"type": "reject", "message": reason},
            dict: lambda edited: {"type": "edit", "edited_action": {"args": edited}},
        }
        return self.run(Command(resume={"decisions": [kinds[type(one)](one) for one in decisions]}), state, user)

    def invoke(self, *arguments, **keywords):
        from langgraph.checkpoint.sqlite import SqliteSaver

        with SqliteSaver.from_conn_string(self.database) as saver:
            return self.graph(saver).invoke(*arguments, **keywords)

    def run(self, given, thread, user):
        self.result = self.invoke(given, {"configurable": {"thread_id": thread}}, context={"user": user})
        if interrupts := self.result.get("__interrupt__"):
            requests = [request for interrupt in interrupts for request in interrupt.value["action_requests"]]
            return Stop([(request["message"], request["diff"]) for request in requests], thread)
        answers = [message for message in self.result["messages"] if message.type == "tool"]
        return Stop(told=[message.text for message in sorted(answers, key=lambda message: message.tool_call_id)])


class AsyncToolNode(LangChain):
    """All the calls of a reply run in one task here, which the graph repeats when it resumes."""

    def graph(self, checkpointer):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [self.reply(state["messages"])]})
        graph.add_node("tools", ToolNode(self.tools))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile(checkpointer)

    def invoke(self, *arguments, **keywords):
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async def invoking():
            async with AsyncSqliteSaver.from_conn_string(self.database) as saver:
                return await self.graph(saver).ainvoke(*arguments, **keywords)

        return asyncio.run(invoking())


LOOPS = [PydanticAi, OpenAiAgents, LangChain, AsyncToolNode]

if __name__ == "__main__":
    name, settings, calls, state = sys.argv[1:]
    with Toolkit(**json.loads(settings)) as kit:
        print(json.dumps(globals()[name](kit, json.loads(calls)).resume(state, True).told))

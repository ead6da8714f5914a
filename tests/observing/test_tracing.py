"""Spans, through the real OpenTelemetry SDK."""

import asyncio
import json
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.processes import eventually
from support.programs import run
from toolhaft import SetupError, ToolContext, ToolError, Toolkit

tracer = trace.get_tracer("tests")


class Spans(InMemorySpanExporter):
    def named(self, tool):
        return [span for span in self.get_finished_spans() if span.name == f"execute_tool {tool}"]

    def paths(self):
        """For each span of ours or of the test's, the names from its root down to it, in sorted order."""
        ours = [span for span in self.get_finished_spans() if span.instrumentation_scope.name in ("tests", "toolhaft")]
        by_id = {span.context.span_id: span for span in self.get_finished_spans()}

        def path(span):
            name = span.name.removeprefix("execute_tool ")
            return f"{path(by_id[span.parent.span_id])}/{name}" if span.parent else name

        return sorted(map(path, ours))


@pytest.fixture(scope="module")
def exporter():
    exporter = Spans()
    trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    yield exporter
    exporter.shutdown()


@pytest.fixture
def spans(exporter):
    exporter.clear()
    return exporter


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    with tracer.start_as_current_span("inside"):
        return a + b


def test_a_span_follows_the_conventions_and_holds_no_content(spans):
    records = []
    kit = Toolkit(tools=[add], tracing=True, on_audit=records.append)
    with tracer.start_as_current_span("agent"):
        kit.bind(user_id="ann", session_id="s1").run("add", a=1, b=2)
    assert spans.paths() == ["agent", "agent/add", "agent/add/inside"]
    [span] = spans.named("add")
    assert (span.kind, span.status.status_code) == (trace.SpanKind.INTERNAL, trace.StatusCode.UNSET)
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": records[0]["call_id"],
        "gen_ai.tool.description": "Adds two numbers.",
        "gen_ai.conversation.id": "s1",
        "user.id": "ann",
        "toolhaft.status": "ok",
    }


def test_with_tracing_off_there_is_no_span(spans):
    Toolkit(tools=[add]).run("add", a=1, b=2)
    assert spans.paths() == ["inside"]


def test_a_failure_has_our_code_and_no_message(spans):
    def sell():
        raise ToolError("a private reason", "sold_out")

    def interrupted():
        raise KeyboardInterrupt

    kit = Toolkit(tools=[add, sell, interrupted], tracing=True)
    for tool in "add", "sell", "nothing":
        kit.call(tool)
    with pytest.raises(KeyboardInterrupt):
        kit.call("interrupted")
    ended = spans.get_finished_spans()
    assert [span.attributes["error.type"] for span in ended] == [
        "invalid_arguments",
        "sold_out",
        "unknown_tool",
        "cancelled",
    ]
    assert {(span.status.status_code, span.status.description) for span in ended} == {(trace.StatusCode.ERROR, None)}


def test_content_is_there_when_asked_for_with_credentials_masked(spans):
    kit = Toolkit(tracing=True, trace_content=True, credentials=lambda *_: "s3cret-value")

    @kit.tool
    def login(context: ToolContext, words: str) -> str:
        return f"{words} as {context.credentials.resolve_sync('key')}"

    kit.run("login", words="s3cret-value!")
    kit.call("login")
    good, bad = spans.named("login")
    assert json.loads(good.attributes["gen_ai.tool.call.arguments"]) == {"words": "[redacted]!"}
    assert good.attributes["gen_ai.tool.call.result"] == "[redacted]! as [redacted]"
    assert bad.status.description.startswith("invalid arguments for `login`")
    with pytest.raises(SetupError, match="`trace_content` needs `tracing`"):
        Toolkit(trace_content=True)


def test_concurrent_and_nested_calls_keep_their_own_parents(spans):
    kit = Toolkit(tools=[add], tracing=True)

    @kit.tool
    async def outer(context: ToolContext) -> None:
        await asyncio.sleep(0.01)
        with tracer.start_as_current_span("step"):
            await context.acall("add", {"a": 1, "b": 2})

    async def agent(name):
        with tracer.start_as_current_span(name):
            await kit.acall("outer")

    async def main():
        await asyncio.gather(agent("a"), agent("b"))

    asyncio.run(main())
    steps = ["", "/outer", "/outer/step", "/outer/step/add", "/outer/step/add/inside"]
    assert spans.paths() == [name + step for name in "ab" for step in steps]


def test_a_turns_calls_a_plans_steps_and_an_around_hook(spans, root):
    def hook(context, call, next):
        with tracer.start_as_current_span("hook"):
            return next()

    kit = Toolkit(tools=[add], toolsets=["shell"], roots=[root], tracing=True, hooks={"around": [hook]})
    plan = {"command": ["true", {"tool": "add", "input": {"a": 1, "b": 2}}]}
    with tracer.start_as_current_span("agent"):
        [outcome] = kit.handle([{"type": "tool_use", "id": "t1", "name": "cmd", "input": plan}]).outcomes
    assert outcome.ok, outcome.text
    assert spans.paths()[-1] == "agent/cmd/hook/add/hook/inside"
    assert spans.named("cmd")[0].attributes["toolhaft.sandbox"] == outcome.value["sandbox"]


@pytest.mark.parametrize(
    ("outer", "inner", "path"),
    [(True, True, "m_add/add/inside"), (True, False, "m_add/inside"), (False, True, "add/inside")],
)
def test_the_context_crosses_to_a_mounted_kit(spans, outer, inner, path):
    kit = Toolkit(tracing=outer)
    kit.mount(Toolkit(tools=[add], tracing=inner), "m_")
    kit.run("m_add", a=1, b=2)
    assert spans.paths()[-1] == path


@pytest.mark.parametrize(("server_traces", "path"), [(True, "add/add/inside"), (False, "inside")])
def test_it_crosses_to_an_mcp_server_that_traces(spans, server_traces, path):
    served = Toolkit(tools=[add], tracing=server_traces)
    with served.serve(port=0, wait=False) as server, Toolkit.from_mcp(server.url, tracing=True) as kit:
        kit.run("add", a=1, b=2)
    # A server ends its span on a thread of its own, which neither its answer nor `close` waits for.
    eventually(lambda: len(spans.named("add")) == (2 if server_traces else 1))
    assert spans.paths()[-1] == path


def test_a_resumed_call_and_its_task_stay_in_the_first_trace(spans):
    kit = Toolkit("shop", tracing=True, approver="defer")
    task = kit.task(add)

    @kit.tool(approval=True)
    def order() -> str:
        return task.defer_sync(1, 2).id

    pending = kit.call("order")
    kit.approvals.approve(pending, by="ann")
    with tracer.start_as_current_span("resumer") as resumer:
        task_id = kit.resume(pending).value
    kit.work_sync(until_idle=True)

    assert kit.tasks.get(task_id).status == "succeeded"
    assert spans.paths() == ["order", "order/order", "order/order/add", "order/order/add/inside", "resumer"]
    waited, resumed = spans.named("order")
    assert (waited.attributes["toolhaft.pending_id"], "error.type" in waited.attributes) == (pending.pending.id, False)
    assert resumed.attributes["toolhaft.approved_by"] == "ann"
    assert [link.context for link in resumed.links] == [resumer.get_span_context()]


def test_it_needs_the_api_and_runs_without_an_sdk():
    program = "from toolhaft import *; assert Toolkit(tools={'one': lambda: 1}, tracing=True).run('one') == 1"
    run(sys.executable, "-c", program)
    refused = run(sys.executable, "-c", f"import sys; sys.modules['opentelemetry'] = None; {program}", code=1)
    assert "SetupError: `tracing` needs OpenTelemetry's API: pip install opentelemetry-api" in refused.stderr


def test_a_servers_and_a_workers_calls_are_not_under_the_span_in_which_it_started(spans):
    kit = Toolkit(tools={"one": lambda: 1}, tracing=True)

    @kit.task
    def later() -> None: ...

    asyncio.run(later.defer())
    with tracer.start_as_current_span("start"):
        server = kit.serve(port=0, wait=False)
        kit.work_sync(until_idle=True)
    with server, Toolkit.from_mcp(server.url) as client:
        assert client.run("one") == 1
    # The server's span may end after `close` has returned.
    eventually(lambda: spans.named("one"))
    assert spans.paths() == ["later", "one", "start"]
    assert len(spans.named("later")[0].links) == 1

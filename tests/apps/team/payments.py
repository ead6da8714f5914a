"""The team's Python kit. The service mounts it, and a worker runs its task."""

import json

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from toolhaft import ToolContext, Toolkit


class FileExporter(SpanExporter):
    def export(self, spans):
        with open("spans.jsonl", "a") as file:
            for span in spans:
                ids = {"trace": f"{span.context.trace_id:032x}", "id": f"{span.context.span_id:016x}"}
                parent = span.parent and f"{span.parent.span_id:016x}"
                print(
                    json.dumps({"by": "python", "name": span.name, **ids, "parent": parent, **span.attributes}),
                    file=file,
                )
        return SpanExportResult.SUCCESS


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(FileExporter(), schedule_delay_millis=1e6))
trace.set_tracer_provider(provider)

kit = Toolkit(config="toolhaft.toml")


@kit.task
def transfer(context: ToolContext, cents: int) -> str:
    return f"{cents} cents to {context.user_id}"


@kit.tool(permission="orders.refund")
async def refund(cents: int) -> str:
    return await (await transfer.defer(cents=cents)).result()

// The team's service. It offers the Python kit's tools, and has a person approve whatever changes something.

import { appendFileSync } from "node:fs";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { Toolkit } from "toolhaft";

const exporter = {
  export(spans, done) {
    for (const span of spans) {
      const { traceId: trace, spanId: id } = span.spanContext();
      const line = {
        by: "node",
        name: span.name,
        trace,
        id,
        parent: span.parentSpanContext?.spanId,
        ...span.attributes,
      };
      appendFileSync("spans.jsonl", `${JSON.stringify(line)}\n`);
    }
    done({ code: 0 });
  },
  shutdown: async () => {},
};
new NodeTracerProvider({
  spanProcessors: [new BatchSpanProcessor(exporter, { scheduledDelayMillis: 1e6 })],
}).register();

export const kit = new Toolkit({ config: "toolhaft.toml", ask: ["changes"] });
kit.mount(await Toolkit.fromApp("payments.py:kit"));

//! Spans and log records, through `tracing` and the real OpenTelemetry SDK.
#![cfg(feature = "mcp")]

use std::collections::HashMap;
use std::sync::mpsc;

use futures_lite::future::block_on;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use serde_json::json;
use toolhaft::{ErrorCode, Mount, Settings, Tool, ToolError, ToolSpec, Toolkit};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

#[derive(Debug)]
struct Exporter(mpsc::Sender<SpanData>);

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        batch.into_iter().for_each(|span| drop(self.0.send(span)));
        Ok(())
    }
}

fn traced_kit() -> Toolkit {
    let kit = Toolkit::new(Settings::from_json(json!({"tracing": true})).unwrap()).unwrap();
    kit.set_trace_propagator(|span, parent| {
        let w3c = TraceContextPropagator::new();
        if !parent.is_empty() {
            let _ = span.set_parent(w3c.extract(parent));
        }
        let mut own = HashMap::new();
        w3c.inject_context(&span.context(), &mut own);
        own
    });
    kit
}

#[test]
fn a_trace_goes_from_the_current_span_through_a_server_into_its_tool() {
    let (sender, ended) = mpsc::channel();
    let provider = SdkTracerProvider::builder().with_simple_exporter(Exporter(sender)).build();
    let ours = Targets::new().with_target("toolhaft", LevelFilter::DEBUG).with_target("tracing", LevelFilter::INFO);
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("tests")).with_filter(ours);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();

    let served = traced_kit();
    let sell = Tool::new(ToolSpec::new("sell", "", json!({"type": "object"})), |_, _| {
        tracing::info_span!("inside").in_scope(|| Err(ToolError::new(ErrorCode::NotFound, "sold out.")))
    });
    served.register(sell).unwrap();
    let server = served.serve_http("127.0.0.1", 0).unwrap();
    let kit = traced_kit();
    kit.mount(&block_on(Toolkit::from_mcp(json!({"url": server.url()}))).unwrap(), Mount::default().prefix("shop_"))
        .unwrap();

    tracing::info_span!("agent").in_scope(|| kit.call_blocking("shop_sell", json!({})));
    block_on(server.drain());
    kit.close();

    let spans: HashMap<_, _> = ended.iter().take(4).map(|span| (span.name.to_string(), span)).collect();
    let chain = ["agent", "execute_tool shop_sell", "execute_tool sell", "inside"].map(|name| &spans[name]);
    for pair in chain.windows(2) {
        assert_eq!(pair[1].parent_span_id, pair[0].span_context.span_id(), "{}", pair[1].name);
    }
    let attribute =
        |key: &str| chain[1].attributes.iter().find(|pair| pair.key.as_str() == key).unwrap().value.as_str();
    assert_eq!([attribute("gen_ai.tool.name"), attribute("error.type")], ["shop_sell", "not_found"]);
    assert!(matches!(chain[1].status, Status::Error { .. }));
    assert!(chain[1].events.iter().any(|event| event.name.starts_with("call {")));
}

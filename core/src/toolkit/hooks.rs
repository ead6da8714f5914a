//! A Rust program's hooks, and the functions with which it watches calls.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use serde_json::{Value, json};

use super::Toolkit;
use crate::outcome::{Outcome, Result, ToolError, error};
use crate::pipeline::{Answer, Handler, Topic, run_next};
use crate::tool::{BoxFuture, ToolContext};

/// The call that a hook is about. Credentials are masked in it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool's name. A hook cannot change it.
    pub tool: String,
    /// The arguments, which fit the tool's schema.
    pub arguments: Value,
}

/// The rest of a call, for an around-hook: the later such hooks, and then the tool.
#[derive(Debug)]
pub struct Next(ToolContext);

impl Next {
    /// Runs it, with a fresh time limit. A hook may do that several times, or not at all.
    ///
    /// A tool that fails still gives an outcome. An error means that the call cannot go on, because it has been
    /// cancelled or must wait, and the hook should return that error.
    pub async fn run(&self) -> Result<Outcome, ToolError> {
        run_next(&self.0, None, self.0.token().child_token()).await
    }
}

impl Toolkit {
    /// Adds a hook that sees each call before it is approved, and gives the arguments to go on with. An error denies
    /// the call, and the model reads its message.
    ///
    /// The kit holds its hooks. One that holds a clone of the kit therefore keeps it from being dropped.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolhaft::{Settings, Toolkit};
    ///
    /// let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": ["."]}))?)?;
    /// kit.add_before_hook(|_, mut call| async move {
    ///     if call.tool == "read" {
    ///         call.arguments["limit"] = json!(1);
    ///     }
    ///     Ok(call.arguments)
    /// });
    ///
    /// assert!(!kit.call_blocking("read", json!({"path": "Cargo.toml"})).text.contains("[dependencies]"));
    /// # Ok::<(), toolhaft::SetupError>(())
    /// ```
    pub fn add_before_hook<F, R>(&self, hook: F)
    where
        F: Fn(ToolContext, ToolCall) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Value, ToolError>> + Send + 'static,
    {
        self.add_hook(Handler::Before, move |context, call, _| {
            let arguments = hook(context, call);
            async {
                match arguments.await? {
                    arguments @ Value::Object(_) => Ok(arguments),
                    _ => Err(error!(Denied, "a hook gave arguments that are not an object.")),
                }
            }
        });
    }

    /// Adds a hook that wraps the run of each call's tool, once the call has been approved. The first to be added is
    /// the outermost. It gives the call's outcome, or an error to fail the call with. To answer in the tool's place,
    /// make an outcome as `Outcome::from(Ok(Output::new(value)))`.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU32, Ordering};
    ///
    /// use serde_json::json;
    /// use toolhaft::{ErrorCode, Output, Settings, Tool, ToolError, ToolSpec, Toolkit};
    ///
    /// let kit = Toolkit::new(Settings::default())?;
    /// let tries = AtomicU32::new(0);
    /// kit.register(Tool::new(ToolSpec::new("fetch", "Fails once.", json!({"type": "object"})), move |_, _| {
    ///     match tries.fetch_add(1, Ordering::Relaxed) {
    ///         0 => Err(ToolError::new(ErrorCode::Failed, "the server is busy.")),
    ///         _ => Ok(Output::new("fetched")),
    ///     }
    /// }))?;
    /// kit.add_around_hook(|_, _, next| async move {
    ///     let first = next.run().await?;
    ///     if first.is_ok() { Ok(first) } else { next.run().await }
    /// });
    ///
    /// assert_eq!(kit.call_blocking("fetch", json!({})).text, "fetched");
    /// # Ok::<(), toolhaft::SetupError>(())
    /// ```
    pub fn add_around_hook<F, R>(&self, hook: F)
    where
        F: Fn(ToolContext, ToolCall, Next) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Outcome, ToolError>> + Send + 'static,
    {
        self.add_hook(Handler::Around, move |context, call, _| {
            let outcome = hook(context.clone(), call, Next(context));
            async { Ok(json!(outcome.await?)) }
        });
    }

    /// Adds a hook that sees each outcome, and may change its `text`, `value` and `content`. An error withholds it.
    pub fn add_after_hook<F, R>(&self, hook: F)
    where
        F: Fn(ToolContext, ToolCall, Outcome) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Outcome, ToolError>> + Send + 'static,
    {
        self.add_hook(Handler::After, move |context, call, outcome| {
            let changed = hook(context, call, *outcome.expect("an after-hook is shown the outcome"));
            async {
                let Outcome { text, value, content, .. } = changed.await?;
                Ok(json!({"text": text, "value": value, "content": content}))
            }
        });
    }

    /// Hands each call's audit record to `listener` before the call returns, in place of an earlier listener.
    ///
    /// It runs on the thread that polls the call, so it must not block.
    ///
    /// ```
    /// use std::sync::mpsc;
    ///
    /// use serde_json::json;
    /// use toolhaft::{Settings, Toolkit};
    ///
    /// let kit = Toolkit::new(Settings::default())?;
    /// let (sender, records) = mpsc::channel();
    /// kit.on_audit(move |record| drop(sender.send(record)));
    ///
    /// kit.call_blocking("nothing", json!({}));
    /// assert_eq!(records.try_recv()?["code"], "unknown_tool");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_audit(&self, listener: impl Fn(Value) + Send + Sync + 'static) {
        let take = move |_, topic| -> BoxFuture<Answer> {
            if let Topic::Audit { record } = topic {
                listener(record);
            }
            Box::pin(async { Answer::Value(Value::Null) })
        };
        self.0.pipeline.handlers.add_in_rust(Handler::Audit, Arc::new(take));
    }

    /// Lets a trace cross to mounted apps and servers, and come in from MCP clients, under the setting `tracing`.
    ///
    /// `propagator` gets each call's new span, and the W3C headers of its parent if that is in another process. It
    /// sets that parent, and gives the span's own headers. The manual has one for `tracing-opentelemetry`.
    pub fn set_trace_propagator<F>(&self, propagator: F)
    where
        F: Fn(&tracing::Span, &HashMap<String, String>) -> HashMap<String, String> + Send + Sync + 'static,
    {
        let mut current = self.0.pipeline.handlers.propagator.write().unwrap_or_else(PoisonError::into_inner);
        *current = Some(Arc::new(propagator));
    }

    fn add_hook<F, R>(&self, stage: Handler, hook: F)
    where
        F: Fn(ToolContext, ToolCall, Option<Box<Outcome>>) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Value>> + Send + 'static,
    {
        let answer = move |context, topic| -> BoxFuture<Answer> {
            let Topic::Hook { tool, arguments, outcome, .. } = topic else {
                unreachable!("a hook gets only requests to run it");
            };
            let result = hook(context, ToolCall { tool, arguments }, outcome);
            Box::pin(async { result.await.map_or_else(Answer::Error, Answer::Value) })
        };
        self.0.pipeline.handlers.add_in_rust(stage, Arc::new(answer));
    }
}

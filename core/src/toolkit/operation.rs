//! What a host can start besides a call. A new feature adds a variant here, and no function to any binding.

use std::sync::Arc;

use futures_lite::future::or;
use serde::Deserialize;
use serde_json::{Value, json};

use super::host::tool_spec;
use super::mounts::server_entry;
use super::serve::Endpoint;
use super::{Toolkit, turn};
use crate::content::Content;
use crate::outcome::{Outcome, Output, Result, error};
use crate::pipeline::Route;
use crate::policy::Access;
use crate::provider::{Format, Takes, check_ending, portable_definitions, split};
use crate::settings::{Seconds, Transport};
use crate::tool::ToolContext;
use crate::workspace::{Follow, Undo};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Operation {
    Definitions {
        format: Option<String>,
    },
    Handle {
        message: Value,
        format: Option<String>,
    },
    /// The tools as a framework's adapter should offer them to a model.
    Offer {},
    /// Fails if a call may not run, because of how the model's reply ended.
    CheckEnding {
        reason: String,
        is_last_call: bool,
    },
    /// An outcome as a framework's adapter should hand it to a model.
    Present {
        text: String,
        #[serde(default)]
        content: Vec<Content>,
        #[serde(default)]
        audio: bool,
    },
    /// Replaces the definition of one of the host's tools.
    Amend {
        spec: Value,
    },
    ResolvePath {
        path: String,
        #[serde(default)]
        write: bool,
    },
    Check {
        tool: String,
        #[serde(default)]
        arguments: Value,
    },
    /// Gives the caller, as the options narrowed it.
    Caller {},
    Checkpoint {},
    Undo {
        to: Option<String>,
    },
    Execute {
        sandbox: String,
        code: String,
    },
    Credential {
        name: String,
    },
    /// Masks the caller's credentials in a text that the host is about to log.
    Redact {
        text: String,
    },
    Serve {
        transport: Option<Transport>,
        host: Option<String>,
        port: Option<u16>,
        wait: Option<bool>,
        /// The host answers the request `caller` for each HTTP request.
        #[serde(default)]
        identify: bool,
    },
    /// Ends a server that was started without waiting.
    Stop {
        url: String,
    },
    McpJson {
        transport: Option<Transport>,
        host: Option<String>,
        port: Option<u16>,
        #[serde(default)]
        command: Vec<String>,
    },
    Connect {},
    Mount {
        server: Value,
    },
    /// Mounts a server that the host reaches with an MCP client of its own, or brings its tools up to date.
    MountHosted {
        /// The server's list of tools, as JSON text.
        definitions: String,
        /// What the request `invoke` calls the host's function that makes a call.
        function: String,
    },
    ToolOptions {},
    Close {},
    IsClosed {},
    /// The rest are about the request that `parent` names.
    Progress {
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    Scope {},
    IsCancelled {},
    Approve {
        message: String,
    },
}

impl Operation {
    pub(super) async fn perform(
        self,
        kit: Toolkit,
        route: Arc<Route>,
        context: ToolContext,
        parent: Option<ToolContext>,
    ) -> Outcome {
        let pipeline = &kit.0.pipeline;
        let value: Result<Value> = match self {
            Self::Definitions { format } => named(format)
                .and_then(|format| Ok(kit.definitions_for(context.caller(), format.unwrap_or_default())?.into())),
            Self::Handle { message, format } => {
                async { Ok(json!(turn::handle(route, &context, parent.as_ref(), message, named(format)?).await?)) }
                    .await
            }
            Self::Offer {} => match pipeline.registry.list(context.caller()) {
                Ok(listed) => Ok(portable_definitions(listed.iter().map(|entry| &entry.tool.spec)).into()),
                Err(problem) => Err(problem.into()),
            },
            Self::CheckEnding { reason, is_last_call } => check_ending(&reason, is_last_call).map(|()| Value::Null),
            Self::Present { text, content, audio } => {
                let (text, content) =
                    split(&text, &content, Takes { gif: true, audio }, pipeline.keys.limits.output_bytes);
                Ok(json!({"text": text, "content": content}))
            }
            Self::Amend { spec } => {
                tool_spec(spec).and_then(|spec| pipeline.registry.amend(spec)).map(|()| Value::Null).map_err(Into::into)
            }
            Self::ResolvePath { path, write } => {
                let access = if write { Access::Write } else { Access::Read };
                kit.0
                    .files
                    .workspace
                    .resolve(&path, access, Follow::Target)
                    .map(|place| place.path.to_string_lossy().into())
            }
            Self::Scope {} => {
                let attempt = parent.as_ref().and_then(ToolContext::attempt);
                let timeout = parent.and_then(|parent| parent.clock().length()).map(Seconds::as_f64);
                Ok(
                    json!({"enable_write": route.kits().all(|kit| !kit.keys.read_only), "timeout": timeout, "attempt": attempt}),
                )
            }
            Self::Check { tool, arguments } => Ok(json!(route.verdict(&context, tool, arguments).await)),
            Self::Caller {} => Ok(json!(context.caller())),
            Self::Checkpoint {} => Ok(kit.checkpoint().into()),
            Self::Undo { to } => return kit.undo_in(context, to.map_or(Undo::Latest, Undo::Since)).await,
            Self::Execute { sandbox, code } => {
                return pipeline
                    .recorded(
                        &context,
                        &format!("sandbox:{sandbox}"),
                        kit.0.shell.clone().execute(&context, &sandbox, code),
                    )
                    .await;
            }
            Self::Credential { name } => pipeline.credential(&route, &context, name).await,
            Self::Redact { text } => {
                let mut text = text.into();
                pipeline.secrets.scrub_value(&context, &mut text);
                Ok(text)
            }
            Self::Serve { transport, host, port, wait, identify } => {
                serve(&kit, route, context, Endpoint { transport, host, port }, wait.unwrap_or(true), identify).await
            }
            Self::Stop { url } => {
                kit.0.servers.stop(Some(&url)).await;
                Ok(Value::Null)
            }
            Self::McpJson { transport, host, port, command } => kit
                .address(Endpoint { transport, host, port })
                .and_then(|address| kit.mcp_json(address, &command, route.shared_environment())),
            Self::Connect {} => until_cancelled(&context, kit.connect(&context)).await,
            Self::Mount { server } => {
                until_cancelled(&context, async {
                    kit.mount_server(&server_entry(server)?, "", route.shared_environment()).await
                })
                .await
            }
            Self::MountHosted { definitions, function } => {
                kit.mount_hosted(&definitions, &function).map(|()| Value::Null)
            }
            Self::ToolOptions {} => pipeline.tool_options(context.caller()),
            Self::IsClosed {} => Ok(kit.0.mounts.is_closed().into()),
            Self::Close {} => {
                kit.closed().await;
                Ok(Value::Null)
            }
            Self::Progress { progress, total, message } => {
                parent.inspect(|parent| parent.progress(progress, total, message.as_deref()));
                Ok(Value::Null)
            }
            // A request that is no longer known has been withdrawn.
            Self::IsCancelled {} => {
                // A function that stops because it is told to has not succeeded, even if it answers before the timer.
                let stopped = parent.as_ref().filter(|parent| parent.is_cancelled());
                stopped.inspect(|parent| parent.token().cancel());
                Ok((parent.is_none() || stopped.is_some()).into())
            }
            Self::Approve { message } => match parent {
                Some(running) => {
                    pipeline.approve_midway(&route, &context, &running, message).await.map(|()| Value::Null)
                }
                None => Err(error!(Denied, "only a tool that is still running can ask for approval.")),
            },
        };
        value.map(|value| Output::new(value).with_text("")).into()
    }
}

fn named(format: Option<String>) -> Result<Option<Format>> {
    format.map(|name| name.parse()).transpose().map_err(|problem| error!(Unsupported, "{problem}"))
}

async fn until_cancelled(context: &ToolContext, work: impl Future<Output = Result<()>>) -> Result<Value> {
    or(async { Err(context.cancelled().await) }, work).await.map(|()| Value::Null)
}

async fn serve(
    kit: &Toolkit,
    route: Arc<Route>,
    context: ToolContext,
    endpoint: Endpoint,
    wait: bool,
    identify: bool,
) -> Result<Value> {
    match kit.address(endpoint)? {
        None if !wait || identify => Err(error!(
            InvalidArguments,
            "only a server on the transport `http` can run without waiting, or tell callers apart."
        )),
        None => kit.serve_stdio_on(route, context).await.map(|()| Value::Null),
        Some(address) if wait => {
            kit.listen(route, context, &address, identify)?.stopped().await;
            Ok(Value::Null)
        }
        // The operation's own context ends with its outcome.
        Some(address) => {
            let lasting = route.context_for(None, context.caller().clone());
            Ok(json!({"url": kit.listen(route, lasting, &address, identify)?.url()}))
        }
    }
}

//! Everything that a host can ask of a kit, as one enum.
//!
//! A new feature adds a variant here and an arm in [`Operation::run`]. It needs no new function in any binding.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::adapters::{Performance, Proposal};
use super::backend::BackendRequest;
use super::host::tool_spec;
use super::remotes::server_entry;
#[cfg(feature = "store")]
use super::saved::{Code, Reference};
use super::serve::Endpoint;
use super::{Toolkit, turn};
use crate::content::Content;
use crate::outcome::{Outcome, Output, Result, error};
use crate::pipeline::{Route, TaskStatus, run_next};
use crate::policy::Access;
use crate::provider::{AcceptedMedia, Format, Turn, check_ending, split};
use crate::settings::{Seconds, Transport};
use crate::text::clip;
use crate::tool::ToolContext;
use crate::workspace::{Follow, Span, UndoTarget};

const DEFAULT_TASK_LIMIT: usize = 100;
const DEFAULT_CONCURRENCY: usize = 8;

/// As JSON, `op` holds the variant's name, so renaming one breaks every binding. `docs/reference/c.md` describes each.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Operation {
    // Calling and listing tools.
    Call(ToolCall),
    /// Gives the verdict that a call would get, and runs nothing.
    Check {
        tool: String,
        #[serde(default)]
        arguments: Value,
    },
    Definitions {
        format: Option<String>,
    },
    Handle {
        message: Value,
        format: Option<String>,
    },
    /// Replaces the definition of one of the host's tools.
    Amend {
        spec: Value,
    },
    Remove {
        name: String,
    },

    // For the adapters to agent frameworks.
    /// Gives the tools as an adapter should offer them to a model.
    Offer {
        /// Only this tool, by the kit's name for it.
        tool: Option<String>,
        /// The framework has OpenAI's own tools.
        #[serde(default)]
        native: bool,
    },
    /// Gives the request for approval that a framework should pause for, if a call needs one.
    Propose(Proposal),
    /// Makes a call for which the framework has paused, or need not.
    Perform(Performance),
    /// Does what one of a framework's own tools asks of its back end.
    Backend(BackendRequest),
    /// Fails if a call may not run, because of how the model's reply ended.
    CheckEnding {
        reason: String,
        is_last_call: bool,
    },
    /// Gives an outcome as an adapter should hand it to a model.
    Present {
        text: String,
        #[serde(default)]
        content: Vec<Content>,
        #[serde(default)]
        audio: bool,
    },
    /// Gives an outcome as the result of MCP's `tools/call`, for a host that serves with another library.
    #[cfg(feature = "mcp")]
    McpResult {
        tool: String,
        outcome: Box<Outcome>,
        /// The client's name.
        client: Option<String>,
    },
    ToolOptions {},
    /// Gives MCP's definition of every tool that can be called, even of those that are deferred.
    Tools {},

    // The kit's files, sandboxes and callers.
    ResolvePath {
        path: String,
        #[serde(default)]
        write: bool,
    },
    Checkpoint {},
    Undo {
        to: Option<String>,
    },
    Changes {
        since: Option<String>,
    },
    Diff {
        since: Option<String>,
    },
    Execute {
        sandbox: String,
        code: String,
    },
    Jobs {},
    KillJob {
        id: String,
    },
    /// Gives the caller, as the options narrowed it, with the real paths of its roots.
    Caller {},
    Credential {
        name: String,
    },
    /// Masks the caller's credentials in a text that the host is about to log.
    Redact {
        text: String,
    },
    Close {},
    IsClosed {},

    // For a running tool, whose request the option `parent` names.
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
    /// Runs the rest of the call that an around-hook wraps.
    Next {},

    // Serving and mounting over MCP.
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
        /// The running calls may finish first.
        #[serde(default)]
        drain: bool,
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
        /// The name under which the request `invoke` asks for the host's function that makes a call.
        function: String,
    },

    // Suspended calls, their approvals, and tasks.
    /// Resumes one call by its pending `id`, or a whole `turn`. It waits up to `wait` seconds for them to be ready.
    Resume {
        id: Option<String>,
        turn: Option<Turn>,
        wait: Option<Seconds>,
    },
    Approvals {},
    Decide {
        id: String,
        approve: bool,
        by: Option<String>,
        reason: Option<String>,
    },
    Defer {
        task: String,
        #[serde(default)]
        arguments: Value,
        idempotency_key: Option<String>,
    },
    Task {
        id: String,
    },
    Tasks {
        status: Option<TaskStatus>,
        limit: Option<usize>,
    },
    TaskResult {
        id: String,
        timeout: Option<Seconds>,
    },
    CancelTask {
        id: String,
    },
    Work {
        concurrency: Option<usize>,
        #[serde(default)]
        until_idle: bool,
    },

    // Saved kits.
    /// Loads a kit that another language saved. This kit must have been made with the `settings` that `kit` gave.
    AdoptKit {},
    #[cfg(feature = "store")]
    Save {
        language: String,
        launcher: Vec<String>,
        tools: std::collections::BTreeMap<String, Code>,
    },
    #[cfg(feature = "store")]
    Kits {},
    /// Gives what is stored, checked against its hash. It runs none of it.
    #[cfg(feature = "store")]
    Kit {
        kit: Reference,
    },
    /// Checks that the tools, which the language that saved them has added again, still match what was saved.
    #[cfg(feature = "store")]
    VerifyKit {
        kit: Reference,
    },
    #[cfg(feature = "store")]
    RemoveKit {
        kit: Reference,
    },

    /// Any other name. [`Self::parse`] refuses it with another code than it gives to a bad field.
    #[serde(other)]
    Unknown,
}

/// The fields of [`Operation::Call`]. Whatever is wrong with them, the error says what they should be.
#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct ToolCall {
    pub(super) tool: String,
    pub(super) arguments: Value,
}

impl TryFrom<Map<String, Value>> for ToolCall {
    type Error = &'static str;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, Self::Error> {
        let arguments = fields.shift_remove("arguments").unwrap_or_default();
        match fields.shift_remove("tool") {
            Some(Value::String(tool)) if fields.is_empty() => Ok(Self { tool, arguments }),
            _ => Err("the op `call` takes `tool`, a string, and `arguments`"),
        }
    }
}

impl Operation {
    /// Reads an operation. An unknown `op` is `unsupported`, and a bad field is `invalid_arguments`.
    pub(crate) fn parse(json: Value) -> Result<Self> {
        let name = json["op"].as_str().unwrap_or_default().to_owned();
        match serde_json::from_value(json) {
            Ok(Self::Unknown) => Err(error!(Unsupported, "there is no `op` called `{}`.", clip(&name, 60))),
            Ok(operation) => Ok(operation),
            Err(problem) => Err(error!(InvalidArguments, "{problem}.")),
        }
    }

    /// Runs the operation. `context` is its own, and `parent` is that of the running tool that started it, if one did.
    pub(crate) async fn perform(
        self,
        kit: Toolkit,
        route: Arc<Route>,
        context: ToolContext,
        parent: Option<ToolContext>,
    ) -> Outcome {
        let result = self.run(&kit, route, &context, parent.as_ref()).await;
        result.unwrap_or_else(Outcome::failure)
    }

    /// An arm gives the outcome's value, or returns a whole outcome where there is text for a model.
    async fn run(
        self,
        kit: &Toolkit,
        route: Arc<Route>,
        context: &ToolContext,
        parent: Option<&ToolContext>,
    ) -> Result<Outcome> {
        let pipeline = &kit.0.pipeline;
        let caller = context.caller();
        let value = match self {
            Self::Call(ToolCall { tool, arguments }) => {
                return Ok(route.run(context.clone(), tool, Ok(arguments)).await);
            }
            Self::Check { tool, arguments } => json!(route.verdict(context, tool, arguments).await),
            Self::Definitions { format } => {
                let format = parse_format(format)?.unwrap_or_default();
                kit.definitions_for(caller, format)?.into()
            }
            Self::Handle { message, format } => {
                json!(turn::handle(kit, route, context, parent, message, parse_format(format)?).await?)
            }
            Self::Amend { spec } => {
                pipeline.registry.amend(tool_spec(spec)?)?;
                Value::Null
            }
            Self::Remove { name } => {
                if !caller.is_host() {
                    return Err(error!(Denied, "only the host can remove a tool, and not one of its callers."));
                }
                kit.remove(&name)?;
                Value::Null
            }

            Self::Offer { tool, native } => kit.offer(caller, tool, native)?.into(),
            Self::Propose(proposal) => kit.propose(route, context, proposal).await?,
            Self::Perform(performance) => return Ok(kit.perform(route, context, parent, performance).await),
            Self::Backend(request) => return kit.serve_backend(route, context, request).await,
            Self::CheckEnding { reason, is_last_call } => {
                check_ending(&reason, is_last_call)?;
                Value::Null
            }
            Self::Present { text, content, audio } => {
                let limit = pipeline.config.limits.output_bytes;
                let (text, content) = split(&text, &content, AcceptedMedia { gif: true, audio }, limit);
                json!({"text": text, "content": content})
            }
            #[cfg(feature = "mcp")]
            Self::McpResult { tool, outcome, client } => {
                let entry = pipeline.registry.get(&tool, caller).ok();
                let schema = entry.as_ref().and_then(|entry| entry.tool.spec.output_schema.as_ref());
                crate::mcp::outcomes::to_result_json(*outcome, schema, client.as_deref())
            }
            Self::ToolOptions {} => pipeline.tool_options(caller)?,
            Self::Tools {} => {
                let entries = pipeline.registry.list(caller)?;
                Format::Mcp.definitions(entries.iter().map(|entry| &entry.tool.spec))?.into()
            }

            Self::ResolvePath { path, write } => {
                let access = if write { Access::Write } else { Access::Read };
                let resolved = kit.0.workspaces.files(context)?.workspace.resolve(&path, access, Follow::Target)?;
                resolved.path.to_string_lossy().into()
            }
            Self::Checkpoint {} => kit.checkpoint_in(context)?.into(),
            Self::Undo { to } => {
                let which = to.map_or(UndoTarget::Latest, UndoTarget::Since);
                return Ok(kit.undo_in(context.clone(), which).await);
            }
            Self::Changes { since } => json!(kit.changes_in(context, Span::of_caller(since)).await?),
            Self::Diff { since } => kit.diff_in(context, Span::of_caller(since)).await?.into(),
            Self::Execute { sandbox, code } => return Ok(kit.execute(context, &sandbox, code).await),
            Self::Jobs {} => json!(kit.jobs_for(context)?),
            Self::KillJob { id } => return Ok(kit.kill_job_for(context, &id).await),
            Self::Caller {} => json!(kit.0.workspaces.checked(caller)?),
            Self::Credential { name } => pipeline.credential(&route, context, name).await?,
            Self::Redact { text } => {
                let mut text = text.into();
                pipeline.secrets.mask_value(context, &mut text);
                text
            }
            Self::Close {} => {
                kit.closed().await;
                Value::Null
            }
            Self::IsClosed {} => kit.0.mounts.is_closed().into(),

            Self::Progress { progress, total, message } => {
                if let Some(parent) = parent {
                    parent.progress(progress, total, message.as_deref());
                }
                Value::Null
            }
            Self::Scope {} => {
                let enable_write = !caller.read_only && route.kits().all(|kit| !kit.config.read_only);
                let timeout = parent.and_then(|parent| parent.clock().length()).map(Seconds::as_f64);
                let attempt = parent.and_then(ToolContext::attempt);
                json!({"enable_write": enable_write, "timeout": timeout, "attempt": attempt})
            }
            Self::IsCancelled {} => poll_cancellation(parent).into(),
            Self::Approve { message } => {
                let Some(running) = parent else {
                    return Err(error!(Denied, "only a tool that is still running can ask for approval."));
                };
                pipeline.approve_midway(&route, context, running, message).await?;
                Value::Null
            }

            Self::Next {} => return run_next(parent.unwrap_or(context), Some(&route), context.token().clone()).await,
            Self::Serve { transport, host, port, wait, identify } => {
                let endpoint = Endpoint { transport, host, port, ..Endpoint::default() };
                serve(kit, route, context.clone(), endpoint, wait.unwrap_or(true), identify).await?
            }
            Self::Stop { url, drain } => {
                kit.0.servers.stop(Some(&url), drain).await;
                Value::Null
            }
            Self::McpJson { transport, host, port, command } => {
                let address = kit.address(Endpoint { transport, host, port, ..Endpoint::default() })?;
                kit.mcp_json(address, &command, route.host_environment())?
            }
            Self::Connect {} => {
                context.until_cancelled(kit.connect(context)).await?;
                Value::Null
            }
            Self::Mount { server } => {
                let mount = async { kit.mount_server(&server_entry(server)?, route.host_environment()).await };
                context.until_cancelled(mount).await?;
                Value::Null
            }
            Self::MountHosted { definitions, function } => {
                kit.mount_hosted(&definitions, &function)?;
                Value::Null
            }

            Self::Resume { id, turn, wait } => {
                let wait = wait.map_or(Duration::ZERO, Seconds::duration);
                match (id, turn) {
                    (Some(id), None) => return route.resume(context, parent, &id, wait).await,
                    (None, Some(turn)) => json!(turn::resume(route, context, parent, turn, wait).await?),
                    _ => {
                        return Err(error!(
                            InvalidArguments,
                            "`resume` takes either a pending call's `id` or a `turn`."
                        ));
                    }
                }
            }
            Self::Approvals {} => pipeline.approvals(caller).await?,
            Self::Decide { id, approve, by, reason } => return Ok(kit.decide(context, &id, approve, by, reason).await),
            Self::Defer { task, arguments, idempotency_key } => {
                pipeline.defer(context, parent, &task, arguments, idempotency_key).await?.into()
            }
            Self::Task { id } => {
                route.note_look_at_tasks();
                json!(pipeline.task(caller, &id).await?)
            }
            Self::Tasks { status, limit } => {
                route.note_look_at_tasks();
                json!(pipeline.tasks(caller, status, limit.unwrap_or(DEFAULT_TASK_LIMIT)).await?)
            }
            Self::TaskResult { id, timeout } => {
                route.note_look_at_tasks();
                return pipeline.task_outcome(context, parent, &id, timeout.map(Seconds::duration)).await;
            }
            Self::CancelTask { id } => json!(pipeline.cancel_task(caller, &id).await?),
            Self::Work { concurrency, until_idle } => {
                route.work(context, concurrency.unwrap_or(DEFAULT_CONCURRENCY), until_idle).await?;
                Value::Null
            }

            Self::AdoptKit {} => {
                kit.add_saved_tools(route.host_environment()).await?;
                context.until_cancelled(kit.start_saved_code()).await?;
                Value::Null
            }
            #[cfg(feature = "store")]
            Self::Save { language, launcher, tools } => kit.save(language, launcher, tools).await?.into(),
            #[cfg(feature = "store")]
            Self::Kits {} => kit.saved_kits().await?.iter().map(crate::store::SavedKit::summary).collect(),
            #[cfg(feature = "store")]
            Self::Kit { kit: reference } => {
                let saved = kit.saved_kit(reference).await?;
                let mut view = saved.view();
                view["settings"] = kit.settings_of(&saved);
                view
            }
            #[cfg(feature = "store")]
            Self::VerifyKit { kit: reference } => {
                kit.compare_with(&kit.saved_kit(reference).await?)?;
                Value::Null
            }
            #[cfg(feature = "store")]
            Self::RemoveKit { kit: reference } => kit.remove_saved(reference).await?.into(),

            Self::Unknown => return Err(error!(Unsupported, "there is no such `op`.")),
        };
        Ok(Ok(without_text(value)).into())
    }
}

/// An operation's value is for a program, so no text is made of it.
fn without_text(value: Value) -> Output {
    Output::new(value).with_text("")
}

fn parse_format(name: Option<String>) -> Result<Option<Format>> {
    name.map(|name| name.parse()).transpose().map_err(|problem| error!(Unsupported, "{problem}"))
}

/// Tells a running tool whether it should stop.
fn poll_cancellation(running: Option<&ToolContext>) -> bool {
    // A request that the table of running calls does not know has been withdrawn.
    let Some(running) = running else { return true };
    if !running.is_cancelled() {
        return false;
    }
    // The deadline may have passed before its timer has fired. Cancel the token here, so that a function that
    // stops early and answers first does not count as a success.
    running.token().cancel();
    true
}

async fn serve(
    kit: &Toolkit,
    route: Arc<Route>,
    context: ToolContext,
    endpoint: Endpoint,
    wait: bool,
    identify: bool,
) -> Result<Value> {
    let Some(address) = kit.address(endpoint)? else {
        if !wait || identify {
            return Err(error!(
                InvalidArguments,
                "only a server on the transport `http` can run without waiting, or tell callers apart."
            ));
        }
        kit.serve_stdio_on(route, context, false).await?;
        return Ok(Value::Null);
    };
    if wait {
        kit.listen(route, context, &address, identify)?.stopped().await;
        return Ok(Value::Null);
    }
    // The operation's context ends with its outcome, so a server that outlives it needs one of its own.
    let server_context = route.context_for(None, context.caller().clone());
    let server = kit.listen(route, server_context, &address, identify)?;
    Ok(json!({"url": server.url()}))
}

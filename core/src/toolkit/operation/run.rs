//! Hands each operation to the part of the kit that does it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Operation, ToolCall};
use crate::outcome::{Outcome, Output, Result, error};
use crate::pipeline::{Route, run_next};
use crate::policy::Access;
use crate::provider::{AcceptedMedia, Format, check_ending, split};
use crate::settings::Seconds;
use crate::tool::ToolContext;
use crate::toolkit::host::tool_spec;
use crate::toolkit::remotes::server_entry;
use crate::toolkit::serve::{Endpoint, serve_for_host};
use crate::toolkit::{Toolkit, turn};
use crate::workspace::{Follow, Span, UndoTarget};

const DEFAULT_TASK_LIMIT: usize = 100;
const DEFAULT_CONCURRENCY: usize = 8;

impl Operation {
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
                serve_for_host(kit, route, context.clone(), endpoint, wait.unwrap_or(true), identify).await?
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

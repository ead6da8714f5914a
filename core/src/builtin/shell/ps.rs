//! `ps`: lists jobs, waits for one, shows its log, or kills it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::receipt::ShownReceipt;
use super::report::{self, failing_code, one_line};
use super::until::{Watch, Watched};
use super::{Shell, wait};
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result, error};
use crate::process::{Job, Jobs, Page, Signal};
use crate::settings::Seconds;
use crate::tool::{Tool, ToolContext, ToolSpec};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let properties = json!({
        "id": {"type": "string", "description": "Show its status and output"},
        "wait": {"type": "number", "minimum": 0, "description": "Most seconds to wait for its end"},
        "until": {"type": "string", "description": "Or for output to match this regex"},
        "logs": {"type": "string"},
        "n": {"type": "integer", "minimum": 1, "description": "Last n lines of logs"},
        "since": {"type": "integer", "minimum": 0, "description": "A cursor in logs"},
        "kill": {"type": "string"},
        "sig": {"type": "integer", "minimum": 1, "maximum": 64},
    });
    let description = "List jobs, or give a job's id in `id`, `logs` or `kill`";
    let mut tool = workspaces.shell_tool(ToolSpec::new("ps", description, object(&[], properties)), run);
    tool.runs_commands = false;
    tool
}

#[derive(Deserialize)]
struct Arguments {
    id: Option<String>,
    wait: Option<Seconds>,
    until: Option<String>,
    logs: Option<String>,
    n: Option<usize>,
    since: Option<u64>,
    kill: Option<String>,
    sig: Option<u8>,
}

async fn run(shell: Arc<Shell>, context: ToolContext, arguments: Arguments) -> Result<Output> {
    let budget = shell.config.limits.content_bytes();
    // Models often repeat the id under `id`, and fill in the options of the other forms.
    let Arguments { id, wait: seconds, until, logs, n, since, kill, sig } = arguments;
    let watch = until.map(|pattern| Watch::new(&pattern, since.unwrap_or(0))).transpose()?;
    let seconds = seconds.or(watch.as_ref().map(|_| shell.config.limits.background_after));
    let [id, logs, kill] = [id, logs, kill].map(|id| id.filter(|id| !id.is_empty()));
    let id = if id == logs || id == kill { None } else { id };
    match (id, logs, kill) {
        (None, None, None) if seconds.and_then(Seconds::deadline).is_none() && watch.is_none() => {
            Ok(list(&shell.jobs.all(&context), budget))
        }
        (Some(id), None, None) => {
            let job = shell.jobs.get(&context, &id)?;
            let watched = await_job(&context, &job, seconds, watch).await?;
            Ok(watched.add_to(report::status(&job, budget - watched.bytes().min(budget / 2))))
        }
        (None, Some(id), None) => {
            let job = shell.jobs.get(&context, &id)?;
            let watched = await_job(&context, &job, seconds, watch).await?;
            let budget = budget - watched.bytes().min(budget / 2);
            // The status is read before the log, so that "ended" always means that this page saw all of the output.
            let (status, _) = job.status();
            let (receipt, budget) = ShownReceipt::beside_log(&job, status, budget);
            let page = match since {
                Some(cursor) => job.log_from(cursor, budget).ok_or_else(|| {
                    error!(
                        InvalidArguments,
                        "`since` is past the end of this job's log. Give a `cursor` from an earlier page, or 0."
                    )
                })?,
                None => job.log_tail(n.unwrap_or(100), budget),
            };
            Ok(watched.add_to(log(page, status.to_string(), since.is_some(), receipt)))
        }
        (None, None, Some(id)) => {
            let job = shell.jobs.get(&context, &id)?;
            end_job(&shell.jobs, &job, sig.map_or(Signal::TERMINATE, Signal)).await?;
            Ok(report::status(&job, budget))
        }
        _ => Err(error!(
            InvalidArguments,
            "give no argument; or `id`, with `wait` and `until`; or a job's id in `logs`, with `n` or `since`; or one in `kill`, with `sig`."
        )),
    }
}

/// Ends `job` with all that it started, and fails if a process is left.
pub(crate) async fn end_job(jobs: &Jobs, job: &Job, signal: Signal) -> Result<()> {
    if !jobs.kill(job, signal).await {
        return Err(error!(
            Timeout,
            "{} was sent KILL, but one of its processes is stuck in the kernel, or runs as another user. It may still end.",
            job.id
        ));
    }
    Ok(())
}

/// Waits up to `seconds` for the job's end or, with a `watch`, for a line of its output.
async fn await_job(
    context: &ToolContext,
    job: &Job,
    seconds: Option<Seconds>,
    watch: Option<Watch>,
) -> Result<Watched> {
    let deadline = seconds.and_then(Seconds::deadline);
    if let Some(watch) = watch {
        return Ok(watch.wait(context, job, deadline).await?.map_or(Watched::NoMatch, Watched::Line));
    }
    if deadline.is_some() {
        wait(context, job.ended(), deadline).await?;
    }
    Ok(Watched::Nothing)
}

fn list(jobs: &[Arc<Job>], mut room: usize) -> Output {
    let mut rows: Vec<(Value, String)> = Vec::new();
    // Rows are taken from the newest job back, so that a cut drops the oldest finished jobs.
    for job in jobs.iter().rev() {
        let (status, exit_code) = job.status();
        let command = one_line(&job.labels.join("; "), 80);
        let children = if status.has_ended() && !job.is_gone() { ", children still run" } else { "" };
        let line = format!("{} ({status}{}{children}) {command}\n", job.id, failing_code(exit_code));
        let Some(left) = room.checked_sub(line.len() + 60) else { break };
        room = left;
        rows.push((json!({"id": job.id, "status": status, "exit_code": exit_code, "command": command}), line));
    }
    let mut notes = Vec::new();
    if rows.len() < jobs.len() {
        notes.push(format!("{} older jobs are not listed.", jobs.len() - rows.len()));
    }
    let (values, lines): (Vec<_>, String) = rows.into_iter().rev().unzip();
    let text = if jobs.is_empty() { "No jobs.".into() } else { lines };
    Output::new(json!({"jobs": values})).with_text(text).with_notes(notes)
}

fn log(page: Page, status: String, from_cursor: bool, receipt: ShownReceipt) -> Output {
    let Page { text, cursor, missed, has_more } = page;
    let mut notes = Vec::new();
    if missed > 0 && from_cursor {
        notes.push(format!("{missed} bytes before this are no longer kept (limits.log_bytes)."));
    } else if missed > 0 {
        notes.push(format!("{missed} earlier bytes do not fit; since 0 starts at the beginning."));
    }
    let advice = if has_more { "There is more: continue with" } else { "For new output, use" };
    notes.push(format!("Status: {status}. {advice} since {cursor}."));
    let value = json!({"output": text, "cursor": cursor, "has_more": has_more, "status": status});
    receipt.add_to(Output::new(value).with_text(text), notes)
}

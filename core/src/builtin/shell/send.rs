//! `send`: types into an interactive job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;

use super::receipt::ShownReceipt;
use super::{Shell, wait};
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result};
use crate::tool::{Tool, ToolContext, ToolSpec};

/// How long to wait for a program that does not even echo.
const WAIT_FOR_ECHO: Duration = Duration::from_secs(1);
/// How long to wait for a program whose output never pauses.
const WAIT_FOR_PAUSE: Duration = Duration::from_secs(10);

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description = "Type into an `interactive` job, and get its new output";
    let properties = json!({
        "id": {"type": "string"},
        "input": {"type": "string", "description": "\\n is Enter, \\u0003 Ctrl-C. Empty waits"},
        "close": {"type": "boolean", "description": "Then Ctrl-D"},
    });
    let tool = workspaces.shell_tool(ToolSpec::new("send", description, object(&["id", "input"], properties)), run);
    workspaces.judged(tool, |_, judgement| judgement.loophole("what is typed into a program"))
}

#[derive(Deserialize)]
struct Arguments {
    id: String,
    input: String,
    #[serde(default)]
    close: bool,
}

async fn run(shell: Arc<Shell>, context: ToolContext, arguments: Arguments) -> Result<Output> {
    let job = shell.jobs.get(&context, &arguments.id)?;
    let typed_at = Instant::now();
    job.send_input(&arguments.input, arguments.close)?;
    wait(&context, job.paused(typed_at, WAIT_FOR_ECHO), Some(typed_at + WAIT_FOR_PAUSE)).await?;
    let (status, exit_code) = job.status();
    let (receipt, budget) = ShownReceipt::beside_log(&job, status, shell.config.limits.content_bytes());
    let page = job.log_unseen(budget);
    let mut notes = Vec::new();
    if page.missed > 0 {
        notes.push(format!("{} bytes before this are left out; `ps` has the log.", page.missed));
    }
    if page.text.is_empty() {
        notes.push("No new output.".into());
    }
    if let Some(code) = exit_code {
        job.mark_shown(status, !job.is_gone());
        notes.push(format!("The job has ended with exit code {code}."));
    }
    let value = json!({"output": page.text, "status": status, "exit_code": exit_code});
    Ok(receipt.add_to(Output::new(value).with_text(page.text), notes))
}

//! Reports on a job, as text for the model and as a value, within the output limit.

use std::fmt::Write;

use serde_json::{Value, json};

use super::receipt::ShownReceipt;
use crate::builtin::merged;
use crate::outcome::{Output, Result, ToolError, error};
use crate::process::{Excerpt, Job, Report, Status};
use crate::text::{clip, fair_shares};

/// What the sandbox and the host's limits are known to have done to a job.
pub(in crate::builtin) struct Circumstances {
    /// The error for a job that a limit has ended.
    pub(in crate::builtin) failure: Option<ToolError>,
    /// What to add to the result's value.
    pub(in crate::builtin) fields: Value,
    pub(in crate::builtin) notes: Vec<String>,
}

impl Circumstances {
    pub(super) fn of(job: &Job, report: &Report) -> Self {
        let mut circumstances = Self { failure: None, fields: json!({}), notes: job.sandbox.notes() };
        let blocked = job.sandbox.blocked();
        if !blocked.is_empty() {
            circumstances.fields["blocked"] = blocked.into();
        }
        if let Some(hit) = &report.limit_hit {
            circumstances.fields["limit"] = hit.setting.into();
            circumstances.failure = Some(hit.error());
        }
        circumstances
    }

    /// How much of a report's budget they take.
    fn bytes(&self) -> usize {
        let blocked = self.fields.get("blocked").map_or(0, |blocked| blocked.to_string().len());
        blocked + self.notes.iter().map(String::len).sum::<usize>()
    }
}

/// Returns the result of the call that started `job`.
pub(super) fn outcome(job: &Job, budget: usize) -> Result<Output> {
    let report = job.report();
    let failure = match report.status {
        Status::TimedOut | Status::Killed if let Some(hit) = &report.limit_hit => hit.error(),
        Status::Failed => error!(CommandFailed, "{}.", failure_cause(job, &report)),
        Status::TimedOut => error!(
            Timeout,
            "the job passed its `kill_after` of {}, and was killed with all that it started. If it needs longer, raise that.",
            job.kill_after
        ),
        Status::Killed => error!(CommandFailed, "the job was killed{}.", with_code(&report)),
        _ => return Ok(render(job, &report, budget)),
    };
    Err(attach(failure, render(job, &report, budget)))
}

/// Adds the job's output so far to `error`.
pub(super) fn failure(job: &Job, error: ToolError, budget: usize) -> ToolError {
    attach(error, render(job, &job.report(), budget))
}

/// Reports on one job for `ps`, for which a failed job is no error.
pub(super) fn status(job: &Job, budget: usize) -> Output {
    let report = job.report();
    let mut output = render(job, &report, budget);
    let cause = report.limit_hit.as_ref().map(|hit| format!(": {}", hit.error())).unwrap_or_default();
    output.text = output.text.map(|text| format!("{} {}{}{cause}\n{text}", job.id, report.status, with_code(&report)));
    output
}

fn attach(error: ToolError, output: Output) -> ToolError {
    error.with_output(output.text.unwrap_or_default(), output.value)
}

fn with_code(report: &Report) -> String {
    report.exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default()
}

/// Returns ", exit code N" for a line of a list, or nothing unless the code is a failure's.
pub(super) fn failing_code(exit_code: Option<i32>) -> String {
    match exit_code {
        None | Some(0) => String::new(),
        Some(code) => format!(", exit code {code}"),
    }
}

fn failure_cause(job: &Job, report: &Report) -> String {
    if job.is_list
        && let Some(index) = report.steps.iter().position(|step| step.status == Status::Failed)
    {
        return format!("step {} of {} failed{}", index + 1, report.steps.len(), with_code(report));
    }
    format!("the command failed{}", with_code(report))
}

fn render(job: &Job, report: &Report, budget: usize) -> Output {
    job.mark_shown(report.status, report.has_leftover_processes);
    // Each step has two excerpts, of its stdout and then its stderr.
    let excerpts: Vec<_> = report.steps.iter().flat_map(|step| &step.streams).collect();
    let output_bytes = excerpts.iter().map(|excerpt| excerpt.total).sum();
    let receipt = ShownReceipt::new(job, report.status, budget, output_bytes);
    let circumstances = Circumstances::of(job, report);
    let budget = budget.saturating_sub(receipt.bytes + circumstances.bytes());
    // A list's output is in the value twice: by step, and joined.
    let room = if job.is_list { budget.saturating_sub(70 * report.steps.len()).max(budget / 2) / 2 } else { budget };
    let cuts: Vec<_> =
        excerpts.iter().zip(shares(&excerpts, room)).map(|(excerpt, share)| excerpt.cut(share)).collect();
    let omitted: u64 = cuts.iter().map(|(_, omitted)| omitted).sum();
    let joined = |stream: usize| cuts.iter().skip(stream).step_by(2).map(|(text, _)| text.as_str()).collect::<String>();
    let mut value = json!({
        "id": job.id, "status": report.status, "exit_code": report.exit_code,
        "stdout": joined(0), "stderr": joined(1), "omitted_bytes": omitted, "sandbox": job.sandbox.name(),
    });

    let mut text = String::new();
    let mut steps = Vec::<Value>::new();
    for (index, (step, streams)) in report.steps.iter().zip(cuts.chunks(2)).enumerate() {
        let (stdout, stderr) = (&streams[0].0, &streams[1].0);
        if job.is_list {
            let code = failing_code(step.exit_code);
            let _ = writeln!(text, "[{}] {} ({}{code})", index + 1, one_line(&job.labels[index], 50), step.status);
            steps.push(json!({"status": step.status, "exit_code": step.exit_code, "stdout": stdout, "stderr": stderr}));
        }
        text += &streams_text(stdout, stderr);
    }
    if job.is_list {
        value["steps"] = steps.into();
    }
    // A back end reads no text, and has no `ps` for the other notes to point to.
    if job.serves_backend {
        let hint = if report.status == Status::Failed { job.sandbox.hint(&text) } else { None };
        value["notes"] = circumstances.notes.iter().cloned().chain(hint).collect();
    }
    let notes = [circumstances.notes, notes(job, report, &text, omitted)].concat();
    if text.is_empty() && report.status.has_ended() {
        text = "(no output)".into();
    }
    receipt.add_to(Output::new(merged(value, circumstances.fields)).with_text(text), notes)
}

/// Tells the model what it can do next.
fn notes(job: &Job, report: &Report, output: &str, omitted: u64) -> Vec<String> {
    let id = &job.id;
    let mut notes = Vec::from_iter(report.state_note.clone());
    match report.status {
        Status::Failed if notes.is_empty() => notes.extend(job.sandbox.hint(output)),
        Status::Running if job.interactive => notes.push(format!("Running as {id}. Type into it with `send`.")),
        Status::Running => notes.push(format!(
            "Still running in the background as {id}. Use `ps` to wait for it, see its logs or kill it."
        )),
        _ => {}
    }
    if report.has_leftover_processes {
        notes.push(format!("Processes that it started still run, as {id}. `ps` shows their logs or kills them."));
    }
    if omitted > 0 {
        notes.push(format!("{omitted} bytes are left out. `ps` with logs {id} and since 0 pages through them."));
    }
    notes
}

/// Joins one command's two streams into the text that the model reads.
pub(in crate::builtin) fn streams_text(stdout: &str, stderr: &str) -> String {
    let mut text = String::new();
    for (heading, output) in [("", stdout), ("[stderr]\n", stderr)] {
        if output.is_empty() {
            continue;
        }
        text += heading;
        text += output;
        if !output.ends_with('\n') {
            text.push('\n');
        }
    }
    text
}

pub(super) fn one_line(label: &str, bytes: usize) -> String {
    clip(label, bytes).replace(['\n', '\r'], " ")
}

/// Divides `room` bytes among the excerpts, so that a flood on stdout cannot push out an error.
pub(super) fn shares(excerpts: &[&Excerpt], room: usize) -> Vec<usize> {
    let lengths: Vec<_> = excerpts.iter().map(|excerpt| usize::try_from(excerpt.total).unwrap_or(usize::MAX)).collect();
    fair_shares(&lengths, room)
}

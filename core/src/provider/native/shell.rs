//! Anthropic's `bash` and OpenAI's `shell`, which both run as the built-in `bash`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::fields_of;
use crate::outcome::{Outcome, Result, error};
use crate::text::{cut_middle, fair_shares};

/// Anthropic's shell remembers its state, whatever the setting `keep_shell_state` says.
pub(super) fn from_anthropic(input: Value) -> Result<Value> {
    let mut fields = fields_of(input)?;
    if fields.get("restart").is_some_and(|restart| restart == true || restart == "true") {
        fields.entry("command").or_insert("".into());
    }
    fields.insert("keep_state".into(), true.into());
    Ok(fields.into())
}

#[derive(Deserialize)]
struct Action {
    commands: Vec<String>,
    #[serde(alias = "timeoutMs")]
    timeout_ms: Option<u64>,
}

pub(super) fn from_openai(action: Value) -> Result<Value> {
    let Ok(Action { commands, timeout_ms }) = serde_json::from_value(action) else {
        return Err(error!(
            InvalidArguments,
            "the `action` needs `commands`, a list of strings, and any `timeout_ms` must be a whole number from 0 up."
        ));
    };
    if commands.is_empty() || commands.iter().any(|command| command.trim().is_empty()) {
        return Err(error!(InvalidArguments, "`commands` needs at least one command, and none may be empty."));
    }
    let command = match &commands[..] {
        [only] => json!(only),
        // As plain strings, the items of a list might be refused as one command's words. Here they never are that.
        several => several.iter().map(|command| json!({"run": command})).collect(),
    };
    Ok(match timeout_ms {
        None | Some(0) => json!({"command": command}),
        Some(limit) => {
            json!({"command": command, "timeout": 0, "kill_after": limit as f64 / 1000.0, "spare_leftovers": true})
        }
    })
}

/// What one command printed, and how it ended.
struct CommandOutput {
    /// Standard output and standard error.
    streams: [String; 2],
    outcome: Value,
}

pub(super) fn answer(id: Option<&str>, max_length: Option<u64>, outcome: &Outcome) -> Value {
    let mut outputs = command_outputs(outcome).unwrap_or_else(|| vec![text_as_output(outcome)]);
    if let Some(limit) = max_length {
        cut_to_fit(&mut outputs, usize::try_from(limit).unwrap_or(usize::MAX));
    }
    let to_json = |CommandOutput { streams: [stdout, stderr], outcome }| json!({"stdout": stdout, "stderr": stderr, "outcome": outcome});
    json!({"call_id": id, "output": outputs.into_iter().map(to_json).collect::<Value>()})
}

/// Takes each command's part from a job's report.
///
/// The text is what a model may read, and a hook may have changed it. So this follows the text along the value, and
/// returns `None` where the two part, or if the outcome is no such report.
fn command_outputs(outcome: &Outcome) -> Option<Vec<CommandOutput>> {
    let report = &outcome.value;
    let list = report["steps"].as_array();
    let mut rest = outcome.text.as_str();
    let mut remarks = String::new();
    if let Some(failure) = rest.strip_prefix("Error: ").filter(|_| outcome.error.is_some()) {
        let error;
        (error, rest) = failure.split_once('\n')?;
        // A failure or a timeout is in the command's own outcome, but a limit of the host's is not.
        if report.get("limit").is_some() {
            remarks += &format!("[{error}]\n");
        }
    }

    let mut outputs = Vec::new();
    let steps = list.map_or(std::slice::from_ref(report), Vec::as_slice);
    for step in steps {
        if list.is_some() {
            (_, rest) = rest.split_once('\n')?;
        }
        let (stdout, stderr) = (step["stdout"].as_str()?, step["stderr"].as_str()?);
        rest = after_line(rest, stdout)?;
        if !stderr.is_empty() {
            rest = after_line(after_line(rest, "[stderr]")?, stderr)?;
        }
        if !matches!(step["status"].as_str()?, "skipped" | "waiting") {
            outputs.push(CommandOutput { streams: [stdout.into(), stderr.into()], outcome: ending_of(step, 1) });
        }
    }
    if outputs.len() < steps.len() {
        remarks += &format!("[The commands from number {} on have not run.]\n", outputs.len() + 1);
    }

    // This shape has no place for the rest of the text, such as a receipt, so that follows the last command's errors.
    remarks += after_line(rest, "(no output)").unwrap_or(rest);
    let [_, stderr] = &mut outputs.last_mut()?.streams;
    if !remarks.trim().is_empty() {
        if !stderr.is_empty() && !stderr.ends_with('\n') {
            stderr.push('\n');
        }
        *stderr += remarks.trim();
    }
    Some(outputs)
}

/// What follows `start` in `text`, after the line end that a report adds to a piece which lacks one.
fn after_line<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    let rest = text.strip_prefix(start)?;
    let lacks_end = !start.is_empty() && !start.ends_with('\n');
    Some(if lacks_end { rest.strip_prefix('\n').unwrap_or(rest) } else { rest })
}

/// Stands for a call that was refused or is pending, or whose text a hook has replaced.
fn text_as_output(outcome: &Outcome) -> CommandOutput {
    let text = outcome.text.clone();
    let streams = if outcome.is_ok() { [text, String::new()] } else { [String::new(), text] };
    CommandOutput { streams, outcome: ending_of(&outcome.value, i64::from(!outcome.is_ok())) }
}

/// How a job or one of its steps ended. `default_code` is for a `report` that has no exit code.
fn ending_of(report: &Value, default_code: i64) -> Value {
    match report["status"].as_str() {
        Some("timed_out" | "running") => json!({"type": "timeout"}),
        _ => json!({"type": "exit", "exit_code": report["exit_code"].as_i64().unwrap_or(default_code)}),
    }
}

/// Cuts the streams so that they have at most `limit` characters together.
fn cut_to_fit(outputs: &mut [CommandOutput], limit: usize) {
    let streams: Vec<_> = outputs.iter_mut().flat_map(|output| &mut output.streams).collect();
    let lengths: Vec<_> = streams.iter().map(|stream| stream.chars().count()).collect();
    for ((stream, share), length) in streams.into_iter().zip(fair_shares(&lengths, limit)).zip(&lengths) {
        if *length > share {
            // The mark that counts what was left out may itself be longer than a very small share.
            *stream = cut_middle(stream, share).0.chars().take(share).collect();
        }
    }
}

//! Anthropic's `bash` and OpenAI's `shell`, which both run as the built-in `bash`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::fields_of;
use crate::outcome::{Outcome, Result, error};
use crate::provider::HandledCall;
use crate::text::{cut_middle, fair_shares};
use crate::tool::JOB_NEWS;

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
    let command = match &commands[..] {
        [only] => json!(only),
        // As plain strings, the items of a list might be refused as one command's words. Here they never are that.
        several => several.iter().map(|command| json!({"run": command})).collect(),
    };
    Ok(match timeout_ms {
        None | Some(0) => json!({"command": command}),
        Some(limit) => json!({"command": command, "timeout": 0, "kill_after": limit as f64 / 1000.0}),
    })
}

/// What one command printed, and how it ended.
struct CommandOutput {
    /// Standard output and standard error.
    streams: [String; 2],
    outcome: Value,
}

pub(super) fn answer(call: &HandledCall, outcome: &Outcome) -> Value {
    let mut outputs = command_outputs(outcome).unwrap_or_else(|| vec![text_as_output(outcome)]);
    if let Some(limit) = call.echo.get("max_output_length").and_then(Value::as_u64) {
        cut_to_fit(&mut outputs, usize::try_from(limit).unwrap_or(usize::MAX));
    }
    let to_json = |CommandOutput { streams: [stdout, stderr], outcome }| json!({"stdout": stdout, "stderr": stderr, "outcome": outcome});
    json!({"call_id": call.id, "output": outputs.into_iter().map(to_json).collect::<Value>()})
}

/// Takes each command's part from a job's report. Returns `None` if the outcome is no such report.
fn command_outputs(outcome: &Outcome) -> Option<Vec<CommandOutput>> {
    let report = &outcome.value;
    let steps = report["steps"].as_array().map_or(std::slice::from_ref(report), Vec::as_slice);
    let mut outputs = Vec::new();
    let mut remarks = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let streams = [step["stdout"].as_str()?.to_owned(), step["stderr"].as_str()?.to_owned()];
        // The text is what a model may read. If a hook has taken something out of it, the value must not bring it back.
        if !streams.iter().all(|stream| outcome.text.contains(stream.trim_end())) {
            return None;
        }
        let ending = match step["status"].as_str()? {
            "skipped" | "waiting" => {
                remarks.push(format!("[The commands from number {} on have not run.]", index + 1));
                break;
            }
            "timed_out" | "running" => json!({"type": "timeout"}),
            _ => exit(step["exit_code"].as_i64().unwrap_or(1)),
        };
        outputs.push(CommandOutput { streams, outcome: ending });
    }

    // This shape has no place for what the text says besides the output, so that follows the last command's errors.
    if report.get("limit").is_some() {
        remarks.extend(outcome.error.as_ref().map(|error| format!("[{error}]")));
    }
    remarks.extend(report["note"].as_str().filter(|note| outcome.text.contains(note)).map(|note| format!("[{note}]")));
    let news = outcome.text.lines().rev().take_while(|line| line.starts_with(JOB_NEWS));
    remarks.extend(news.map(String::from));
    let [_, stderr] = &mut outputs.last_mut()?.streams;
    for remark in remarks {
        if !stderr.is_empty() && !stderr.ends_with('\n') {
            stderr.push('\n');
        }
        *stderr += &remark;
    }
    Some(outputs)
}

/// Stands for a call that was refused or is pending, or whose text a hook has replaced.
fn text_as_output(outcome: &Outcome) -> CommandOutput {
    let text = outcome.text.clone();
    if outcome.is_ok() {
        return CommandOutput { streams: [text, String::new()], outcome: exit(0) };
    }
    let code = outcome.value["exit_code"].as_i64().filter(|code| *code != 0).unwrap_or(1);
    CommandOutput { streams: [String::new(), text], outcome: exit(code) }
}

fn exit(code: i64) -> Value {
    json!({"type": "exit", "exit_code": code})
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

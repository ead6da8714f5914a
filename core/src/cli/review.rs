//! `toolhaft approvals review`: shows each waiting call to a person, and takes their decision.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use serde_json::json;

use super::host::OpenKit;
use super::output::{Failure, TOOL_FAILED, print};
use super::stored::{NO_APPROVALS, decision, format_approval, items, perform};
use crate::builtin::shell::visible;
use crate::outcome::text_of;
use crate::settings;

enum Choice {
    Approve,
    Deny { reason: Option<String> },
    Skip,
    Quit,
}

/// Goes through the calls, the oldest first, until none is left that the person has not seen.
pub(super) async fn review(open: &OpenKit, by: Option<&str>) -> Result<u8, Failure> {
    let mut seen = HashSet::new();
    let (mut approved, mut denied) = (0, 0);
    let mut code = 0;
    let still_waiting = loop {
        // The list is read again each time, since others decide and add calls while a person thinks.
        let waiting = perform(open, json!({"op": "approvals"})).await?;
        let waiting = items(&waiting);
        let unseen: Vec<_> = waiting.iter().filter(|approval| !seen.contains(&text_of(&approval["id"]))).collect();
        let Some(approval) = unseen.first() else { break waiting.len() };
        let id = text_of(&approval["id"]);
        print(&format!("\nCall {} of {}", seen.len() + 1, seen.len() + unseen.len()))?;
        print(&with_colours(&visible(&format_approval(approval))))?;
        seen.insert(id.clone());

        let (approve, reason) = match ask() {
            Choice::Approve => (true, None),
            Choice::Deny { reason } => (false, reason),
            Choice::Skip => continue,
            Choice::Quit => break waiting.len(),
        };
        match perform(open, decision(&id, approve, by, reason.as_deref())).await {
            Ok(_) if approve => approved += 1,
            Ok(_) => denied += 1,
            // Someone else has decided otherwise, or the request has expired. The other calls still need the person.
            Err(failure) => code = Failure::new(TOOL_FAILED, failure.message).report(),
        }
    };
    if seen.is_empty() {
        return print(NO_APPROVALS);
    }
    print(&format!("\n{approved} approved, {denied} denied, {still_waiting} still waiting."))?;
    Ok(code)
}

/// Nothing is the default, so that a stray Enter decides nothing. The end of the input quits.
fn ask() -> Choice {
    loop {
        let Some(answer) = prompt("[a]pprove, [d]eny, [s]kip or [q]uit? ") else { return Choice::Quit };
        match answer.to_lowercase().as_str() {
            "a" | "approve" | "y" | "yes" => return Choice::Approve,
            "d" | "deny" | "n" | "no" => {
                let reason = prompt("Why? The model reads this, if you give a reason: ");
                return Choice::Deny { reason: reason.filter(|reason| !reason.is_empty()) };
            }
            "s" | "skip" => return Choice::Skip,
            "q" | "quit" => return Choice::Quit,
            _ => {}
        }
    }
}

fn prompt(question: &str) -> Option<String> {
    let mut output = io::stdout().lock();
    write!(output, "{question}").and_then(|()| output.flush()).ok()?;
    let answer = io::stdin().lines().next()?.ok()?;
    Some(answer.trim().into())
}

/// Colours the lines that a diff adds and removes, in a terminal.
fn with_colours(text: &str) -> String {
    if !io::stdout().is_terminal() || settings::variable("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        return text.into();
    }
    let colour = |line: &str| match line.strip_prefix("    ").and_then(|line| line.chars().next()) {
        Some('+') => format!("\x1b[32m{line}\x1b[0m\n"),
        Some('-') => format!("\x1b[31m{line}\x1b[0m\n"),
        _ => format!("{line}\n"),
    };
    text.lines().map(colour).collect()
}

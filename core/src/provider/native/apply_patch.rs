//! OpenAI's `apply_patch`, whose call is one operation on one file.

use serde_json::{Value, json};

use crate::outcome::{Outcome, Result, error};

/// Each type of operation, with the words that start it in a patch and the built-in tool that does the same job.
const OPERATIONS: [(&str, &str, &str); 3] = [
    ("create_file", "Add File", "write"),
    ("update_file", "Update File", "edit"),
    ("delete_file", "Delete File", "delete"),
];

/// Makes the arguments of `patch`. With `path` among them, it refuses a diff that would change any other file.
pub(super) fn translate(operation: Value) -> Result<Value> {
    let Some((kind, marker, _)) = OPERATIONS.iter().find(|(kind, ..)| operation["type"] == *kind) else {
        return Err(error!(
            InvalidArguments,
            "the operation's `type` must be create_file, update_file or delete_file."
        ));
    };
    let path = operation["path"].as_str().unwrap_or_default();
    if path.trim().is_empty() || path.contains(char::is_control) {
        return Err(error!(InvalidArguments, "the operation needs a `path` of one line, with no control character."));
    }
    if operation["move_to"].as_str().is_some_and(|other| other != path) {
        return Err(error!(
            InvalidArguments,
            "an operation changes only the file that it names. Rename it with `move`."
        ));
    }
    let diff = match operation["diff"].as_str() {
        _ if *kind == "delete_file" => "",
        Some(diff) => diff,
        None => return Err(error!(InvalidArguments, "{kind} needs a `diff`.")),
    };
    Ok(json!({"patch": format!("*** Begin Patch\n*** {marker}: {path}\n{diff}\n*** End Patch"), "path": path}))
}

/// Names the built-in tool that does the same job as the operation from which `patch` was made.
pub(crate) fn tool_for_patch(patch: &str) -> Option<&'static str> {
    let first_part = patch.strip_prefix("*** Begin Patch\n*** ")?;
    OPERATIONS.iter().find(|(_, marker, _)| first_part.starts_with(marker)).map(|(.., tool)| *tool)
}

pub(super) fn answer(id: Option<&str>, outcome: &Outcome) -> Value {
    let status = if outcome.is_ok() { "completed" } else { "failed" };
    json!({"call_id": id, "status": status, "output": outcome.text})
}

//! Lets `patch` carry out an operation of OpenAI's `apply_patch`, which is about one file.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::outcome::{Result, error};
use crate::policy::ToolNames;
use crate::provider::tool_for_patch;
use crate::text::clip;
use crate::text::patch::{Action, FilePatch, marked_name};
use crate::tool::Tool;

/// Lets the tool `patch` take operations, under the rules for `write`, `edit` or `delete`, whose job each one does.
pub(crate) fn take_operations(patch: &mut Tool, ask: ToolNames, denylist: ToolNames) {
    patch.unlisted_fields = json!({"path": {"type": "string"}});
    patch.rules = Some(Arc::new(move |arguments| match same_job_as(arguments) {
        Some(tool) if denylist.matches(tool) => Err(error!(
            Denied,
            "this operation does the job of `{tool}`, which the host has denied. Do without it, or ask the user."
        )),
        Some(tool) if ask.matches(tool) => Ok(Some(format!("the setting `ask` names `{tool}`"))),
        _ => Ok(None),
    }));
}

/// The tool whose job a call to `patch` does, if the call is an operation.
fn same_job_as(arguments: &Value) -> Option<&'static str> {
    arguments.get("path")?;
    tool_for_patch(arguments["patch"].as_str()?)
}

/// Fails unless `files`, the parts of `patch`, are the one that its first lines announce, and names that part `path`.
///
/// The parser drops a part that changes nothing, so a diff could otherwise put another in its place.
pub(super) fn keep_to(path: String, patch: &str, files: &mut [FilePatch<'_>]) -> Result<()> {
    let action = match tool_for_patch(patch) {
        Some("write") => Action::Add,
        Some("delete") => Action::Delete,
        _ => Action::Update,
    };
    match files {
        [only] if only.action == action && only.path == marked_name(&path) => {
            only.set_path(path);
            Ok(())
        }
        _ => Err(error!(
            InvalidArguments,
            "the diff names another file, and may change only {}. Send one operation for each file, and rename with `move`.",
            clip(&path, 300)
        )),
    }
}

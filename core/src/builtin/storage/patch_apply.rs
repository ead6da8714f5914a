//! `patch_apply`: applies a diff to the one file that the call names.

use std::sync::Arc;

use serde_json::{Value, json};

use super::location::normalized;
use super::{Location, Storage, Target, path_schema};
use crate::builtin::files::{PlannedOutput, patch};
use crate::builtin::merged;
use crate::outcome::{Output, Result, error};
use crate::text::clip;
use crate::text::patch::Action;
use crate::tool::{Tool, ToolSpec};
use crate::workspace::Change;

pub(super) fn tool(storage: &Arc<Storage>) -> Tool {
    let properties = json!({
        "path": path_schema(),
        "patch_content": {"type": "string", "description": "--- a/PATH\n+++ b/PATH\n@@ -1,2 +1,2 @@\n context\n-old\n+new"},
        "check_only": {"type": "boolean", "description": "Only check that it applies."},
    });
    let schema = storage.schema(&["path", "patch_content"], properties, &Location::Storage);
    let spec = ToolSpec::new("patch_apply", "Apply a unified diff to one file: every hunk or none.", schema);
    storage.changing(spec.idempotent(false), plan, report)
}

fn plan(change: &mut Change<'_>, path: &str, arguments: &Value) -> Result<PlannedOutput> {
    let diff = arguments["patch_content"].as_str().unwrap_or_default();
    // Hunks with no header can only mean `path`.
    let is_bare = diff.trim_start().starts_with("@@");
    let diff = if is_bare { &format!("--- /\n+++ /\n{}", diff.trim_start()) } else { diff };
    let mut files = patch::parse(change, diff)?;
    for file in &mut files {
        if matches!(file.action, Action::MoveTo(_) | Action::CopyTo(_)) {
            return Err(error!(
                InvalidArguments,
                "the diff renames or copies a file, and may change only {path}. Send only its hunks."
            ));
        }
        let is_meant = (is_bare && file.path == "/") || file.paths().any(|name| normalized(name) == normalized(path));
        if !is_meant {
            return Err(error!(
                InvalidArguments,
                "the diff names {}, and may change only {path}. Send one call for each file, with its whole path in the diff's headers.",
                clip(&file.path, 300)
            ));
        }
        file.set_path(path.into());
    }
    patch::plan_without_diff(change, &files, arguments["check_only"] == true)
}

fn report(target: &Target, arguments: &Value, patched: Output) -> Output {
    let shown = patched.value["files"][0]["path"].as_str().unwrap_or_default();
    let applied = arguments["check_only"] != true;
    let value = merged(target.describe(shown), json!({"applied": applied, "affected_paths": [shown]}));
    let text =
        if applied { format!("Patched {shown}.") } else { format!("The diff fits {shown}. Nothing was changed.") };
    Output::new(value).with_text(text).with_notes(patched.value["note"].as_str().map(str::to_owned))
}

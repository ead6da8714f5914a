//! `file_save`: creates a file, or replaces its whole content.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Location, Storage, Target, path_schema};
use crate::builtin::files::{PlannedOutput, write};
use crate::builtin::{merged, typed};
use crate::outcome::{Output, Result};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::Change;

pub(super) fn tool(storage: &Arc<Storage>) -> Tool {
    let description = "Save text as a file, making its folders. An existing file keeps its encoding and line endings.";
    let properties = json!({
        "path": path_schema(),
        "file_content": {"type": "string"},
        "overwrite": {"type": "boolean", "description": "false refuses to replace a file. Default true."},
    });
    let schema = storage.schema(&["path", "file_content"], properties, &Location::Storage);
    storage.changing(ToolSpec::new("file_save", description, schema).idempotent(true), plan, report)
}

fn plan(change: &mut Change<'_>, path: &str, arguments: &Value) -> Result<PlannedOutput> {
    let arguments = json!({"path": path, "content": arguments["file_content"], "overwrite": arguments["overwrite"]});
    write::plan(change, typed(arguments)?)
}

fn report(target: &Target, _: &Value, written: Output) -> Output {
    let shown = written.value["path"].as_str().unwrap_or_default();
    let result = format!("success: saved {shown}");
    let value = json!({"content_type": "text/plain", "created": written.value["created"], "result": result});
    Output::new(merged(target.describe(shown), value)).with_text(format!("Saved {shown}."))
}

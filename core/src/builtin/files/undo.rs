//! `undo`: takes back what the file tools did.

use std::sync::Arc;

use serde_json::{Value, json};

use super::listing::{PATH_OVERHEAD, ResultPage};
use super::{Files, WRITE};
use crate::builtin::object;
use crate::outcome::{Output, Result, error};
use crate::text::count;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Requester, UndoTarget, Workspace};

pub(super) fn tool(files: &Arc<Files>) -> Tool {
    let description = "Take back one change made by the file tools. What commands did is not covered.";
    let schema = object(
        &[],
        json!({"change_id": {"type": "string", "description": "Default: the latest change not yet undone."}}),
    );
    let spec = ToolSpec::new("undo", description, schema)
        .permission(WRITE)
        .read_only(false)
        .destructive(true)
        .idempotent(false);
    let (for_call, for_preview) = (files.clone(), files.clone());
    let tool = Tool::built_in(spec, move |context, arguments| undo(for_call.clone(), context, which(&arguments)));
    tool.with_preview(move |context, arguments| {
        let which = which(&arguments);
        for_preview.clone().run_in_turn(context, move |workspace, context| workspace.preview_undo(context, &which))
    })
}

fn which(arguments: &Value) -> UndoTarget {
    match arguments["change_id"].as_str() {
        Some(id) => UndoTarget::Change(id.into()),
        None => UndoTarget::Latest,
    }
}

pub(crate) async fn undo(files: Arc<Files>, context: ToolContext, which: UndoTarget) -> Result<Output> {
    // A host's `undo(to=...)` comes here without passing the registry, so the permission is checked here too.
    if !context.caller().may(Some(WRITE)) {
        return Err(error!(Denied, "this caller lacks the permission `{WRITE}`."));
    }
    let requester = Requester::on_this_thread();
    let work = move |workspace: &Workspace, context: &ToolContext| {
        let (ids, paths) = workspace.undo(context, &which, requester)?;
        Ok(report(&ids, &paths, workspace.limits.content_bytes()))
    };
    files.run_in_turn(context, work).await
}

fn report(ids: &[String], paths: &[String], budget: usize) -> Output {
    let mut page = ResultPage::new(usize::MAX, budget);
    for path in paths {
        if !page.push(path.as_str().into(), path, PATH_OVERHEAD) {
            break;
        }
    }
    let mut notes = Vec::new();
    if page.has_more {
        notes.push(format!("{} more are not listed.", paths.len() - page.items.len()));
    }
    notes.push("Undo covers the file tools only, not what commands did.".into());
    let what = if let [id] = ids { id.clone() } else { count(ids.len(), "change") };
    Output::new(json!({"files": page.items})).with_text(format!("Undid {what}.\n{}", page.text)).with_notes(notes)
}

//! `undo`: takes back what the file tools did.

use std::sync::Arc;

use serde_json::{Value, json};

use super::listing::Page;
use super::{Files, WRITE};
use crate::builtin::object;
use crate::outcome::{Output, Result, error};
use crate::text::count;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Requester, Undo};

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
    let which = |arguments: Value| arguments["change_id"].as_str().map_or(Undo::Latest, |id| Undo::Change(id.into()));
    let (files, previewed) = (files.clone(), files.clone());
    Tool::built_in(spec, move |context, arguments| undo(files.clone(), context, which(arguments))).with_preview(
        move |context, arguments| {
            previewed
                .clone()
                .in_turn(context, move |workspace, context| workspace.preview_undo(context, &which(arguments)))
        },
    )
}

pub(crate) async fn undo(files: Arc<Files>, context: ToolContext, which: Undo) -> Result<Output> {
    // A host's `undo(to=...)` comes here without passing the registry.
    if !context.caller().may(Some(WRITE)) {
        return Err(error!(Denied, "this caller lacks the permission `{WRITE}`."));
    }
    let requester = Requester::on_this_thread();
    let work = move |workspace: &crate::workspace::Workspace, context: &ToolContext| {
        let (ids, paths) = workspace.undo(context, &which, requester)?;
        let what = if let [id] = &ids[..] { id.clone() } else { count(ids.len(), "change") };
        let mut page = Page::new(usize::MAX, workspace.limits.content_bytes());
        let listed = paths.iter().take_while(|path| page.push(path.as_str().into(), path, 3)).count();
        let unlisted = (listed < paths.len()).then(|| format!("{} more are not listed.", paths.len() - listed));
        let notes = unlisted.into_iter().chain(["Undo covers the file tools only, not what commands did.".into()]);
        Ok(Output::new(json!({"files": page.items}))
            .with_text(format!("Undid {what}.\n{}", page.text))
            .with_notes(notes))
    };
    files.in_turn(context, work).await
}

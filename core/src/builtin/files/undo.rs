//! `undo`: takes back what the file tools and tracked commands did.

use std::sync::Arc;

use serde_json::{Value, json};

use super::listing::{PATH_OVERHEAD, ResultPage};
use super::{Files, WRITE};
use crate::builtin::summary::{fitting, not_covered_note};
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result, error};
use crate::text::count;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Requester, UndoTarget, Undone, Workspace};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description = if workspaces.main.files.workspace.tracks_commands {
        "Undo one change by a file tool or a command, by default the latest."
    } else {
        "Undo one change by a file tool, not a command, by default the latest."
    };
    let schema = object(&[], json!({"change_id": {"type": "string"}}));
    let spec = ToolSpec::new("undo", description, schema)
        .permission(WRITE)
        .read_only(false)
        .destructive(true)
        .idempotent(false);
    let (for_call, for_preview) = (workspaces.clone(), workspaces.clone());
    let tool = Tool::built_in(spec, move |context, arguments| {
        let files = for_call.files(&context);
        async move { undo(files?, context, which(&arguments)).await }
    });
    tool.with_preview(move |context, arguments| {
        let (files, which) = (for_preview.files(&context), which(&arguments));
        let preview = move |workspace: &Workspace, context: &ToolContext| workspace.preview_undo(context, &which);
        async move { files?.run_in_turn(context, preview).await }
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
        return Err(error!(Denied, "this caller lacks the permission `{WRITE}`. Ask the user for it."));
    }
    if context.caller().read_only {
        return Err(error!(Denied, "this caller is read-only. Ask the user to undo the change."));
    }
    let requester = Requester::on_this_thread();
    let work = move |workspace: &Workspace, context: &ToolContext| {
        Ok(report(&workspace.undo(context, &which, requester)?, workspace))
    };
    files.run_in_turn(context, work).await
}

fn report(undone: &Undone, workspace: &Workspace) -> Output {
    let Undone { ids, paths, .. } = undone;
    let budget = workspace.limits.content_bytes();
    let mut value = json!({});
    let mut notes = remarks(undone, workspace.tracks_commands, budget);
    if let Some(folder) = &undone.kept {
        value["kept"] = folder.to_string_lossy().into();
    }
    if !undone.not_covered.is_empty() {
        value["not_covered"] = fitting(&undone.not_covered, budget / 8).into();
    }

    let used = value.to_string().len() + notes.iter().map(String::len).sum::<usize>();
    let mut page = ResultPage::new(usize::MAX, budget.saturating_sub(used).max(budget / 2));
    for path in paths {
        if !page.push(path.as_str().into(), path, PATH_OVERHEAD) {
            break;
        }
    }
    if page.has_more {
        notes.insert(0, format!("{} more are not listed.", paths.len() - page.items.len()));
    }
    value["files"] = page.items.into();
    let what = if let [id] = &ids[..] { id.clone() } else { count(ids.len(), "change") };
    Output::new(value).with_text(format!("Undid {what}.\n{}", page.text)).with_notes(notes)
}

/// Says what the undo has left as it is, and where it may have taken back someone else's work.
fn remarks(undone: &Undone, tracks_commands: bool, budget: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if !tracks_commands && !undone.has_commands {
        notes.push(
            "Undo covers the file tools only, not what commands did: without track_commands, their changes are not covered."
                .into(),
        );
    }
    if undone.overlapped {
        notes.push("Commands ran at the same time, so some of this may have been another command's work.".into());
    }
    if undone.recovered {
        notes.push("A command's host died while it ran, so some of this may have been someone's later work.".into());
    }
    if let Some(folder) = &undone.kept {
        let folder = folder.display();
        let when = if undone.has_commands { "while a command ran" } else { "since the crash" };
        notes.push(format!("A person may have written files {when}, so those replaced are kept in {folder}."));
    }
    notes.extend(not_covered_note(&undone.not_covered, undone.not_covered.len(), budget));
    if tracks_commands || undone.has_commands {
        notes.push("What commands did in ignored folders and .git is not covered.".into());
    }
    if undone.is_command_running {
        notes.push("A command is still running. Its changes are not covered until it ends.".into());
    }
    if undone.by_other_kits > 0 {
        notes.push(format!("The mark does not cover {} through other kits.", count(undone.by_other_kits, "change")));
    }
    notes
}

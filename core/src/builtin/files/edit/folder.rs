//! Plans the same replacements in every file below a folder that a glob names, as one change.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::json;

use super::{Action, Arguments, Edit, name_edit};
use crate::builtin::files::glob::Glob;
use crate::builtin::files::listing::{ResultPage, Skipped, git_note, may_lead_to_folder};
use crate::builtin::files::{PDF_SIGNATURE, diff_output};
use crate::outcome::{ErrorCode, Output, Result, ToolError, error};
use crate::policy::Access;
use crate::text::{Document, Notebook, count, occurs, unified_diff};
use crate::workspace::{Change, Filter, Kind, ResolvedPath, Walk, Workspace};

/// Each file is synced to disk while the workspace is locked, so their number is limited.
const MAX_FILES: usize = 5000;
/// About how many more bytes a file's entry takes in JSON than as text.
const ENTRY_OVERHEAD: usize = 25;

/// The state of a walk that plans the edits of one file after another.
#[derive(Default)]
struct FolderEdit<'a> {
    edits: &'a [Edit],
    /// How many replacements each edit has made.
    counts: Vec<usize>,
    /// The files that match, with the number of replacements in each.
    files: Vec<(String, usize)>,
    /// The size of those files, before or after the edits, whichever is greater. The plan holds them in memory.
    bytes: usize,
    /// The hard-linked files that are planned already, under one of their names.
    linked: HashSet<(u64, (i64, i64))>,
    diff: String,
    skipped: SkippedFiles,
}

/// The paths that the glob names, and that are left as they are.
#[derive(Default)]
struct SkippedFiles {
    binary: Skipped,
    too_large: Skipped,
    unreadable: Skipped,
    protected: Skipped,
    links: Skipped,
    hard_links: Skipped,
    notebook_outputs: Skipped,
}

pub(super) fn plan(
    change: &mut Change<'_>,
    folder: &ResolvedPath,
    action: &Action,
    arguments: &Arguments,
) -> Result<Output> {
    let workspace = change.workspace;
    let (glob_text, edits) = check_arguments(folder, action, arguments)?;
    let glob = Glob::new(glob_text, &folder.path)?;
    let mut walk = workspace.walk(folder, Filter::Unignored, usize::MAX)?;
    let mut state = FolderEdit { edits, counts: vec![0; edits.len()], ..FolderEdit::default() };
    let mut has_covered_file = false;
    for entry in &mut walk {
        change.context.check()?;
        let is_covered = glob.covers(&entry.path);
        if entry.kind == Kind::Symlink && (is_covered || may_lead_to_folder(workspace, &entry.path)) {
            state.skipped.links.add(entry.path);
        } else if entry.kind == Kind::File && is_covered {
            has_covered_file = true;
            let file = ResolvedPath { shown: workspace.show(&entry.path), path: entry.path, kind: Some(Kind::File) };
            state.plan_file(change, &file)?;
        }
    }
    walk.finish()?;

    let mut notes = Vec::new();
    if !has_covered_file {
        notes.push("`glob` matches no file.".into());
        notes.extend(glob.advice(&folder.shown));
    }
    notes.extend(git_note(&walk, glob_text));
    notes.extend(state.skipped.notes(workspace, &walk));
    if let Some(index) = state.counts.iter().position(|count| *count == 0) {
        notes.push("It must match exactly, and `search` shows what the files hold.".into());
        let error = error!(NoMatch, "`old_string` is in no file that was looked at. {}", notes.join(" "));
        return Err(name_edit(error, index, edits).within(&folder.shown));
    }
    Ok(state.report(folder, arguments.verb(), workspace.limits.content_bytes(), notes))
}

/// Returns the glob and the edits, if the call asks for nothing that only a file can do.
fn check_arguments<'a>(
    folder: &ResolvedPath,
    action: &'a Action,
    arguments: &'a Arguments,
) -> Result<(&'a str, &'a [Edit])> {
    let shown = &folder.shown;
    let (Action::Replace(edits), None, None) = (action, &arguments.base_hash, &arguments.encoding) else {
        return Err(error!(
            InvalidArguments,
            "{shown} is a folder, and `insert_line`, `base_hash` and `encoding` are for one file. \
             Leave them out, or give a file's path."
        ));
    };
    match &arguments.glob {
        Some(glob) if edits.iter().all(|edit| edit.replace_all) => Ok((glob, edits)),
        _ => Err(error!(
            InvalidArguments,
            "{shown} is a folder. To replace text in its files, give a `glob` such as *.py and set `replace_all`, \
             in each of any `edits`. Otherwise give a file's path."
        )),
    }
}

impl FolderEdit<'_> {
    fn plan_file(&mut self, change: &mut Change<'_>, file: &ResolvedPath) -> Result<()> {
        if !self.needs_edit(change.workspace, file)? {
            return Ok(());
        }
        // The file is loaded again, since a change takes a lock for each hard-linked file that it loads.
        let old = change.load(file)?;
        if old.link_identity().is_some_and(|identity| !self.linked.insert(identity)) {
            self.skipped.hard_links.add(file.path.clone());
            return Ok(());
        }
        let in_file = |error: ToolError| error.within(format_args!("{} failed, so no file was changed", file.shown));
        let document = Document::open(&old.bytes).map_err(in_file)?;
        let (text, replacements) = self.apply_edits(change, file, &document).map_err(in_file)?;
        if replacements == 0 {
            return Ok(());
        }
        self.diff += &unified_diff(Some(&file.shown), Some(&file.shown), &document.text, &text);
        let bytes = document.save(text).map_err(in_file)?;

        self.files.push((file.shown.clone(), replacements));
        self.bytes += bytes.len().max(old.bytes.len());
        let max_bytes = change.workspace.limits.file_bytes;
        if self.files.len() > MAX_FILES || self.bytes > max_bytes {
            return Err(error!(
                TooLarge,
                "one edit may change at most {MAX_FILES} files, of {max_bytes} bytes in all (limits.file_bytes). \
                 Nothing was changed. Narrow `path` or `glob`."
            ));
        }
        change.replace(file, &old, bytes, old.executable)
    }

    /// Whether `file` holds an old string and may be changed. A file that must be skipped is remembered for the notes.
    fn needs_edit(&mut self, workspace: &Workspace, file: &ResolvedPath) -> Result<bool> {
        let skipped = match workspace.load(file) {
            Err(error) if error.code() == ErrorCode::TooLarge => &mut self.skipped.too_large,
            Err(error) if error.code() == ErrorCode::Denied => &mut self.skipped.unreadable,
            Err(error) => return Err(error),
            Ok(loaded) if loaded.bytes.starts_with(PDF_SIGNATURE) => &mut self.skipped.binary,
            Ok(loaded) => match Document::open(&loaded.bytes) {
                Err(_) => &mut self.skipped.binary,
                Ok(document) if !self.may_match(file, &document) => return Ok(false),
                Ok(_) if workspace.rules.refusal(&file.path, false, Access::Write).is_none() => return Ok(true),
                Ok(_) => &mut self.skipped.protected,
            },
        };
        skipped.add(file.path.clone());
        Ok(false)
    }

    fn may_match(&self, file: &ResolvedPath, document: &Document<'_>) -> bool {
        // JSON's escapes can hide a match in a notebook's cell.
        Notebook::has_extension(&file.path)
            || self.edits.iter().any(|edit| occurs(&document.text, document.format, &edit.old_string))
    }

    /// Returns the new text, and the number of replacements in it.
    fn apply_edits(
        &mut self,
        change: &Change<'_>,
        file: &ResolvedPath,
        document: &Document<'_>,
    ) -> Result<(String, usize)> {
        let max_bytes = change.workspace.limits.file_bytes;
        let mut text = Cow::from(&*document.text);
        let mut total = 0;
        let mut has_leftovers = false;
        for (edit, count) in self.edits.iter().zip(&mut self.counts) {
            change.context.check()?;
            let is_in_text = |text: &str| occurs(text, document.format, &edit.old_string);
            // In a notebook only the sources change, since a short name also turns up in the base64 of a picture.
            let replaced = if Notebook::has_extension(&file.path)
                && let Ok(notebook) = Notebook::parse(&text)
            {
                let replaced = notebook.replace_in_sources(edit.strings(), true, max_bytes)?;
                has_leftovers |= match &replaced {
                    Some(replaced) => !edit.new_string.contains(&edit.old_string) && is_in_text(&replaced.text),
                    None => is_in_text(&text),
                };
                replaced
            } else if is_in_text(&text) {
                Some(edit.apply(&text, document.format, max_bytes)?)
            } else {
                None
            };
            if let Some(replaced) = replaced {
                *count += replaced.count;
                total += replaced.count;
                text = replaced.text.into();
            }
        }
        if has_leftovers {
            self.skipped.notebook_outputs.add(file.path.clone());
        }
        Ok((text.into_owned(), total))
    }

    /// Lists the files in at most half of the `budget`, and shows the diff in what they and the notes leave.
    fn report(self, folder: &ResolvedPath, verb: &str, budget: usize, mut notes: Vec<String>) -> Output {
        let mut page = ResultPage::new(usize::MAX, budget / 2);
        for (path, replacements) in &self.files {
            let entry = json!({"path": path, "replacements": replacements});
            if !page.push(entry, &format!("  {path}: {replacements}"), ENTRY_OVERHEAD) {
                notes.insert(0, format!("{} more are not listed.", self.files.len() - page.items.len()));
                break;
            }
        }
        let total: usize = self.counts.iter().sum();
        let (files, replacements) = (count(self.files.len(), "file"), count(total, "replacement"));
        let heading = format!("{verb} {files}: {replacements}.\n{}", page.text.trim_end());
        let used = ENTRY_OVERHEAD * page.items.len() + notes.iter().map(String::len).sum::<usize>();
        let value =
            json!({"path": folder.shown, "files": page.items, "file_count": self.files.len(), "replacements": total});
        diff_output(value, &heading, &self.diff, budget.saturating_sub(used), notes)
    }
}

impl SkippedFiles {
    /// Says everything that was left out, since a rename that misses a file is half done.
    fn notes(&self, workspace: &Workspace, walk: &Walk<'_>) -> Vec<String> {
        let reasons = [
            (&self.binary, "binary"),
            (&self.too_large, "too large (limits.file_bytes)"),
            (&self.unreadable, "unreadable"),
            (&self.protected, "denied for writing"),
            (&self.links, "symlinks"),
            (&self.hard_links, "hard links, which change with their other name"),
            (&self.notebook_outputs, "outside the cells' sources"),
        ];
        let mut notes = Vec::new();
        for (skipped, reason) in reasons {
            notes.extend(skipped.names(workspace).map(|names| format!("Skipped as {reason}: {names}.")));
        }
        if walk.ignored > 0 {
            notes.push(format!("Skipped as ignored: {}. Give one as `path` to edit it.", count(walk.ignored, "path")));
        }
        if walk.denied > 0 {
            notes.push(format!("Skipped as denied: {}.", count(walk.denied, "path")));
        }
        if walk.unreadable > 0 {
            notes.push(format!("{} could not be listed.", count(walk.unreadable, "folder")));
        }
        notes
    }
}

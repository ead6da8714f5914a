//! Describes a planned change to an approver, and identifies it so that no other change can use the approval.

use std::path::PathBuf;

use super::change::{Change, Operation};
use super::{LoadedFile, hash};
use crate::os::fs::Metadata;
use crate::text::{Document, count, cut_middle, unified_diff};
use crate::tool::Preview;

const MAX_DIFF_BYTES: usize = 1024 * 1024;
const MAX_MESSAGE_BYTES: usize = 16 * 1024;

impl Change<'_> {
    /// Returns a question for each operation, and the diff of them all.
    pub(crate) fn preview(&self) -> Preview {
        let mut questions = Vec::new();
        let mut diff = String::new();
        for operation in &self.operations {
            let shown = self.workspace.show(operation.path());
            let name = shown.escape_debug();
            let question = match operation {
                Operation::MakeDir { implied: true, .. } => continue,
                Operation::MakeDir { .. } => format!("Create the folder {name}?"),
                Operation::Create { new, .. } => {
                    diff += &file_diff(&shown, None, Some(new));
                    format!("Create {name}{}?", executable_clause(new.executable))
                }
                Operation::Replace { old, new, .. } => {
                    diff += &file_diff(&shown, Some(old), Some(new));
                    format!("Change {name}{}?", executable_clause(new.executable && !old.executable))
                }
                Operation::Move { to, .. } => format!("Move {name} to {}?", self.workspace.show(to).escape_debug()),
                Operation::RemovePlanned { old, .. } => {
                    diff += &file_diff(&shown, Some(old), None);
                    format!("Delete {name}?")
                }
                Operation::Remove { entries, .. } if entries.len() > 1 => {
                    format!("Delete {name} and {} in it?", count(entries.len() - 1, "path"))
                }
                Operation::Remove { .. } => format!("Delete {name}?"),
            };
            questions.push(question);
        }
        Preview {
            message: shorten(&questions.join("\n"), MAX_MESSAGE_BYTES),
            diff: shorten(&diff, MAX_DIFF_BYTES),
            fingerprint: Some(self.fingerprint()),
            asks_later: false,
        }
    }

    /// Returns a hash of what each operation starts from and of what it makes.
    pub(crate) fn fingerprint(&self) -> String {
        let text: String = self.operations.iter().map(operation_fingerprint).collect();
        hash(text.as_bytes())
    }
}

/// Spells out an operation's part of a fingerprint. Approvals in the store depend on this text, so it must not change.
fn operation_fingerprint(operation: &Operation) -> String {
    let content = |file: &LoadedFile| (hash(&file.bytes), file.executable);
    match operation {
        // Another call may make a parent folder first, and the approval still holds then.
        Operation::MakeDir { implied: true, .. } => String::new(),
        Operation::MakeDir { path, .. } => format!("mkdir {path:?}"),
        Operation::Create { path, new } => format!("create {:?}", (path, content(new))),
        Operation::Replace { path, old, new } => format!("replace {:?}", (path, content(old), content(new))),
        Operation::Move { from, to, hash } => format!("move {:?}", (from, to, hash)),
        Operation::Remove { entries, .. } => {
            let entries: Vec<_> = entries.iter().map(entry_fingerprint).collect();
            format!("remove [{}]", entries.join(", "))
        }
        Operation::RemovePlanned { path, old } => format!("remove {:?}", (path, content(old))),
    }
}

/// Spells out an entry's part of a fingerprint. The derived `Debug` form would change with the names in [`Metadata`].
fn entry_fingerprint((path, metadata): &(PathBuf, Metadata)) -> String {
    let Metadata { kind, size, links, mode, owner, inode, modified: (seconds, nanoseconds), .. } = metadata;
    format!(
        "({path:?}, Facts {{ kind: {kind:?}, size: {size}, links: {links}, mode: {mode}, owner: {owner:?}, \
         version: ({inode}, {seconds}, {nanoseconds}) }})"
    )
}

/// Returns the diff of one file. `old` is `None` if the file is created, and `new` is `None` if it is deleted.
fn file_diff(shown: &str, old: Option<&LoadedFile>, new: Option<&LoadedFile>) -> String {
    let (Some(old_text), Some(new_text)) = (text_of(old), text_of(new)) else {
        return format!("Binary file {} differs\n", shown.escape_debug());
    };
    unified_diff(old.and(Some(shown)), new.and(Some(shown)), &old_text, &new_text)
}

/// Returns a file's text, which is empty if there is no file, or `None` if the file is binary.
fn text_of(file: Option<&LoadedFile>) -> Option<String> {
    let Some(file) = file else { return Some(String::new()) };
    Some(Document::open(&file.bytes).ok()?.text.into_owned())
}

fn executable_clause(becomes_executable: bool) -> &'static str {
    if becomes_executable { ", and make it executable" } else { "" }
}

/// Cuts the middle out of a long text. Returns `None` for an empty one.
fn shorten(text: &str, max_bytes: usize) -> Option<String> {
    if text.is_empty() {
        return None;
    }
    Some(cut_middle(text, max_bytes).0.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::fs::Kind;

    #[test]
    fn each_operation_is_spelt_as_stored_approvals_have_it() {
        let path = || PathBuf::from("/a");
        let file = |executable| LoadedFile { bytes: Vec::new().into(), executable, metadata: None };
        let cases = [
            (Operation::MakeDir { path: path(), implied: true }, ""),
            (Operation::MakeDir { path: path(), implied: false }, r#"mkdir "/a""#),
            (Operation::Create { path: path(), new: file(true) }, r#"create ("/a", ("HASH", true))"#),
            (
                Operation::Replace { path: path(), old: file(false), new: file(true) },
                r#"replace ("/a", ("HASH", false), ("HASH", true))"#,
            ),
            (Operation::Move { from: path(), to: "/b".into(), hash: None }, r#"move ("/a", "/b", None)"#),
            (
                Operation::Move { from: path(), to: "/b".into(), hash: Some("h".into()) },
                r#"move ("/a", "/b", Some("h"))"#,
            ),
            (Operation::RemovePlanned { path: path(), old: file(false) }, r#"remove ("/a", ("HASH", false))"#),
        ];
        for (operation, expected) in cases {
            assert_eq!(operation_fingerprint(&operation), expected.replace("HASH", "af1349b9f5f9a1a6a0404dea36dcc949"));
        }
    }

    #[test]
    fn removed_entries_are_spelt_as_stored_approvals_have_them() {
        for (kind, name) in [(Kind::File, "File"), (Kind::Dir, "Dir"), (Kind::Symlink, "Symlink")] {
            let metadata = Metadata {
                kind,
                is_folder_link: false,
                size: 3,
                links: 1,
                mode: 0o644,
                owner: (4, 5),
                inode: 6,
                modified: (7, 8),
                changed: (9, 10),
            };
            let entries = vec![("/a".into(), metadata), ("/b".into(), metadata)];
            let fields = "size: 3, links: 1, mode: 420, owner: (4, 5), version: (6, 7, 8)";
            let facts = format!("Facts {{ kind: {name}, {fields} }}");
            assert_eq!(
                operation_fingerprint(&Operation::Remove { path: "/a".into(), entries }),
                format!(r#"remove [("/a", {facts}), ("/b", {facts})]"#)
            );
        }
    }
}

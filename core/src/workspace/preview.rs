//! Describes a planned change to an approver.

use std::fmt::Write;

use super::change::{Change, Operation};
use super::{Loaded, hash};
use crate::text::{Document, count, cut_middle, unified_diff};
use crate::tool::Preview;

const MAX_DIFF_BYTES: usize = 1024 * 1024;
const MAX_MESSAGE_BYTES: usize = 16 * 1024;

impl Change<'_> {
    pub(crate) fn preview(&self) -> Preview {
        let (mut message, mut diff) = (Vec::new(), String::new());
        for operation in &self.operations {
            let shown = self.workspace.show(operation.path());
            let name = shown.escape_debug();
            let mut compare = |old: Option<&Loaded>, new: Option<&Loaded>| {
                let text = |file: Option<&Loaded>| {
                    file.map(|file| Document::open(&file.bytes).map(|document| document.text.into_owned())).transpose()
                };
                diff += &match (text(old), text(new)) {
                    (Ok(before), Ok(after)) => unified_diff(
                        old.and(Some(&shown)),
                        new.and(Some(&shown)),
                        &before.unwrap_or_default(),
                        &after.unwrap_or_default(),
                    ),
                    _ => format!("Binary file {name} differs\n"),
                };
                if new.is_some_and(|new| new.executable && !old.is_some_and(|old| old.executable)) {
                    ", and make it executable"
                } else {
                    ""
                }
            };
            message.push(match operation {
                Operation::MakeDir { implied: true, .. } => continue,
                Operation::MakeDir { .. } => format!("Create the folder {name}?"),
                Operation::Create { new, .. } => format!("Create {name}{}?", compare(None, Some(new))),
                Operation::Replace { old, new, .. } => format!("Change {name}{}?", compare(Some(old), Some(new))),
                Operation::Move { to, .. } => format!("Move {name} to {}?", self.workspace.show(to).escape_debug()),
                Operation::RemovePlanned { old, .. } => format!("Delete {name}{}?", compare(Some(old), None)),
                Operation::Remove { entries, .. } if entries.len() > 1 => {
                    format!("Delete {name} and {} in it?", count(entries.len() - 1, "path"))
                }
                Operation::Remove { .. } => format!("Delete {name}?"),
            });
        }
        Preview {
            message: (!message.is_empty()).then(|| cut_middle(&message.join("\n"), MAX_MESSAGE_BYTES).0.into_owned()),
            diff: (!diff.is_empty()).then(|| cut_middle(&diff, MAX_DIFF_BYTES).0.into_owned()),
            fingerprint: Some(self.fingerprint()),
            asks_later: false,
        }
    }

    /// Covers what each operation starts from, as well as what it makes.
    pub(crate) fn fingerprint(&self) -> String {
        let mut metadata = String::new();
        let file = |file: &Loaded| (hash(&file.bytes), file.executable);
        for operation in &self.operations {
            let _ = match operation {
                // Another call may make a parent folder first, and that alters nothing.
                Operation::MakeDir { implied: true, .. } => Ok(()),
                Operation::MakeDir { path, .. } => write!(metadata, "mkdir {path:?}"),
                Operation::Create { path, new } => write!(metadata, "create {:?}", (path, file(new))),
                Operation::Replace { path, old, new } => write!(metadata, "replace {:?}", (path, file(old), file(new))),
                Operation::Move { from, to, hash } => write!(metadata, "move {:?}", (from, to, hash)),
                Operation::Remove { entries, .. } => write!(metadata, "remove {entries:?}"),
                Operation::RemovePlanned { path, old } => write!(metadata, "remove {:?}", (path, file(old))),
            };
        }
        hash(metadata.as_bytes())
    }
}

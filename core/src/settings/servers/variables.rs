//! Fills in the `${...}` of a server's entry, as Claude, Cursor and VS Code spell them.

use std::path::Path;

/// Replaces each `${...}` for whose inside `lookup` gives a value. What is filled in is not searched again.
pub(super) fn substitute<E>(
    text: &str,
    mut lookup: impl FnMut(&str) -> Result<Option<String>, E>,
) -> Result<String, E> {
    let mut parts = text.split("${");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if let Some((inside, rest)) = part.split_once('}')
            && let Some(value) = lookup(inside)?
        {
            filled.extend([&value, rest]);
        } else {
            filled.extend(["${", part]);
        }
    }
    Ok(filled)
}

/// The value of a variable by which editors name the open folder.
pub(super) fn workspace_variable(name: &str, workspace: &Path) -> Option<String> {
    let value = match name {
        "workspaceFolder" | "workspaceRoot" => workspace.as_os_str(),
        "workspaceFolderBasename" => workspace.file_name().unwrap_or_default(),
        _ => return None,
    };
    Some(value.to_string_lossy().into())
}

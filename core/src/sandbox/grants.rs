//! The further folders that a command asks for with `writable`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Sandbox;
use crate::os::lock;
use crate::os::path::RealPath;
use crate::os::sandbox::{Backend, Permission};
use crate::outcome::{Result, error};
use crate::text::clip;
use crate::tool::{Grant, ToolContext};

/// Each folder costs a mount in every sandbox of its caller's.
const MAX_FOLDERS: usize = 64;

impl Sandbox {
    /// Returns the real paths of those folders that the caller's commands cannot write to yet. It fails if there is one
    /// that no approver may grant.
    pub(crate) fn missing_folders(&self, context: &ToolContext, spellings: &[String]) -> Result<Vec<PathBuf>> {
        let mut missing = Vec::new();
        if spellings.is_empty() || self.backend().is_none() {
            return Ok(missing);
        }
        let workspace = self.workspace_of(context.caller());
        let granted = self.find_caller(context.caller()).map(|caller| lock(&caller.granted_folders).clone());
        let granted = granted.unwrap_or_default();
        let policy = self.shell_policy.current(None, &granted);
        for spelling in spellings {
            let shown = clip(spelling, 300);
            let refused = |reason: &str| {
                Err(error!(Denied, "`writable`: {shown} cannot be granted, since {reason}. Write somewhere else."))
            };
            let path = workspace.parse(spelling)?;
            let real = path.real_path().ok().filter(|real| real.is_dir());
            // The answer must not tell what a hidden folder holds.
            let nearest = path.ancestors().find_map(|outer| outer.real_path().ok()).unwrap_or_default();
            if workspace.rules.is_in_scratch(&nearest) {
                continue;
            }
            let permission = policy.permission(&nearest);
            if permission == Permission::Hidden {
                return refused("the sandbox hides it");
            }
            if permission == Permission::Write {
                continue;
            }
            if self.config.read_only || workspace.rules.root_of(&nearest).is_some() {
                return refused("the host has made it read-only");
            }
            let Some(real) = real else {
                return Err(error!(
                    NotFound,
                    "`writable`: {shown} is not a folder. Ask for the one that is to hold it."
                ));
            };
            let is_protected =
                |(path, permission): (&Path, _)| path.starts_with(&real) && permission != Permission::Write;
            let holds_read_only_root = self.shell_policy.read_only_roots.iter().any(|root| root.starts_with(&real));
            if self.backend() == Some(Backend::Landlock)
                && (holds_read_only_root || policy.boundaries().any(is_protected))
            {
                return refused("Landlock could not protect what lies inside it");
            }
            if !missing.contains(&real) {
                missing.push(real);
            }
        }
        if granted.len() + missing.len() > MAX_FOLDERS {
            return Err(error!(TooLarge, "`writable`: a caller may be granted at most {MAX_FOLDERS} folders."));
        }
        Ok(missing)
    }

    /// Asks the approver for the folders that are missing. From a yes on, all the caller's commands may write to them.
    pub(crate) async fn ask_for_folders(
        &self,
        context: &ToolContext,
        spellings: &[String],
        command: &str,
    ) -> Result<()> {
        let folders = self.missing_folders(context, spellings)?;
        if folders.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
        let shown: Vec<_> = names.iter().map(|name| name.escape_debug().to_string()).collect();
        let message = format!("Let this caller's commands write to {}? It is asked for:\n{command}", shown.join(", "));
        let grant = Grant { name: "sandbox:write", arguments: json!({"writable": names}), message };
        context.ask_for(grant).await?;
        lock(&self.caller_state(context.caller()).granted_folders).extend(folders);
        Ok(())
    }
}

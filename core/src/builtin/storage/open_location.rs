//! Finds the folder of a caller's location, and the workspace and shell that are rooted there.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::{Location, Storage};
use crate::builtin::files::Files;
use crate::builtin::shell::Shell;
use crate::builtin::workspaces::{LocationFolders, Rooted};
use crate::os::path::RealPath;
use crate::outcome::{Result, error};
use crate::settings::{Locations, parse};
use crate::tool::{Caller, ToolContext};
use crate::workspace::make_location;

/// The file and shell tools' state for one location.
pub(super) struct OpenLocation {
    /// Its path, which has no symlinks in it.
    pub(super) folder: PathBuf,
    pub(super) files: Arc<Files>,
    pub(super) shell: Arc<Shell>,
}

impl Storage {
    pub(super) async fn open_location(
        self: &Arc<Self>,
        context: &ToolContext,
        location: &Location,
    ) -> Result<Arc<OpenLocation>> {
        let locations = match context.locations().await? {
            Some(answer) => parse_answer(answer)?,
            None if self.workspaces.main.shell.config.locations => {
                return Err(error!(
                    Denied,
                    "the setting `locations` is on, but the host has added no handler for it. Tell the user."
                ));
            }
            None => self.locations.clone(),
        };
        let (storage, folder) = (self.clone(), location.folder(&locations)?.clone());
        let caller = context.caller().clone();
        context.run_blocking(move || storage.open(&caller, &folder, &locations)).await
    }

    fn open(&self, caller: &Caller, folder: &Path, locations: &Locations) -> Result<Arc<OpenLocation>> {
        let all: Vec<_> = locations.all().map(PathBuf::as_path).collect();
        let folder = make_location(folder, &all, true)?;
        let own: Vec<_> = all.iter().filter_map(|other| make_location(other, &all, false).ok()).collect();
        let shared: Vec<_> = self.locations.shared.iter().filter_map(|root| root.real_path().ok()).collect();
        let location = LocationFolders { folder, own, shared };
        let Rooted { files, shell } = self.workspaces.of_location(caller, &location)?;
        Ok(Arc::new(OpenLocation { folder: location.folder, files, shell }))
    }
}

/// Reads the answer of the host's `locations` handler. The settings do not fill in what it leaves out.
fn parse_answer(answer: Value) -> Result<Locations> {
    if matches!(answer, Value::Null | Value::Bool(false)) {
        return Err(error!(Denied, "the host gives this caller no locations. Tell the user."));
    }
    let misshapen =
        |problem: &str| error!(Denied, "the host's `locations` gave an answer that cannot be used: {problem}");
    if !answer.is_object() {
        return Err(misshapen("it must be an object with `storage`, `sandbox` and `external`."));
    }
    let locations: Locations = parse(answer).map_err(|problem| misshapen(&problem))?;
    // A host may well build these from a user's id, which could hold `..`.
    let is_plain =
        |folder: &PathBuf| folder.is_absolute() && folder.components().all(|part| part != Component::ParentDir);
    if !locations.all().all(is_plain) {
        return Err(misshapen("each folder must be an absolute path with no `..` in it."));
    }
    Ok(locations)
}

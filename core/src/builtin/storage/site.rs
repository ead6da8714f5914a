//! Finds the folder of a caller's location, and keeps the engines that are rooted there.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Location, Storage};
use crate::builtin::files::Files;
use crate::builtin::shell::Shell;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::runtime;
use crate::settings::{Locations, parse};
use crate::tool::ToolContext;
use crate::workspace::make_location;

/// Each may hold a temporary folder and a descriptor. The one used longest ago is dropped, and made again if needed.
const MAX_KEPT: usize = 128;

pub(super) struct Site {
    /// Real, like the next two.
    pub(super) folder: PathBuf,
    /// Those of the caller's locations, and of the folders that callers share, that exist.
    own: Vec<PathBuf>,
    shared: Vec<PathBuf>,
    pub(super) files: Arc<Files>,
    pub(super) shell: Arc<Shell>,
}

#[derive(Default)]
pub(super) struct Sites(PerProcess<Mutex<VecDeque<Arc<Site>>>>);

impl Sites {
    pub(super) fn clear(&self) {
        drop(self.0.existing().map(|kept| std::mem::take(&mut *lock(kept))));
    }
}

impl Storage {
    pub(super) async fn site(self: &Arc<Self>, context: &ToolContext, location: &Location) -> Result<Arc<Site>> {
        let locations = match context.locations().await? {
            Some(answer) => answered(answer)?,
            None if self.shell.keys.locations => {
                return Err(error!(Denied, "the setting `locations` is on, but the host has added no handler for it."));
            }
            None => self.locations.clone(),
        };
        let (storage, folder) = (self.clone(), location.folder(&locations)?.clone());
        runtime::blocking(context.with_environment(move || storage.open(&folder, &locations))).await
    }

    fn open(&self, folder: &Path, locations: &Locations) -> Result<Arc<Site>> {
        let all: Vec<_> = locations.all().map(PathBuf::as_path).collect();
        let folder = make_location(folder, &all, true)?;
        let own: Vec<_> = all.iter().filter_map(|other| make_location(other, &all, false).ok()).collect();
        let shared: Vec<_> = self.locations.shared.iter().filter_map(|root| root.canonicalize().ok()).collect();

        let mut kept = lock(self.sites.0.get());
        let known = kept.iter().rposition(|site| (&site.folder, &site.own, &site.shared) == (&folder, &own, &shared));
        let site = known.and_then(|at| kept.remove(at)).unwrap_or_else(|| {
            let workspace = Arc::new(self.workspace.within(&folder, !self.shell.keys.read_only));
            let shell = self.shell.within(workspace.clone(), &own, &shared);
            Arc::new(Site { folder, own, shared, files: Files::new(workspace), shell })
        });
        kept.push_back(site.clone());
        // Dropping a site deletes its temporary folder, which others need not wait for.
        let oldest = (kept.len() > MAX_KEPT).then(|| kept.pop_front());
        drop(kept);
        drop(oldest);
        Ok(site)
    }
}

/// What the host's handler said. It is the whole truth: the settings do not fill in what it leaves out.
fn answered(answer: Value) -> Result<Locations> {
    if matches!(answer, Value::Null | Value::Bool(false)) {
        return Err(error!(Denied, "the host gives this caller no locations."));
    }
    let misshapen =
        |problem: &str| error!(Denied, "the host's `locations` gave an answer that cannot be used: {problem}");
    if !answer.is_object() {
        return Err(misshapen("it must be an object with `storage`, `sandbox` and `external`."));
    }
    let locations: Locations = parse(answer).map_err(|problem| misshapen(&problem))?;
    // A host may well build these from a user's id.
    if locations
        .all()
        .any(|folder| !folder.is_absolute() || folder.components().any(|part| part == Component::ParentDir))
    {
        return Err(misshapen("each folder must be an absolute path with no `..` in it."));
    }
    Ok(locations)
}

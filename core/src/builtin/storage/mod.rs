//! The toolset `storage`: the file and command tools of galet-tools, on the engines of `files` and `shell`.
//!
//! Each call names a location. [`Storage::open_location`] turns that into an [`OpenLocation`]: a workspace and a
//! shell whose only root is that folder. The tools here only translate arguments and results.

mod command;
mod execute_command;
mod execute_command2;
mod file_load;
mod file_save;
mod location;
mod open_location;
mod patch_apply;

use std::sync::Arc;

use serde_json::{Value, json};

use super::files::{PlannedOutput, WRITE};
use super::{Workspaces, merged, object, with_ok};
use crate::outcome::{Output, Result};
use crate::settings::Locations;
use crate::tool::{STORAGE_PATH_ALIASES, Tool, ToolContext, ToolSpec};
use crate::workspace::{Change, Workspace};
use location::{Location, relative};
use open_location::OpenLocation;

pub(crate) const NAMES: [&str; 5] = ["file_load", "file_save", "patch_apply", "execute_command", "execute_command2"];

/// Builds every tool, each with whether the settings offer it.
pub(crate) fn tools(storage: &Arc<Storage>, read_only: bool) -> impl Iterator<Item = (bool, Tool)> {
    let builders = [file_load::tool, file_save::tool, patch_apply::tool, execute_command::tool, execute_command2::tool];
    let tools = builders.map(|build| build(storage));
    tools.into_iter().map(move |tool| {
        let writes = tool.spec.permission.as_deref() == Some(WRITE);
        (!(read_only && writes), tool)
    })
}

pub(crate) struct Storage {
    /// The locations in the settings. A host's handler replaces all of them but `shared`.
    locations: Locations,
    workspaces: Arc<Workspaces>,
}

/// The file that a call is about.
struct Target {
    location: Arc<OpenLocation>,
    path: String,
    /// The result's fields that name its location.
    fields: Value,
}

impl Storage {
    pub(crate) fn new(locations: Locations, workspaces: Arc<Workspaces>) -> Arc<Self> {
        Arc::new(Self { locations, workspaces })
    }

    /// Builds a tool's schema from its own `properties`, and those that choose a location.
    fn schema(&self, required: &[&str], properties: Value, default: &Location) -> Value {
        let names: Vec<_> = self.locations.external.keys().map(String::as_str).collect();
        // Where the host chooses each caller's locations, the names in the settings would mislead.
        let is_known = !names.is_empty() && !self.workspaces.main.shell.config.locations;
        let known = if is_known { format!(": {}", names.join(", ")) } else { String::new() };
        let choice = json!({
            "location": {"type": "string", "description": format!("storage, sandbox or external. Default {}.", default.name())},
            "external_root": {"type": "string", "description": format!("For location external, the folder's name{known}.")},
        });
        object(required, merged(properties, choice))
    }

    async fn target(self: &Arc<Self>, context: &ToolContext, arguments: &Value) -> Result<Target> {
        let location = Location::chosen(arguments, Location::Storage)?;
        let path = relative("path", arguments["path"].as_str().unwrap_or_default())?.to_owned();
        let opened = self.open_location(context, &location).await?;
        Ok(Target { location: opened, path, fields: location.fields() })
    }

    /// Makes a tool that changes one file. `report` rewords the file tools' result, given the call's arguments.
    fn changing(
        self: &Arc<Self>,
        spec: ToolSpec,
        plan: fn(&mut Change<'_>, &str, &Value) -> Result<PlannedOutput>,
        report: fn(&Target, &Value, Output) -> Output,
    ) -> Tool {
        let previewed = self.clone();
        let spec = spec.read_only(false).destructive(true).permission(WRITE);
        let tool = self.tool(spec, move |storage, context, arguments| async move {
            let target = storage.target(&context, &arguments).await?;
            let arguments = Arc::new(arguments);
            let (path, given) = (target.path.clone(), arguments.clone());
            let output =
                target.location.files.clone().change(context, move |change| plan(change, &path, &given)).await?;
            Ok(report(&target, &arguments, output))
        });
        Tool { aliases: STORAGE_PATH_ALIASES, uses_storage_location: true, ..tool }.with_preview(
            move |context, arguments| {
                let storage = previewed.clone();
                async move {
                    let Target { location: opened, path, .. } = storage.target(&context, &arguments).await?;
                    let location = Location::chosen(&arguments, Location::Storage)?;
                    let mut preview =
                        opened.files.clone().preview(context, move |change| plan(change, &path, &arguments)).await?;
                    preview.message = preview.message.map(|message| format!("In {location}: {message}"));
                    Ok(preview)
                }
            },
        )
    }

    fn tool<F: Future<Output = Result<Output>> + Send + 'static>(
        self: &Arc<Self>,
        spec: ToolSpec,
        run: impl Fn(Arc<Self>, ToolContext, Value) -> F + Send + Sync + 'static,
    ) -> Tool {
        let (storage, name) = (self.clone(), Arc::<str>::from(spec.name()));
        Tool::built_in(spec, move |context, arguments| {
            let name = name.clone();
            let work = run(storage.clone(), context, arguments);
            async move { with_ok(&name, work.await) }
        })
    }
}

impl Target {
    /// Returns the result's fields that name the file. `shown` is its path inside the location.
    fn describe(&self, shown: &str) -> Value {
        let file = self.location.folder.join(shown);
        let paths = json!({
            "path": self.path, "normalized_path": shown, "resolved_path": file.to_string_lossy(),
            "file_name": file.file_name().unwrap_or_default().to_string_lossy(),
        });
        merged(self.fields.clone(), paths)
    }
}

fn path_schema() -> Value {
    json!({"type": "string", "description": "Relative to the location."})
}

/// Returns how many bytes are left for content once a result has its other `fields`.
fn budget(workspace: &Workspace, fields: &Value) -> usize {
    let budget = workspace.limits.content_bytes();
    budget.saturating_sub(fields.to_string().len()).max(budget / 4)
}

//! What a model sees of the registry: the vendors' own tools in place of ours, and without the deferred ones.

use std::sync::Arc;

use serde_json::Value;

use super::Toolkit;
use crate::outcome::{Result, SetupError, error};
use crate::pipeline::{Entry, Route};
use crate::policy::Access;
use crate::provider::{Format, NativeTool, Paths, RequestedCall, alias, restore_fields, search_definition};
use crate::settings::Toolset;
use crate::tool::{Caller, ToolContext};
use crate::workspace::{Follow, Kind, Workspace};

/// A call that a model has asked for, as the gate is to see it.
pub(super) struct GateCall {
    pub(super) tool: String,
    pub(super) arguments: Result<Value>,
    /// Whether the model called one of its vendor's own tools.
    pub(super) is_native: bool,
}

impl Toolkit {
    pub(super) fn definitions_for(&self, caller: &Caller, format: Format) -> Result<Vec<Value>, SetupError> {
        let registry = &self.0.pipeline.registry;
        let Some(search) = search_definition(format).filter(|_| self.0.pipeline.config.native_tools) else {
            return define(format, &registry.list_for_model(caller)?);
        };

        let (deferred, mut listed): (Vec<_>, Vec<_>) =
            registry.list(caller)?.into_iter().partition(|entry| entry.is_deferred);
        let native = self.put_native_in_place(format, &mut listed);
        for entry in listed.iter().chain(&deferred).filter(|entry| !entry.is_own_built_in()) {
            let name = entry.name();
            if format == Format::Anthropic && native.iter().any(|tool| tool.name() == name) {
                return Err(SetupError(format!("tool `{name}` has the name of one of Anthropic's own. Rename it.")));
            }
        }

        let mut definitions: Vec<_> = native.iter().map(|tool| tool.definition()).collect();
        definitions.extend(define(format, &listed)?);
        // The provider leaves these out of the prompt, and finds them itself. It refuses a search with none to find.
        let deferred: Vec<_> = deferred.into_iter().filter(|entry| !is_replaced(entry, &native)).collect();
        if !deferred.is_empty() {
            definitions.push(search);
        }
        for mut definition in define(format, &deferred)? {
            definition["defer_loading"] = true.into();
            definitions.push(definition);
        }
        Ok(definitions)
    }

    /// Gives the vendor's tools that the `listed` ones can serve, and takes out those that they replace.
    pub(super) fn put_native_in_place(&self, format: Format, listed: &mut Vec<Arc<Entry>>) -> Vec<NativeTool> {
        let is_listed = |name: &&str| listed.iter().any(|entry| entry.name() == *name && entry.is_own_built_in());
        let mut native = self.native_tools(format);
        native.retain(|tool| tool.needs().iter().all(is_listed) && !self.is_denied(*tool));
        listed.retain(|entry| !is_replaced(entry, &native));
        native
    }

    /// The tools of the vendor of `format` that this kit answers.
    pub(super) fn native_tools(&self, format: Format) -> Vec<NativeTool> {
        let config = &self.0.pipeline.config;
        let is_on = |tool: &NativeTool| match tool {
            NativeTool::TextEditor | NativeTool::ApplyPatch => config.has(Toolset::Files),
            NativeTool::Bash | NativeTool::Shell => config.has(Toolset::Shell),
            NativeTool::Memory => config.memory_root.is_some(),
        };
        NativeTool::of(format).iter().copied().filter(|tool| config.native_tools && is_on(tool)).collect()
    }

    /// Whether `denylist` names OpenAI's `shell`, which has the name of one built-in tool and runs as another.
    fn is_denied(&self, tool: NativeTool) -> bool {
        tool == NativeTool::Shell && self.0.pipeline.registry.rules.denylist.matches(tool.name())
    }

    /// Translates a call from the view that the model has into one to a tool of the registry.
    pub(super) fn translate(
        &self,
        route: &Route,
        context: &ToolContext,
        format: Format,
        call: &RequestedCall,
        mut arguments: Result<Value>,
    ) -> GateCall {
        let (registry, caller) = (&route.pipeline.registry, context.caller());
        let is_hosts_own = || registry.get(&call.tool, caller).is_ok_and(|entry| !entry.is_own_built_in());
        let native = match format {
            Format::Anthropic => {
                self.native_tools(format).into_iter().find(|tool| tool.name() == call.tool && !is_hosts_own())
            }
            _ => call.native,
        };
        if let Some(native) = native {
            if self.is_denied(native) {
                arguments = Err(error!(Denied, "the host has denied `{}`. Use another tool.", native.name()));
            }
            let (tool, arguments) = native.translate(arguments, &CallerPaths { kit: self, context });
            return GateCall { tool: tool.into(), arguments, is_native: true };
        }

        let mut tool = registered_name(route, caller, &call.tool);
        if let Ok(arguments) = &mut arguments {
            // The gate would unwrap it too, but only the real tool says whether the call may overlap with others.
            route.unwrap_call(caller, &mut tool, arguments);
            if format == Format::Anthropic
                && let Ok(entry) = registry.get(&tool, caller)
            {
                restore_fields(&entry.tool.spec, arguments);
            }
        }
        GateCall { tool, arguments, is_native: false }
    }
}

fn is_replaced(entry: &Entry, native: &[NativeTool]) -> bool {
    entry.is_own_built_in() && native.iter().any(|tool| tool.replaces().contains(&entry.name()))
}

fn define(format: Format, entries: &[Arc<Entry>]) -> Result<Vec<Value>, SetupError> {
    format.definitions(entries.iter().map(|entry| &entry.tool.spec))
}

/// The kit's name for the tool that the model named, which may be a mounted tool's alias.
fn registered_name(route: &Route, caller: &Caller, named: &str) -> String {
    let registry = &route.pipeline.registry;
    if registry.get(named, caller).is_ok() {
        return named.to_owned();
    }
    let listed = registry.list(caller).unwrap_or_default();
    let mut mounted = listed.iter().map(|entry| &entry.tool.spec).filter(|spec| spec.is_mounted);
    mounted.find(|spec| alias(&spec.name) == named).map_or(named, |spec| spec.name()).to_owned()
}

/// The files of the caller of `context`.
struct CallerPaths<'a> {
    kit: &'a Toolkit,
    context: &'a ToolContext,
}

impl CallerPaths<'_> {
    fn workspace(&self) -> Result<Arc<Workspace>> {
        Ok(self.kit.0.workspaces.files(self.context)?.workspace.clone())
    }
}

impl Paths for CallerPaths<'_> {
    fn is_folder(&self, path: &str) -> bool {
        let resolved = self.workspace().and_then(|files| files.resolve(path, Access::Read, Follow::Target));
        resolved.is_ok_and(|resolved| resolved.kind == Some(Kind::Dir))
    }

    fn check_in_memory(&self, path: &str) -> Result<()> {
        self.workspace()?.check_in_memory(path)
    }
}

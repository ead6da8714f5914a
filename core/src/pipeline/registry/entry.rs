//! One tool in a registry, with its compiled schemas and the permissions that it needs.

use std::sync::OnceLock;

use crate::outcome::{Result, error};
use crate::pipeline::mount::Origin;
use crate::schema::{Schema, without_patterns};
use crate::tool::{Body, Caller, Tool};

pub(crate) struct Entry {
    pub(crate) tool: Tool,
    /// The setting `ask` covers the tool.
    pub(in crate::pipeline) is_in_ask: bool,
    /// A hidden tool is neither listed nor called. It only keeps its name taken.
    pub(super) is_hidden: bool,
    /// The setting `defer_tools` leaves it out of the definitions. It can still be called.
    pub(crate) is_deferred: bool,
    /// The server or mount that the tool came from. A group's tools are replaced together.
    pub(super) group: Option<u64>,
    /// The other kit's tool that this one stands for, if it is mounted.
    pub(in crate::pipeline) origin: Option<Origin>,
    /// It is compiled at its first use, so that the built-in tools cost nothing at start-up.
    pub(super) input_schema: OnceLock<Result<Schema, String>>,
    pub(in crate::pipeline) output_schema: Option<Schema>,
}

impl Entry {
    pub(crate) fn name(&self) -> &str {
        self.tool.spec.name()
    }

    pub(in crate::pipeline) fn input_schema(&self) -> Result<&Schema> {
        if let Some(origin) = &self.origin {
            return origin.entry.input_schema();
        }
        let schema = match self.input_schema.get() {
            Some(schema) => schema,
            None => {
                // Compile outside the cell. A child that was forked while another thread filled the cell would wait
                // for that thread for ever.
                let compiled = self.compile_input_schema();
                self.input_schema.get_or_init(|| compiled)
            }
        };
        schema.as_ref().map_err(|problem| error!(Failed, "`input_schema` is not valid JSON Schema: {problem}"))
    }

    fn compile_input_schema(&self) -> Result<Schema, String> {
        let spec = &self.tool.spec;
        // Languages differ on what a regular expression means, so whoever wrote a `pattern` should judge it.
        let compiled = if spec.is_mounted {
            Schema::lenient(&spec.input_schema)
        } else if let Some(unlisted) = self.tool.unlisted_fields.as_object() {
            let mut schema = spec.input_schema.clone();
            for (name, field) in unlisted {
                schema["properties"][name] = field.clone();
            }
            Schema::compile(&schema)
        } else if spec.checks_patterns {
            Schema::compile(&without_patterns(&spec.input_schema))
        } else {
            Schema::compile(&spec.input_schema)
        };
        // A server's schema may refer to documents that we never fetch. The server checks its own arguments.
        if compiled.is_err() && self.is_mounted() {
            return Schema::compile(&serde_json::json!({"type": "object"}));
        }
        compiled
    }

    /// Whether the tool came from a server or another kit.
    pub(crate) fn is_mounted(&self) -> bool {
        self.group.is_some()
    }

    /// Whether it is one of this kit's built-in tools, and not a host's or a mounted one of the same name.
    pub(crate) fn is_own_built_in(&self) -> bool {
        matches!(self.tool.body, Body::BuiltIn(_))
    }

    /// The least of `own` and the output limits of the kits that the tool is mounted from.
    pub(in crate::pipeline) fn output_limit(&self, own: usize) -> usize {
        self.through_mounts().filter_map(|entry| Some(entry.origin.as_ref()?.output_limit())).fold(own, usize::min)
    }

    /// This entry, and then the one that it stands for in each mounted kit on the way to the real tool.
    pub(in crate::pipeline) fn through_mounts(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |entry| entry.origin.as_ref().map(|origin| &*origin.entry))
    }

    /// The tool that really runs: this one, or the one that it stands for in the innermost kit.
    pub(crate) fn innermost(&self) -> &Tool {
        &self.through_mounts().last().unwrap_or(self).tool
    }

    /// The built-in tool that this is or stands for.
    pub(in crate::pipeline) fn built_in(&self) -> Option<&Tool> {
        Some(self.innermost()).filter(|tool| matches!(tool.body, Body::BuiltIn(_)))
    }

    /// Whether this is, or stands for, a built-in tool that changes files.
    pub(in crate::pipeline) fn writes_files(&self) -> bool {
        self.built_in().is_some_and(|tool| tool.spec.permission.as_deref() == Some("files.write"))
    }

    pub(in crate::pipeline) fn runs_commands(&self) -> bool {
        self.built_in().is_some_and(|tool| tool.runs_commands)
    }

    /// Whether a read-only kit would hide the tool. The sandbox stops the built-in ones that run commands from writing.
    fn may_write(&self) -> bool {
        match self.built_in() {
            Some(_) => self.writes_files(),
            None if self.is_mounted() => self.tool.spec.read_only != Some(true),
            None => self.tool.spec.says_it_writes(),
        }
    }

    /// What a caller with a principal must hold: the permission of each mount on the way to the tool, and the tool's.
    pub(crate) fn permissions(&self) -> impl Iterator<Item = &str> {
        self.through_mounts().filter_map(|entry| entry.tool.spec.permission.as_deref())
    }

    /// Fails if `caller` may not use the tool. One that names no permission is closed to every caller with a
    /// principal, unless `is_permitted` says that another permission, such as a mount's, has already been checked.
    pub(super) fn check_caller(&self, caller: &Caller, is_permitted: bool) -> Result<()> {
        if self.tool.serves_deferred {
            return Ok(());
        }
        let name = self.name();
        if let Some(permission) = self.permissions().find(|permission| !caller.may(Some(permission))) {
            return Err(error!(
                Denied,
                "`{name}` needs the permission `{permission}`, which this caller lacks. Do without it, or ask the user."
            ));
        }
        if caller.principal.is_some() && !is_permitted && self.permissions().next().is_none() {
            return Err(error!(
                Denied,
                "`{name}` names no permission, so no caller with a principal may use it. Do without it, or ask the user."
            ));
        }
        if caller.read_only && self.may_write() {
            return Err(error!(
                Denied,
                "`{name}` may change something, and this caller is read-only. Do without it, or ask the user."
            ));
        }
        Ok(())
    }
}

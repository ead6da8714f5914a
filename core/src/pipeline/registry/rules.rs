//! Checks a tool's definition, and applies the settings that name tools to it.

use std::sync::OnceLock;

use super::{Entry, MAX_NAME, invalid_tool, is_name_part};
use crate::outcome::SetupError;
use crate::pipeline::deferred::{TOOL_CALL, TOOL_SEARCH};
use crate::pipeline::mount::Origin;
use crate::policy::{ToolNames, ToolPattern};
use crate::schema::Schema;
use crate::settings::{Config, Toolset};
use crate::tool::{Body, Tool};

/// In the setting `ask`, it stands for every tool that is not read-only.
const CHANGES: &str = "changes";

pub(crate) struct Rules {
    allowlist: Option<ToolNames>,
    pub(crate) denylist: ToolNames,
    pub(crate) ask: ToolNames,
    deferred: ToolNames,
    is_read_only: bool,
    has_native_tools: bool,
}

impl Rules {
    pub(super) fn new(config: &Config) -> Result<Self, SetupError> {
        if config.allowlist.as_ref().is_some_and(Vec::is_empty) {
            return Err(SetupError(
                "settings: `allowlist` is empty, which would hide every tool. Name some, or leave it out.".into(),
            ));
        }
        for (key, names) in [("ask", config.ask.as_deref().unwrap_or_default()), ("denylist", &config.denylist)] {
            let is_meta_tool = |name: &&String| *name == TOOL_CALL || (key == "denylist" && *name == TOOL_SEARCH);
            if let Some(name) = names.iter().find(is_meta_tool).filter(|_| !config.defer_tools.is_empty()) {
                return Err(SetupError(format!(
                    "settings: `{key}` cannot bind `{name}`, which only stands for the deferred tools. Name those instead."
                )));
            }
        }
        let ask = match &config.ask {
            Some(ask) => ask.clone(),
            // The default is about the built-in `open`, and not about a host's tool of that name.
            None if config.has(Toolset::Shell) => vec!["open".into()],
            None => Vec::new(),
        };
        Ok(Self {
            allowlist: config.allowlist.as_ref().map(|names| ToolNames::new("allowlist", names)).transpose()?,
            denylist: ToolNames::new("denylist", &config.denylist)?,
            ask: ToolNames::new("ask", &ask)?,
            deferred: ToolNames::new("defer_tools", &config.defer_tools)?,
            is_read_only: config.read_only,
            has_native_tools: config.native_tools,
        })
    }

    /// The entries that some tool must match, since one that is misspelt would otherwise be a rule that does nothing.
    ///
    /// `ask` and `denylist` may name a tool in `built_in` even if its toolset is off. A glob in `defer_tools` guards
    /// nothing, so it may wait for a server that is mounted later.
    pub(super) fn patterns_to_match(&self, built_in: &[&str]) -> Vec<ToolPattern> {
        let allowed = self.allowlist.iter().flat_map(|names| &names.0);
        let restricted = self.ask.0.iter().filter(|pattern| pattern.text != CHANGES).chain(&self.denylist.0);
        let restricted = restricted.filter(|pattern| !built_in.iter().any(|name| pattern.matches(name)));
        let deferred = self.deferred.0.iter().filter(|pattern| !pattern.is_glob());
        allowed.chain(restricted).chain(deferred).cloned().collect()
    }

    /// Whether a tool called `name` would be in the kit's definitions.
    pub(crate) fn lists(&self, name: &str) -> bool {
        self.allows(name) && !self.deferred.matches(name)
    }

    fn allows(&self, name: &str) -> bool {
        self.allowlist.as_ref().is_none_or(|allowed| allowed.matches(name)) && !self.denylist.matches(name)
    }

    fn asks_for(&self, tool: &Tool) -> bool {
        let name = tool.spec.name();
        // OpenAI's own tool `shell` runs as `bash`, and a host that names it expects to be asked.
        let is_native_shell = self.has_native_tools && tool.runs_commands && name == "bash";
        // A tool that says nothing may change anything. `tool_call` only passes a call on, and a task is no tool.
        let may_change = tool.spec.read_only != Some(true) && !tool.serves_deferred && tool.spec.task.is_none();
        self.ask.matches(name)
            || (may_change && self.ask.spells_out(CHANGES))
            || (tool.runs_commands && self.ask.spells_out("cmd"))
            || (is_native_shell && self.ask.matches("shell"))
    }

    /// Checks a tool's definition, and works out what the settings make of it.
    pub(super) fn entry_for(
        &self,
        mut tool: Tool,
        group: Option<u64>,
        origin: Option<Origin>,
    ) -> Result<Entry, SetupError> {
        tool.spec.is_mounted |= group.is_some();
        let spec = &tool.spec;
        let name = &spec.name;
        if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_name_part) {
            return Err(invalid_tool(name, &format!("a name must be 1 to {MAX_NAME} letters, digits, _, - or dots.")));
        }
        if spec.input_schema["type"] != "object" {
            return Err(invalid_tool(name, r#"`input_schema` must describe an object, with "type": "object"."#));
        }

        // A mounted kit checks its own tools' results, and a server's tool is not refused for a bad output schema.
        let mut output_schema = None;
        if let Some(schema) = &spec.output_schema
            && origin.is_none()
        {
            let compiled = if spec.is_mounted { Schema::lenient(schema) } else { Schema::compile(schema) };
            match compiled {
                Ok(compiled) => output_schema = Some(compiled),
                Err(problem) if group.is_none() => {
                    return Err(invalid_tool(name, &format!("`output_schema` is not valid JSON Schema: {problem}")));
                }
                Err(_) => {}
            }
        }

        // A read-only kit keeps the built-in tools that run commands, because the sandbox stops those from writing.
        let is_built_in = matches!(tool.body, Body::BuiltIn(_));
        let is_hidden = spec.task.is_some()
            || (self.is_read_only && !is_built_in && spec.says_it_writes())
            || (!tool.serves_deferred && !self.allows(name))
            || origin.as_ref().is_some_and(|origin| origin.is_hidden);
        let entry = Entry {
            is_in_ask: self.asks_for(&tool),
            is_deferred: !tool.serves_deferred && self.deferred.matches(name),
            is_hidden,
            tool,
            group,
            origin,
            input_schema: OnceLock::new(),
            output_schema,
        };
        if group.is_none() && !is_built_in {
            entry.input_schema().map_err(|error| invalid_tool(entry.name(), error.message()))?;
        }
        Ok(entry)
    }
}

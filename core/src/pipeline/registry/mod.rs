//! The tools that a kit holds, and which of them the settings let a caller see.

mod entry;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, Weak};

pub(crate) use entry::Entry;

use super::mount::Origin;
use crate::os::lock;
use crate::outcome::{Result, SetupError, ToolError, error};
use crate::schema::Schema;
use crate::settings::{Config, Toolset};
use crate::text::{clip, did_you_mean};
use crate::tool::{Body, Caller, Tool, ToolSpec};

/// The longest name for a tool that MCP allows.
pub(super) const MAX_NAME: usize = 128;

/// A function to call after each change to the list of tools. The registry holds it only weakly.
pub(crate) type ToolListListener = dyn Fn() + Send + Sync;

pub(crate) struct Registry {
    rules: Rules,
    tools: RwLock<Tools>,
    listeners: Mutex<Vec<Weak<ToolListListener>>>,
}

/// The settings that apply to each tool as it is added.
struct Rules {
    allowlist: Option<Vec<String>>,
    ask: Vec<String>,
    is_read_only: bool,
}

#[derive(Default)]
struct Tools {
    /// Every entry, hidden ones too, in the order in which they were added.
    in_order: Vec<Arc<Entry>>,
    by_name: HashMap<String, Arc<Entry>>,
    /// The names in the settings that no tool has yet, each after the key that it is under.
    unmatched: Vec<(&'static str, String)>,
}

// Adding and replacing tools.
impl Registry {
    /// The setting `ask` may name a tool in `built_in` even if its toolset is off.
    pub(crate) fn new(config: &Config, built_in: &[&str]) -> Result<Self, SetupError> {
        if config.allowlist.as_ref().is_some_and(Vec::is_empty) {
            return Err(SetupError(
                "settings: `allowlist` is empty, which would hide every tool. Name some, or leave it out.".into(),
            ));
        }
        let ask = match &config.ask {
            Some(ask) => ask.clone(),
            // The default is about the built-in `open`, and not about a host's tool of that name.
            None if config.has(Toolset::Shell) => vec!["open".into()],
            None => Vec::new(),
        };
        let allowed = config.allowlist.iter().flatten().map(|name| ("allowlist", name.clone()));
        let asked = ask.iter().filter(|name| !built_in.contains(&name.as_str())).map(|name| ("ask", name.clone()));
        let tools = Tools { unmatched: allowed.chain(asked).collect(), ..Tools::default() };
        let rules = Rules { allowlist: config.allowlist.clone(), ask, is_read_only: config.read_only };
        Ok(Self { rules, tools: RwLock::new(tools), listeners: Mutex::default() })
    }

    /// Adds one tool. If it is not `offered`, it is hidden and only keeps its name taken.
    pub(crate) fn add(&self, tool: Tool, offered: bool) -> Result<(), SetupError> {
        let mut entry = self.rules.entry_for(tool, None, None)?;
        entry.is_hidden |= !offered;
        self.change(|tools| {
            if tools.by_name.contains_key(entry.name()) {
                return Err(invalid_tool(entry.name(), "the kit already has a tool of that name."));
            }
            tools.insert(entry);
            Ok(())
        })
    }

    /// Gives one of the host's tools a new definition, in its old place.
    pub(crate) fn amend(&self, spec: ToolSpec) -> Result<(), SetupError> {
        let entry = self.rules.entry_for(Tool::hosted(spec), None, None)?;
        self.change(|tools| {
            let old = tools.by_name.get(entry.name());
            if !old.is_some_and(|old| !old.is_mounted() && matches!(old.tool.body, Body::Host)) {
                return Err(invalid_tool(entry.name(), "the host has added no such tool."));
            }
            tools.insert(entry);
            Ok(())
        })
    }

    /// Makes `tools` the whole of a `group`.
    ///
    /// With `all_or_none`, a tool that is invalid or whose name is taken is an error. Without it that one tool is left
    /// out, which suits a later update, since there is then nobody to report the error to.
    pub(super) fn replace_group(
        &self,
        group: u64,
        tools: Vec<(Tool, Option<Origin>)>,
        all_or_none: bool,
    ) -> Result<(), SetupError> {
        let mut entries = Vec::new();
        for (tool, origin) in tools {
            match self.rules.entry_for(tool, Some(group), origin) {
                Ok(entry) => entries.push(entry),
                Err(error) if all_or_none => return Err(error),
                Err(_) => {}
            }
        }
        self.change(|tools| {
            if all_or_none && let Some(taken) = entries.iter().find(|entry| tools.by_name.contains_key(entry.name())) {
                let problem = "the kit already has a tool of that name. Mount with a `prefix`.";
                return Err(invalid_tool(taken.name(), problem));
            }
            tools.in_order.retain(|entry| entry.group != Some(group));
            tools.by_name.retain(|_, entry| entry.group != Some(group));
            for entry in entries {
                if !tools.by_name.contains_key(entry.name()) {
                    tools.insert(entry);
                }
            }
            Ok(())
        })
    }

    /// Makes a change under the lock. If it succeeds, the listeners are told once the lock is free.
    fn change(&self, change: impl FnOnce(&mut Tools) -> Result<(), SetupError>) -> Result<(), SetupError> {
        change(&mut self.tools.write().unwrap_or_else(PoisonError::into_inner))?;
        let listeners: Vec<_> = lock(&self.listeners).iter().filter_map(Weak::upgrade).collect();
        for listener in listeners {
            listener();
        }
        Ok(())
    }

    /// Calls `listener` after each change, for as long as someone else holds it.
    pub(crate) fn subscribe(&self, listener: &Arc<ToolListListener>) {
        let mut listeners = lock(&self.listeners);
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }
}

// Finding tools.
impl Registry {
    fn tools(&self) -> RwLockReadGuard<'_, Tools> {
        self.tools.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if the settings name a tool that the kit lacks. A host adds its tools after the settings are read, so
    /// this can be known only once the kit is used.
    #[cfg(any(feature = "mcp", feature = "cli"))]
    pub(crate) fn verify(&self) -> Result<(), SetupError> {
        self.tools().verify()
    }

    /// The tools that `caller` may use.
    pub(crate) fn list(&self, caller: &Caller) -> Result<Vec<Arc<Entry>>, SetupError> {
        let tools = self.tools();
        tools.verify()?;
        Ok(tools.visible_to(caller))
    }

    /// Every entry. Hidden tools and tasks follow the others, in the order of their names.
    #[cfg(feature = "store")]
    pub(crate) fn all(&self) -> Result<Vec<Arc<Entry>>, SetupError> {
        let tools = self.tools();
        tools.verify()?;
        let (mut hidden, listed): (Vec<_>, Vec<_>) = tools.in_order.iter().cloned().partition(|entry| entry.is_hidden);
        hidden.sort_by(|a, b| a.name().cmp(b.name()));
        Ok([listed, hidden].concat())
    }

    /// Finds a tool that `caller` may use.
    pub(crate) fn get(&self, name: &str, caller: &Caller) -> Result<Arc<Entry>> {
        self.get_through_mount(name, caller, false)
    }

    /// Like [`Self::get`]. A mount's permission, which the caller holds, stands in for one that the tool does not name.
    pub(super) fn get_through_mount(&self, name: &str, caller: &Caller, has_permission: bool) -> Result<Arc<Entry>> {
        let tools = self.tools();
        tools.verify()?;
        let Some(entry) = tools.by_name.get(name).filter(|entry| !entry.is_hidden) else {
            return Err(unknown_tool(name, &tools.visible_to(caller)));
        };
        entry.check_caller(caller, has_permission)?;
        Ok(entry.clone())
    }

    /// Finds a task. Only the host's code can defer one, so it needs no permission unless it names one.
    pub(super) fn task(&self, name: &str, caller: &Caller) -> Result<Arc<Entry>> {
        let tools = self.tools();
        let Some(entry) = tools.by_name.get(name).filter(|entry| entry.tool.spec.task.is_some()) else {
            return Err(error!(UnknownTool, "the kit has no task `{}`.", clip(name, MAX_NAME)));
        };
        entry.check_caller(caller, true)?;
        Ok(entry.clone())
    }

    /// The names of the entries, hidden ones too, whose spec passes `test`.
    pub(super) fn names_where(&self, test: impl Fn(&ToolSpec) -> bool) -> Vec<String> {
        let tools = self.tools();
        tools.in_order.iter().filter(|entry| test(&entry.tool.spec)).map(|entry| entry.name().into()).collect()
    }
}

impl Rules {
    /// Checks a tool's definition, and works out what the settings make of it.
    fn entry_for(&self, mut tool: Tool, group: Option<u64>, origin: Option<Origin>) -> Result<Entry, SetupError> {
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

        let is_in_ask = self.ask.iter().any(|asked| asked == name || (asked == "cmd" && tool.runs_commands));
        // A read-only kit keeps the built-in tools that run commands, because the sandbox stops those from writing.
        let is_built_in = matches!(tool.body, Body::BuiltIn(_));
        let is_hidden = spec.task.is_some()
            || (self.is_read_only && !is_built_in && spec.says_it_writes())
            || self.allowlist.as_ref().is_some_and(|allowed| !allowed.contains(name))
            || origin.as_ref().is_some_and(|origin| origin.is_hidden);

        let entry = Entry { tool, is_in_ask, is_hidden, group, origin, input_schema: OnceLock::new(), output_schema };
        if group.is_none() && !is_built_in {
            entry.input_schema().map_err(|error| invalid_tool(entry.name(), error.message()))?;
        }
        Ok(entry)
    }
}

impl Tools {
    /// Adds an entry at the end, or puts it in the place of the one that has its name.
    fn insert(&mut self, entry: Entry) {
        let entry = Arc::new(entry);
        self.unmatched.retain(|(_, name)| name != entry.name());
        if let Some(old) = self.by_name.insert(entry.name().into(), entry.clone())
            && let Some(slot) = self.in_order.iter_mut().find(|slot| Arc::ptr_eq(slot, &old))
        {
            *slot = entry;
        } else {
            self.in_order.push(entry);
        }
    }

    fn visible_to(&self, caller: &Caller) -> Vec<Arc<Entry>> {
        let is_visible = |entry: &&Arc<Entry>| !entry.is_hidden && entry.check_caller(caller, false).is_ok();
        self.in_order.iter().filter(is_visible).cloned().collect()
    }

    fn verify(&self) -> Result<(), SetupError> {
        let Some((key, name)) = self.unmatched.first() else { return Ok(()) };
        let hint = did_you_mean(name, self.by_name.keys().map(String::as_str));
        Err(SetupError(format!("settings: `{key}` names `{name}`, which is not one of this kit's tools.{hint}")))
    }
}

/// Whether a tool's name may hold this character.
pub(crate) fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

fn invalid_tool(name: &str, problem: &str) -> SetupError {
    SetupError(format!("tool `{}`: {problem}", clip(name, MAX_NAME)))
}

fn unknown_tool(name: &str, visible: &[Arc<Entry>]) -> ToolError {
    let names: Vec<_> = visible.iter().map(|entry| entry.name()).collect();
    let all = if names.is_empty() { "none".into() } else { names.join(", ") };
    let hint = did_you_mean(name, names);
    error!(UnknownTool, "there is no tool `{}`.{hint} Tools: {}.", clip(name, MAX_NAME), clip(&all, 1000))
}

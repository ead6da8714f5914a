//! The tools that a kit holds, and which of them the settings let through.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, Weak};

use super::mount::Origin;
use crate::os::lock;
use crate::outcome::{Result, SetupError, ToolError, error};
use crate::schema::Schema;
use crate::settings::Config;
use crate::text::{clip, did_you_mean};
use crate::tool::{Body, Caller, Tool, ToolSpec};

/// MCP's limit.
pub(super) const MAX_NAME: usize = 128;

/// Called after each change to the list, for as long as someone else holds it.
pub(crate) type Follower = dyn Fn() + Send + Sync;

pub(crate) struct Registry {
    allowlist: Option<Vec<String>>,
    ask: Vec<String>,
    is_read_only: bool,
    tools: RwLock<Tools>,
    followers: Mutex<Vec<Weak<Follower>>>,
}

#[derive(Default)]
struct Tools {
    listed: Vec<Arc<Entry>>,
    by_name: HashMap<String, Arc<Entry>>,
    /// Names in the settings that no tool has yet, each with its key.
    awaited: Vec<(&'static str, String)>,
    has_durable: bool,
}

pub(crate) struct Entry {
    pub(crate) tool: Tool,
    pub(super) is_in_ask: bool,
    /// A hidden tool only takes up its name.
    is_hidden: bool,
    /// The server or mount whose list it is part of, or 0.
    group: u64,
    /// Set if it stands for another kit's tool.
    pub(super) origin: Option<Origin>,
    /// A built-in's is compiled at its first call, which keeps start-up short.
    input: OnceLock<Result<Schema, String>>,
    pub(super) output: Option<Schema>,
}

impl Entry {
    pub(super) fn input(&self) -> Result<&Schema> {
        if let Some(origin) = &self.origin {
            return origin.entry.input();
        }
        let schema = match self.input.get() {
            Some(schema) => schema,
            None => {
                // A child that was forked while another thread filled the cell would wait for that thread for ever.
                let compiled = self.compile_input();
                self.input.get_or_init(|| compiled)
            }
        };
        schema.as_ref().map_err(|problem| error!(Failed, "`input_schema` is not valid JSON Schema: {problem}"))
    }

    fn compile_input(&self) -> Result<Schema, String> {
        match input_schema(&self.tool.spec) {
            // A server's schema may refer to documents that we never fetch. The server checks its own arguments.
            Err(_) if self.group != 0 => Schema::compile(&serde_json::json!({"type": "object"})),
            compiled => compiled,
        }
    }

    #[cfg(feature = "store")]
    pub(crate) fn is_mounted(&self) -> bool {
        self.group != 0
    }

    /// The built-in tool that this is, or that it stands for through mounts.
    pub(super) fn built_in(&self) -> Option<&Tool> {
        match (&self.origin, &self.tool.body) {
            (Some(origin), _) => origin.entry.built_in(),
            (None, Body::BuiltIn(_)) => Some(&self.tool),
            (None, _) => None,
        }
    }

    pub(super) fn writes_files(&self) -> bool {
        self.built_in().is_some_and(|tool| tool.spec.permission.as_deref() == Some("files.write"))
    }

    /// What a caller with a principal must hold: the tool's permission, and that of each mount on the way to it.
    fn permissions(&self) -> impl Iterator<Item = &str> {
        let chain = std::iter::successors(Some(self), |entry| entry.origin.as_ref().map(|origin| &*origin.entry));
        chain.filter_map(|entry| entry.tool.spec.permission.as_deref())
    }

    /// `has_mount_permission` if a mount's permission stands in for one that the tool lacks.
    fn admits(&self, caller: &Caller, has_mount_permission: bool) -> Result<()> {
        let name = self.tool.spec.name();
        if let Some(permission) = self.permissions().find(|permission| !caller.may(Some(permission))) {
            return Err(error!(Denied, "`{name}` needs the permission `{permission}`, which this caller lacks."));
        }
        if !caller.may(None) && !has_mount_permission && self.permissions().next().is_none() {
            return Err(error!(Denied, "`{name}` names no permission, so no caller with a principal may use it."));
        }
        Ok(())
    }
}

impl Registry {
    /// `ask` may name a tool in `built_in` although its toolset is off.
    pub(crate) fn new(keys: &Config, built_in: &[&str]) -> Result<Self, SetupError> {
        if keys.allowlist.as_ref().is_some_and(Vec::is_empty) {
            return Err(SetupError(
                "settings: `allowlist` is empty, which would hide every tool. Name some, or leave it out.".into(),
            ));
        }
        let ask = keys.ask.clone().unwrap_or_else(|| vec!["open".into()]);
        let allowed = keys.allowlist.iter().flatten().map(|name| ("allowlist", name.clone()));
        let asked = ask.iter().filter(|name| !built_in.contains(&name.as_str())).map(|name| ("ask", name.clone()));
        let tools = RwLock::new(Tools { awaited: allowed.chain(asked).collect(), ..Tools::default() });
        // The default is about the built-in `open`, not a host's tool of that name.
        let ask = if keys.ask.is_some() || keys.has(crate::settings::Toolset::Shell) { ask } else { Vec::new() };
        let allowlist = keys.allowlist.clone();
        Ok(Self { allowlist, ask, is_read_only: keys.read_only, tools, followers: Mutex::default() })
    }

    /// An empty registry with the same rules.
    #[cfg(feature = "mcp")]
    pub(crate) fn twin(&self) -> Self {
        Self {
            allowlist: self.allowlist.clone(),
            ask: self.ask.clone(),
            is_read_only: self.is_read_only,
            tools: RwLock::default(),
            followers: Mutex::default(),
        }
    }

    fn tools(&self) -> RwLockReadGuard<'_, Tools> {
        self.tools.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// A tool that is not `offered` only takes up its name.
    pub(crate) fn add(&self, tool: Tool, offered: bool) -> Result<(), SetupError> {
        let mut entry = self.entry(tool, 0, None)?;
        entry.is_hidden |= !offered;
        self.put(None, vec![entry], true)
    }

    /// Gives one of the host's tools a new definition, in its old place.
    pub(crate) fn amend(&self, spec: ToolSpec) -> Result<(), SetupError> {
        let entry = Arc::new(self.entry(Tool::hosted(spec), 0, None)?);
        let (name, mut tools) = (entry.tool.spec.name(), self.tools.write().unwrap_or_else(PoisonError::into_inner));
        let old = tools.by_name.get_mut(name).filter(|old| old.group == 0 && matches!(old.tool.body, Body::Host));
        *old.ok_or_else(|| refuse(name, "the host has added no such tool."))? = entry.clone();
        tools.listed.iter_mut().filter(|old| old.tool.spec.name == name).for_each(|old| *old = entry.clone());
        tools.listed.retain(|listed| !listed.is_hidden);
        drop(tools);
        self.announce();
        Ok(())
    }

    /// Makes `tools` the whole of a `group`. At first it is all or none. Later there is nobody to tell of a
    /// name that is taken, so that one tool is left out.
    pub(crate) fn replace(
        &self,
        group: u64,
        tools: Vec<(Tool, Option<Origin>)>,
        is_first: bool,
    ) -> Result<(), SetupError> {
        let entries = tools.into_iter().map(|(tool, origin)| self.entry(tool, group, origin));
        self.put(Some(group), entries.filter(|entry| is_first || entry.is_ok()).collect::<Result<_, _>>()?, is_first)
    }

    fn entry(&self, mut tool: Tool, group: u64, origin: Option<Origin>) -> Result<Entry, SetupError> {
        tool.spec.is_mounted |= group != 0;
        let name = tool.spec.name.clone();
        if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(is_name_part) {
            return Err(refuse(&name, &format!("a name must be 1 to {MAX_NAME} letters, digits, _, - or dots.")));
        }
        if tool.spec.input_schema.get("type").is_none_or(|kind| kind != "object") {
            return Err(refuse(&name, r#"`input_schema` must describe an object, with "type": "object"."#));
        }
        let compile = if tool.spec.is_mounted { Schema::lenient } else { Schema::compile };
        let output = match tool.spec.output_schema.as_ref().filter(|_| origin.is_none()).map(compile) {
            Some(Err(problem)) if group == 0 => {
                return Err(refuse(&name, &format!("`output_schema` is not valid JSON Schema: {problem}")));
            }
            compiled => compiled.and_then(Result::ok),
        };
        let is_in_ask = self.ask.iter().any(|asked| *asked == name || (asked == "cmd" && tool.runs_commands));
        // A built-in that runs commands stays, because the sandbox keeps them from writing.
        let is_built_in = matches!(tool.body, Body::BuiltIn(_));
        let is_hidden = tool.spec.task.is_some()
            || (self.is_read_only && !is_built_in && tool.spec.says_it_writes())
            || self.allowlist.as_ref().is_some_and(|allowed| !allowed.contains(&name))
            || origin.as_ref().is_some_and(|origin| origin.is_hidden);
        let entry = Entry { tool, is_in_ask, is_hidden, group, origin, input: OnceLock::new(), output };
        if group == 0 && !is_built_in {
            entry.input().map_err(|error| refuse(&name, error.message()))?;
        }
        Ok(entry)
    }

    fn put(&self, replaced: Option<u64>, entries: Vec<Entry>, all_or_none: bool) -> Result<(), SetupError> {
        let mut tools = self.tools.write().unwrap_or_else(PoisonError::into_inner);
        let mut names = entries.iter().map(|entry| entry.tool.spec.name());
        if let Some(taken) = names.find(|name| all_or_none && tools.by_name.contains_key(*name)) {
            let hint = if replaced.is_some() { " Mount with a `prefix`." } else { "" };
            return Err(refuse(taken, &format!("the kit already has a tool of that name.{hint}")));
        }
        if let Some(group) = replaced {
            tools.listed.retain(|entry| entry.group != group);
            tools.by_name.retain(|_, entry| entry.group != group);
        }
        for entry in entries.into_iter().map(Arc::new) {
            let name = entry.tool.spec.name.clone();
            if !tools.by_name.contains_key(&name) {
                tools.awaited.retain(|(_, awaited)| *awaited != name);
                tools.has_durable |= entry.tool.spec.durable;
                tools.listed.extend((!entry.is_hidden).then(|| entry.clone()));
                tools.by_name.insert(name, entry);
            }
        }
        drop(tools);
        self.announce();
        Ok(())
    }

    fn announce(&self) {
        let followers: Vec<_> = lock(&self.followers).iter().filter_map(Weak::upgrade).collect();
        followers.iter().for_each(|follower| follower());
    }

    pub(crate) fn follow(&self, follower: &Arc<Follower>) {
        let mut followers = lock(&self.followers);
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(follower));
    }

    /// Hosts add their tools after the settings, so a name in them is known to be wrong only once the kit is used.
    #[cfg(any(feature = "mcp", feature = "cli"))]
    pub(crate) fn verify(&self) -> Result<(), SetupError> {
        self.tools().verify()
    }

    pub(crate) fn list(&self, caller: &Caller) -> Result<Vec<Arc<Entry>>, SetupError> {
        let tools = self.tools();
        tools.verify().map(|()| tools.open_to(caller))
    }

    /// Hidden tools and tasks too, which follow the others in the order of their names.
    #[cfg(feature = "store")]
    pub(crate) fn all(&self) -> Result<Vec<Arc<Entry>>, SetupError> {
        let tools = self.tools();
        let mut hidden: Vec<_> = tools.by_name.values().filter(|entry| entry.is_hidden).cloned().collect();
        hidden.sort_by(|a, b| a.tool.spec.name.cmp(&b.tool.spec.name));
        tools.verify().map(|()| [tools.listed.clone(), hidden].concat())
    }

    /// Only the host's code can defer one, so it needs no permission unless it names one.
    pub(super) fn task(&self, name: &str, caller: &Caller) -> Result<Arc<Entry>> {
        let entry = self.tools().by_name.get(name).filter(|entry| entry.tool.spec.task.is_some()).cloned();
        let entry = entry.ok_or_else(|| error!(UnknownTool, "the kit has no task `{}`.", clip(name, MAX_NAME)))?;
        entry.admits(caller, true).map(|()| entry)
    }

    #[cfg(feature = "mcp")]
    pub(super) fn has_durable_tool(&self) -> bool {
        self.tools().has_durable
    }

    pub(super) fn task_names(&self) -> Vec<String> {
        self.tools()
            .by_name
            .iter()
            .filter(|(_, entry)| entry.tool.spec.task.is_some())
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(crate) fn get(&self, name: &str, caller: &Caller) -> Result<Arc<Entry>> {
        self.get_vouched(name, caller, false)
    }

    pub(super) fn get_vouched(&self, name: &str, caller: &Caller, has_mount_permission: bool) -> Result<Arc<Entry>> {
        let tools = self.tools();
        tools.verify()?;
        let entry = tools.by_name.get(name).filter(|entry| !entry.is_hidden);
        let entry = entry.ok_or_else(|| unknown(name, &tools.open_to(caller)))?;
        entry.admits(caller, has_mount_permission).map(|()| entry.clone())
    }
}

impl Tools {
    fn open_to(&self, caller: &Caller) -> Vec<Arc<Entry>> {
        self.listed.iter().filter(|entry| entry.admits(caller, false).is_ok()).cloned().collect()
    }

    fn verify(&self) -> Result<(), SetupError> {
        let Some((key, name)) = self.awaited.first() else { return Ok(()) };
        let hint = did_you_mean(name, self.by_name.keys().map(String::as_str));
        Err(SetupError(format!("settings: `{key}` names `{name}`, which is not one of this kit's tools.{hint}")))
    }
}

/// Languages differ on what a regular expression means, so whoever wrote a `pattern` should judge it.
fn input_schema(spec: &ToolSpec) -> Result<Schema, String> {
    let schema = &spec.input_schema;
    if spec.is_mounted {
        Schema::lenient(schema)
    } else if spec.checks_patterns {
        Schema::compile(&crate::schema::without_patterns(schema))
    } else {
        Schema::compile(schema)
    }
}

pub(crate) fn is_name_part(part: char) -> bool {
    part.is_ascii_alphanumeric() || "_-.".contains(part)
}

fn refuse(name: &str, problem: &str) -> SetupError {
    SetupError(format!("tool `{}`: {problem}", clip(name, MAX_NAME)))
}

fn unknown(name: &str, listed: &[Arc<Entry>]) -> ToolError {
    let names: Vec<_> = listed.iter().map(|entry| entry.tool.spec.name()).collect();
    let all = if names.is_empty() { "none".into() } else { names.join(", ") };
    error!(
        UnknownTool,
        "there is no tool `{}`.{} Tools: {}.",
        clip(name, MAX_NAME),
        did_you_mean(name, names),
        clip(&all, 1000)
    )
}

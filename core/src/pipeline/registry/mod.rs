//! The tools that a kit holds, and which of them the settings let a caller see.

mod entry;
mod rules;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};

pub(crate) use entry::Entry;
use once_cell::race::OnceBox;
use rules::Rules;

use super::deferred::TOOL_SEARCH;
use super::mount::Origin;
use crate::os::lock;
use crate::outcome::{Result, SetupError, ToolError, error};
use crate::policy::ToolPattern;
use crate::settings::Config;
use crate::text::{clip, did_you_mean};
use crate::tool::{Body, Caller, Tool, ToolIndex, ToolSpec};

/// The longest name for a tool that MCP allows.
pub(super) const MAX_NAME: usize = 128;

/// A function to call after each change to the list of tools. The registry holds it only weakly.
pub(crate) type ToolListListener = dyn Fn() + Send + Sync;

pub(crate) struct Registry {
    pub(crate) rules: Rules,
    tools: RwLock<Tools>,
    listeners: Mutex<Vec<Weak<ToolListListener>>>,
}

#[derive(Default)]
struct Tools {
    /// Every entry, hidden ones too, in the order in which they were added.
    in_order: Vec<Arc<Entry>>,
    by_name: HashMap<String, Arc<Entry>>,
    /// The names and globs in the settings that no tool matches yet.
    unmatched: Vec<ToolPattern>,
    /// The built-in and mounted tools that the host has removed. A mount's next update must not bring one back.
    removed: HashSet<String>,
    /// The deferred tools with their index, which the first search after a change makes.
    searchable: OnceBox<(Vec<Arc<Entry>>, ToolIndex)>,
}

// Adding, replacing and removing tools.
impl Registry {
    /// `built_in` holds the names of every toolset's tools.
    pub(crate) fn new(config: &Config, built_in: &[&str]) -> Result<Self, SetupError> {
        let rules = Rules::new(config)?;
        let tools = Tools { unmatched: rules.patterns_to_match(built_in), ..Tools::default() };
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

    /// Takes a tool out, which frees its name.
    pub(crate) fn remove(&self, name: &str) -> Result<(), SetupError> {
        self.change(|tools| {
            let Some(entry) = tools.by_name.remove(name) else {
                let hint = did_you_mean(name, tools.by_name.keys().map(String::as_str));
                return Err(invalid_tool(name, &format!("the kit has no such tool to remove.{hint}")));
            };
            tools.in_order.retain(|other| !Arc::ptr_eq(other, &entry));
            if entry.is_mounted() || entry.is_own_built_in() {
                tools.removed.insert(name.into());
            }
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
                if all_or_none {
                    tools.removed.remove(entry.name());
                }
                if !tools.by_name.contains_key(entry.name()) && !tools.removed.contains(entry.name()) {
                    tools.insert(entry);
                }
            }
            Ok(())
        })
    }

    /// Stops demanding a tool for those of the settings' names and globs that `is_excused` picks. It serves for a
    /// server that is down, whose tools are unknown.
    #[cfg(feature = "mcp")]
    pub(crate) fn stop_demanding(&self, mut is_excused: impl FnMut(&ToolPattern) -> bool) {
        let mut tools = self.tools.write().unwrap_or_else(PoisonError::into_inner);
        tools.unmatched.retain(|pattern| !is_excused(pattern));
    }

    /// Makes a change under the lock. If it succeeds, the listeners are told once the lock is free.
    fn change(&self, change: impl FnOnce(&mut Tools) -> Result<(), SetupError>) -> Result<(), SetupError> {
        let mut tools = self.tools.write().unwrap_or_else(PoisonError::into_inner);
        change(&mut tools)?;
        tools.searchable = OnceBox::new();
        drop(tools);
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

    /// The tools that `caller` may use, with those that are deferred and without the two that stand for those.
    pub(crate) fn list(&self, caller: &Caller) -> Result<Vec<Arc<Entry>>, SetupError> {
        self.list_where(caller, |entry| !entry.tool.serves_deferred)
    }

    /// The tools that `caller`'s model is shown.
    pub(crate) fn list_for_model(&self, caller: &Caller) -> Result<Vec<Arc<Entry>>, SetupError> {
        self.list_where(caller, |entry| !entry.is_deferred)
    }

    fn list_where(&self, caller: &Caller, test: fn(&Entry) -> bool) -> Result<Vec<Arc<Entry>>, SetupError> {
        let tools = self.tools();
        tools.verify()?;
        Ok(tools.visible_to(caller).filter(|entry| test(entry)).cloned().collect())
    }

    /// The deferred tools that best match `query`, of those that `caller` may use.
    pub(super) fn search(&self, query: &str, caller: &Caller, limit: usize) -> Vec<Arc<Entry>> {
        let tools = self.tools();
        let (entries, index) = tools.searchable.get_or_init(|| {
            let deferred = tools.in_order.iter().filter(|entry| entry.is_deferred && !entry.is_hidden);
            let entries: Vec<_> = deferred.cloned().collect();
            let index = ToolIndex::new(entries.iter().map(|entry| &entry.tool.spec));
            Box::new((entries, index))
        });
        let ranked = index.search(query).into_iter().map(|position| &entries[position]);
        ranked.filter(|entry| entry.check_caller(caller, false).is_ok()).take(limit).cloned().collect()
    }

    /// One of the built-in or mounted tools that the host has removed, if there is any.
    #[cfg(feature = "store")]
    pub(crate) fn any_removed(&self) -> Option<String> {
        self.tools().removed.iter().min().cloned()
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
            return Err(tools.unknown_tool(name, caller));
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
    pub(crate) fn names_where(&self, test: impl Fn(&ToolSpec) -> bool) -> Vec<String> {
        let tools = self.tools();
        tools.in_order.iter().filter(|entry| test(&entry.tool.spec)).map(|entry| entry.name().into()).collect()
    }
}

impl Tools {
    /// Adds an entry at the end, or puts it in the place of the one that has its name.
    fn insert(&mut self, entry: Entry) {
        let entry = Arc::new(entry);
        self.unmatched.retain(|pattern| !pattern.matches(entry.name()));
        if let Some(old) = self.by_name.insert(entry.name().into(), entry.clone())
            && let Some(slot) = self.in_order.iter_mut().find(|slot| Arc::ptr_eq(slot, &old))
        {
            *slot = entry;
        } else {
            self.in_order.push(entry);
        }
    }

    fn visible_to(&self, caller: &Caller) -> impl Iterator<Item = &Arc<Entry>> {
        self.in_order.iter().filter(|entry| !entry.is_hidden && entry.check_caller(caller, false).is_ok())
    }

    fn verify(&self) -> Result<(), SetupError> {
        match self.unmatched.first() {
            Some(pattern) => Err(pattern.unmatched(self.by_name.keys().map(String::as_str))),
            None => Ok(()),
        }
    }

    fn unknown_tool(&self, name: &str, caller: &Caller) -> ToolError {
        let hint = did_you_mean(name, self.visible_to(caller).map(|entry| entry.name()));
        let (deferred, listed): (Vec<_>, Vec<_>) = self.visible_to(caller).partition(|entry| entry.is_deferred);
        let names: Vec<_> = listed.iter().map(|entry| entry.name()).collect();
        let all = if names.is_empty() { "none".into() } else { names.join(", ") };
        let more = if deferred.is_empty() { String::new() } else { format!(" `{TOOL_SEARCH}` finds more.") };
        error!(UnknownTool, "there is no tool `{}`.{hint} Tools: {}.{more}", clip(name, MAX_NAME), clip(&all, 1000))
    }
}

/// Whether a tool's name may hold this character.
pub(crate) fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

fn invalid_tool(name: &str, problem: &str) -> SetupError {
    SetupError(format!("tool `{}`: {problem}", clip(name, MAX_NAME)))
}

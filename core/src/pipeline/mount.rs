//! One kit's tools inside another.
//!
//! The outer kit holds a proxy for each of the inner kit's tools. A call passes both gates, the outer one first.

use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::approval::Need;
use super::registry::{Entry, MAX_NAME, ToolListListener, is_name_part};
use super::{Pipeline, Route, next_number};
use crate::os::lock;
use crate::outcome::{Output, Result, SetupError};
use crate::settings::{Limits, Seconds, Verdict};
use crate::tool::{Approval, BoxFuture, Caller, Preview, Tool, ToolContext};

/// How a kit's tools appear in the kit that mounts it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mount {
    pub(crate) prefix: String,
    pub(crate) permission: Option<String>,
}

impl Mount {
    /// Sets the text that goes before each tool's name. No separator is added.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Sets what a caller with a principal must hold, besides any permission that the tool names.
    pub fn permission(mut self, permission: impl Into<String>) -> Self {
        self.permission = Some(permission.into());
        self
    }

    /// A short name that starts like `plain`, and that no other `original` gets.
    pub(crate) fn hashed_name(plain: &str, original: &str) -> String {
        format!("{plain:.40}_{}", &blake3::hash(original.as_bytes()).to_hex()[..8])
    }
}

/// The inner kit's tool that a proxy stands for.
pub(crate) struct Origin {
    pipeline: Arc<Pipeline>,
    pub(super) entry: Arc<Entry>,
    /// The mount names a permission.
    has_permission: bool,
    prefix: Arc<str>,
    /// The tool may write, and the outer kit is read-only.
    pub(super) is_hidden: bool,
}

impl Pipeline {
    /// Adds `inner`'s tools to this kit. They follow later changes to `inner` for as long as the result is held.
    pub(crate) fn mount(self: &Arc<Self>, inner: Arc<Self>, mount: Mount) -> Result<Arc<ToolListListener>, SetupError> {
        let (outer, source) = (self.clone(), inner.clone());
        let group = next_number();
        let copying = Mutex::new(());
        let copy_tools = move |all_or_none| {
            // One copy is made at a time, or an older list could overtake a newer one.
            let _copying = lock(&copying);
            let entries = source.registry.list(&Caller::default())?;
            let proxies = entries.into_iter().map(|entry| outer.proxy_for(&source, entry, &mount));
            outer.registry.replace_group(group, proxies.collect(), all_or_none)
        };
        copy_tools(true)?;
        self.follow_jobs_of(inner.clone());
        let listener: Arc<ToolListListener> = Arc::new(move || {
            // There is nobody to report a later failure to, so the old list stays.
            let _ = copy_tools(false);
        });
        inner.registry.subscribe(&listener);
        // A server may have changed its tools between the first copy and the subscription.
        listener();
        Ok(listener)
    }

    /// Whether the settings of this kit, or of any that it mounts, pass `test`.
    #[cfg(feature = "mcp")]
    pub(crate) fn any_kit(&self, test: &dyn Fn(&crate::settings::Config) -> bool) -> bool {
        let mounted = self.mounted.read().unwrap_or_else(std::sync::PoisonError::into_inner);
        test(&self.config) || mounted.iter().any(|kit| kit.any_kit(test))
    }

    fn proxy_for(&self, inner: &Arc<Self>, entry: Arc<Entry>, mount: &Mount) -> (Tool, Option<Origin>) {
        let real = &entry.tool;
        let mut spec = real.spec.clone();
        spec.name.insert_str(0, &mount.prefix);
        // A long prefix and a server's long name for one tool must not make the whole mount fail.
        if spec.name.len() > MAX_NAME && spec.name.chars().all(is_name_part) {
            spec.name = Mount::hashed_name(&spec.name, &spec.name);
        }
        spec.permission = mount.permission.clone();
        // The inner gate asks for the tool's approval and keeps its time limit. This kit's `call_timeout` applies as
        // well only if someone has set it, and the tool has no limit of its own.
        spec.approval = Approval::default();
        let has_set_limit = self.config.limits.call_timeout != Limits::default().call_timeout;
        spec.timeout = if has_set_limit && spec.timeout.is_none() { None } else { Some(Seconds::NONE) };

        let is_hidden = self.config.read_only && spec.read_only != Some(true);
        let proxy = Tool {
            aliases: real.aliases,
            placeholder_fields: real.placeholder_fields,
            runs_commands: real.runs_commands,
            ..Tool::hosted(spec)
        };
        let origin = Origin {
            pipeline: inner.clone(),
            entry,
            has_permission: mount.permission.is_some(),
            prefix: mount.prefix.as_str().into(),
            is_hidden,
        };
        (proxy, Some(origin))
    }

    /// Makes `tools` all that a server offers here. One that cannot be added is left out.
    #[cfg(feature = "mcp")]
    pub(crate) fn replace_server_tools(&self, group: u64, tools: Vec<Tool>) -> Result<()> {
        let tools = tools.into_iter().map(|tool| (tool, None)).collect();
        Ok(self.registry.replace_group(group, tools, false)?)
    }

    /// For each tool, the options that another kit should give a function that only calls it.
    ///
    /// Approval is not among them, because this kit's gate asks for it in any case.
    pub(crate) fn tool_options(&self, caller: &Caller) -> Result<Value> {
        let mut by_name = Map::new();
        for entry in self.registry.list(caller)? {
            let spec = &entry.tool.spec;
            let options = [
                ("permission", json!(entry.permissions().next())),
                ("timeout", json!(entry.innermost().spec.timeout)),
                ("read_only", json!(spec.read_only)),
                ("destructive", json!(spec.destructive)),
                ("idempotent", json!(spec.idempotent)),
            ];
            by_name.insert(spec.name.clone(), options.into_iter().filter(|(_, value)| !value.is_null()).collect());
        }
        Ok(by_name.into())
    }
}

impl Route {
    /// Has the host run one of its functions for the kit `kit`, as the work of the call `context`.
    #[cfg(feature = "mcp")]
    pub(crate) async fn invoke_host(
        context: &ToolContext,
        kit: u64,
        function: &str,
        arguments: Value,
    ) -> Result<Value> {
        let route = Self::required_by(context)?;
        let answer = route.host.ask(kit, context, super::Topic::Invoke { tool: function.into(), arguments }).await?;
        answer.into_value("the MCP client", route.pipeline.config.show_exceptions)
    }
}

// The futures are boxed because the inner kit's tool may be a proxy in its turn.
impl Origin {
    pub(super) fn output_limit(&self) -> usize {
        self.pipeline.config.limits.output_bytes
    }

    /// Makes the route and the context with which the outer call goes on in the inner kit.
    fn enter(&self, outer: &Route, context: &ToolContext) -> (Arc<Route>, ToolContext) {
        let route = outer.through_mount(context, self.pipeline.clone(), self.prefix.clone(), self.has_permission);
        let inner = route.context_for(Some(context), context.caller().clone());
        inner.share_effects_of(context);
        // The change that the outer kit's approver was shown binds the real tool too.
        if let Some(fingerprint) = context.approved_fingerprint().get() {
            let _ = inner.approved_fingerprint().set(fingerprint.clone());
        }
        if let Some(arguments) = context.approved_arguments().get() {
            let _ = inner.approved_arguments().set(arguments.clone());
        }
        (route, inner)
    }

    pub(super) fn call(&self, outer: &Route, context: &ToolContext, arguments: Value) -> BoxFuture<Result<Output>> {
        let (route, context) = self.enter(outer, context);
        let entry = self.entry.clone();
        Box::pin(async move { route.run_here(&context, entry.name(), Ok(arguments)).await.into() })
    }

    pub(super) fn preview(&self, outer: &Route, context: &ToolContext, arguments: Value) -> BoxFuture<Result<Preview>> {
        let (route, context) = self.enter(outer, context);
        let entry = self.entry.clone();
        Box::pin(async move { entry.preview(&route, &context, &arguments).await })
    }

    pub(super) fn approval_need(
        &self,
        outer: &Route,
        context: &ToolContext,
        arguments: Value,
    ) -> BoxFuture<Result<Option<Need>>> {
        let (route, context) = self.enter(outer, context);
        let entry = self.entry.clone();
        Box::pin(async move { entry.approval_need_in_any_kit(&route, &context, &arguments).await })
    }

    pub(super) fn verdict(&self, outer: &Route, context: &ToolContext, arguments: Value) -> BoxFuture<Verdict> {
        let (route, context) = self.enter(outer, context);
        let entry = self.entry.clone();
        Box::pin(async move { route.pipeline.verdict(&route, &context, entry.name(), arguments).await })
    }
}

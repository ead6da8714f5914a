//! One kit's tools inside another. A call passes both gates, the outer one first.

use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Value, json};

use super::registry::{Entry, Follower, MAX_NAME, is_name_part};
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
    /// Goes before each tool's name, as it is.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// What a caller with a principal must hold, besides any permission that the tool names.
    pub fn permission(mut self, permission: impl Into<String>) -> Self {
        self.permission = Some(permission.into());
        self
    }

    /// A short name that starts like `plain`, and that no other `original` gets.
    pub(crate) fn hashed_name(plain: &str, original: &str) -> String {
        format!("{plain:.40}_{}", &blake3::hash(original.as_bytes()).to_hex()[..8])
    }
}

pub(crate) struct Origin {
    pipeline: Arc<Pipeline>,
    pub(super) entry: Arc<Entry>,
    has_permission: bool,
    prefix: Arc<str>,
    /// It may write, and the outer kit is read-only.
    pub(super) is_hidden: bool,
}

impl Pipeline {
    /// The tools keep up with `inner`'s for as long as the result is held.
    pub(crate) fn mount(self: &Arc<Self>, inner: Arc<Self>, mount: Mount) -> Result<Arc<Follower>, SetupError> {
        let (outer, source, group, in_turn) = (self.clone(), inner.clone(), next_number(), Mutex::new(()));
        let mirror = move |is_first| {
            // Otherwise an older list could overtake a newer one.
            let _in_turn = lock(&in_turn);
            let entries = source.registry.list(&Caller::default())?.into_iter();
            let stand_ins = entries.map(|entry| {
                let (tool, has_permission) =
                    (stand_in(&entry.tool, &mount, outer.keys.limits.call_timeout), mount.permission.is_some());
                let is_hidden = outer.keys.read_only && tool.spec.read_only != Some(true);
                (
                    tool,
                    Some(Origin {
                        pipeline: source.clone(),
                        entry,
                        has_permission,
                        prefix: mount.prefix.as_str().into(),
                        is_hidden,
                    }),
                )
            });
            outer.registry.replace(group, stand_ins.collect(), is_first)
        };
        mirror(true)?;
        let follower: Arc<Follower> = Arc::new(move || drop(mirror(false)));
        inner.registry.follow(&follower);
        // A server may have changed its tools between the two steps above.
        follower();
        Ok(follower)
    }

    /// Makes `tools` all that a server offers here. One that cannot be added does not cost the others.
    #[cfg(feature = "mcp")]
    pub(crate) fn replace_server_tools(&self, group: u64, tools: Vec<Tool>) -> Result<()> {
        Ok(self.registry.replace(group, tools.into_iter().map(|tool| (tool, None)).collect(), false)?)
    }

    /// By name, the options that another kit should give a tool that only calls one of these. Approval is not among
    /// them, because this kit's gate asks for it in any case.
    pub(crate) fn tool_options(&self, caller: &Caller) -> Result<Value> {
        let options = |entry: &Arc<Entry>| {
            let spec = &entry.tool.spec;
            let chain = || std::iter::successors(Some(entry), |entry| Some(&entry.origin.as_ref()?.entry));
            let mut options = json!({
                "permission": chain().find_map(|entry| entry.tool.spec.permission.as_ref()),
                "timeout": chain().last().and_then(|innermost| innermost.tool.spec.timeout),
                "read_only": spec.read_only,
                "destructive": spec.destructive,
                "idempotent": spec.idempotent,
            });
            options.as_object_mut().into_iter().for_each(|options| options.retain(|_, option| !option.is_null()));
            (spec.name.clone(), options)
        };
        Ok(self.registry.list(caller)?.iter().map(options).collect())
    }
}

impl Route {
    /// Has the host of the kit `kit` run one of its functions, as the work of the call that `context` belongs to.
    #[cfg(feature = "mcp")]
    pub(crate) async fn invoke_host(
        context: &ToolContext,
        kit: u64,
        function: &str,
        arguments: Value,
    ) -> Result<Value> {
        let route = (context.services() as &dyn std::any::Any).downcast_ref::<Self>();
        let route = route.ok_or_else(|| crate::outcome::error!(Unsupported, "this tool runs only in a kit."))?;
        let answer = route.ask_kit(kit, context, super::Topic::Invoke { tool: function.into(), arguments }).await?;
        answer.into_value("the MCP client", &route.pipeline.keys)
    }
}

/// The inner gate asks the tool's own question, and keeps its own time. An outer `limit` that was chosen binds as well.
fn stand_in(tool: &Tool, mount: &Mount, limit: Seconds) -> Tool {
    let is_bound = tool.spec.timeout.is_none() && limit != Limits::default().call_timeout;
    let mut spec = tool.spec.clone();
    spec.name.insert_str(0, &mount.prefix);
    // A long prefix and a server's long name for one tool must not cost the whole mount.
    if spec.name.len() > MAX_NAME && spec.name.chars().all(is_name_part) {
        spec.name = Mount::hashed_name(&spec.name, &spec.name);
    }
    (spec.permission, spec.approval, spec.timeout) =
        (mount.permission.clone(), Approval::default(), (!is_bound).then_some(Seconds::NONE));
    Tool {
        aliases: tool.aliases,
        may_be_blank: tool.may_be_blank,
        runs_commands: tool.runs_commands,
        ..Tool::hosted(spec)
    }
}

impl Origin {
    fn enter(&self, outer: &Route, context: &ToolContext) -> (Arc<Route>, ToolContext, String) {
        let route = outer.for_mount(self.pipeline.clone(), context, self.prefix.clone(), self.has_permission);
        let inner = route.context_for(Some(context), context.caller().clone());
        // What the outer approver was shown binds the tool too.
        context.approved().get().map(|fingerprint| inner.approved().set(fingerprint.clone()));
        (route, inner, self.entry.tool.spec.name.clone())
    }

    pub(super) fn call(&self, outer: &Route, context: &ToolContext, arguments: Value) -> BoxFuture<Result<Output>> {
        let (route, context, tool) = self.enter(outer, context);
        Box::pin(async move { route.run_here(&context, &tool, Ok(arguments)).await.into() })
    }

    pub(super) fn preview(&self, outer: &Route, context: &ToolContext, arguments: Value) -> BoxFuture<Result<Preview>> {
        let (entry, (route, context, _)) = (self.entry.clone(), self.enter(outer, context));
        Box::pin(async move { entry.preview(&route, &context, &arguments).await })
    }

    pub(super) fn check(&self, outer: &Route, context: &ToolContext, arguments: Value) -> BoxFuture<Verdict> {
        let (route, context, tool) = self.enter(outer, context);
        Box::pin(async move { route.pipeline.check(&route, &context, &tool, arguments).await })
    }
}

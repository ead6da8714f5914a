//! The host's hooks, before and after a call. One that fails denies the call.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_lite::future::{or, yield_now};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::registry::Entry;
use super::request::Topic;
use super::secrets::unmask;
use super::{Pipeline, Route, admit};
use crate::content::Content;
use crate::outcome::{ErrorCode, Outcome, Result, error};
use crate::runtime;
use crate::tool::ToolContext;

/// A kind of function that a host can give a kit, besides its tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Handler {
    /// Decides on calls that need approval.
    Approver,
    /// Resolves a credential's name.
    Credentials,
    /// Sees each call's arguments.
    Before,
    /// Sees each call's outcome.
    After,
    /// Says where the toolset `storage` finds a caller's folders.
    Locations,
    /// Says who sent an HTTP request, to a server that was started with `identify`.
    Caller,
}

/// Which of them the host has.
#[derive(Default)]
pub(crate) struct Handlers {
    approver: AtomicBool,
    locations: AtomicBool,
    hooks: [AtomicUsize; 2],
}

impl Handlers {
    /// For a hook, its index among those of its stage.
    pub(crate) fn add(&self, handler: Handler) -> usize {
        match handler {
            Handler::Before | Handler::After => {
                return self.hooks[usize::from(handler == Handler::After)].fetch_add(1, Ordering::AcqRel);
            }
            Handler::Approver => self.approver.store(true, Ordering::Release),
            Handler::Locations => self.locations.store(true, Ordering::Release),
            Handler::Credentials | Handler::Caller => {}
        }
        0
    }

    pub(super) fn has_approver(&self) -> bool {
        self.approver.load(Ordering::Acquire)
    }

    #[cfg(feature = "store")]
    pub(crate) fn has_hooks(&self) -> bool {
        self.hooks(Handler::Before) + self.hooks(Handler::After) > 0
    }

    pub(super) fn hooks(&self, stage: Handler) -> usize {
        self.hooks[usize::from(stage == Handler::After)].load(Ordering::Acquire)
    }
}

impl Pipeline {
    pub(super) async fn before(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        arguments: &mut Value,
    ) -> Result<()> {
        for index in 0..self.handlers.hooks(Handler::Before) {
            let mut shown = arguments.clone();
            self.secrets.scrub_value(context, &mut shown);
            let topic = Topic::Hook {
                stage: Handler::Before,
                index,
                tool: entry.tool.spec.name.clone(),
                arguments: shown.clone(),
                outcome: None,
            };
            let answer = or(async { Err(context.cancelled().await) }, self.hook(route, context, topic)).await?;
            if let Some(mut changed) = answer.filter(|changed| *changed != shown) {
                unmask(&mut changed, &shown, arguments);
                *arguments = admit(entry, changed)
                    .map_err(|error| error.within("a hook changed the arguments, and they are invalid"))?;
            }
        }
        Ok(())
    }

    /// The tool has run, so these see its outcome even if the call has been cancelled since.
    pub(super) async fn after(
        &self,
        route: &Route,
        context: &ToolContext,
        tool: &str,
        mut arguments: Value,
        mut outcome: Outcome,
    ) -> Outcome {
        self.secrets.scrub_value(context, &mut arguments);
        for index in 0..self.handlers.hooks(Handler::After) {
            let topic = Topic::Hook {
                stage: Handler::After,
                index,
                tool: tool.into(),
                arguments: arguments.clone(),
                outcome: Some(outcome.clone().into()),
            };
            let answer = self.hook(route, &context.detached(None), topic).await;
            if let Err(error) = answer.and_then(|answer| answer.map_or(Ok(()), |changes| revise(&mut outcome, changes)))
            {
                return Err(error.within(format_args!("`{tool}` has run, but its result is withheld"))).into();
            }
        }
        outcome
    }

    /// The host's answer on where the caller's folders lie, if it has a handler for that.
    pub(super) async fn locations(&self, route: &Route, context: &ToolContext) -> Result<Option<Value>> {
        if !self.handlers.locations.load(Ordering::Acquire) {
            return Ok(None);
        }
        let answer = self.consult(route, context, Topic::Locations {}, "the host's `locations`");
        or(async { Err(context.cancelled().await) }, answer).await.map(Some)
    }

    /// Who the host says that an HTTP request is from. That narrows the caller whom it serves as.
    #[cfg(feature = "mcp")]
    pub(crate) async fn identify(
        &self,
        route: &Route,
        server: &ToolContext,
        headers: std::collections::BTreeMap<String, String>,
    ) -> Result<crate::tool::Caller> {
        let route = route.side_by_side(Default::default());
        let context = route.context_under(None, server.caller().clone(), server.token().child_token());
        match self.consult(&route, &context, Topic::Caller { headers }, "the host's `caller`").await? {
            Value::Null | Value::Bool(false) => Err(error!(Denied, "the host does not know this caller")),
            // serde would read an empty list as the default caller, who may do everything.
            Value::Array(_) => Err(error!(Denied, "the host's `caller` gave a list, and not a caller")),
            named => {
                let named = crate::settings::parse(named)
                    .map_err(|problem| error!(Denied, "the host's `caller` did not give one: {problem}"))?;
                server.caller().clone().narrowed(named)
            }
        }
    }

    /// A `handler` that fails or is late denies the call.
    async fn consult(&self, route: &Route, context: &ToolContext, topic: Topic, handler: &str) -> Result<Value> {
        let limit = self.keys.limits.call_timeout;
        let late = async {
            yield_now().await;
            runtime::sleep_until(limit.deadline()).await;
            Err(error!(Denied, "{handler} did not answer within {limit}."))
        };
        let answer =
            or(route.ask(context, topic), late).await.and_then(|answer| answer.into_value(handler, &self.keys));
        answer.map_err(|error| crate::ToolError::new(ErrorCode::Denied, error.message()))
    }

    /// What the hook wants changed, if anything.
    async fn hook(&self, route: &Route, context: &ToolContext, topic: Topic) -> Result<Option<Value>> {
        match self.consult(route, context, topic, "a hook").await? {
            Value::Null | Value::Bool(true) => Ok(None),
            Value::Bool(false) => Err(error!(Denied, "a hook refused the call.")),
            changes @ Value::Object(_) => Ok(Some(changes)),
            _ => Err(error!(Denied, "a hook answered with something that is neither an object nor a boolean.")),
        }
    }
}

/// A hook can change what an outcome says, but not whether the call succeeded.
fn revise(outcome: &mut Outcome, mut changes: Value) -> Result<()> {
    let misshapen =
        || error!(Denied, "a hook answered with something that is not an outcome's `text`, `value` and `content`.");
    let fields = changes.as_object_mut().filter(|fields| {
        fields.keys().all(|key| ["status", "text", "value", "content", "error"].contains(&key.as_str()))
    });
    let fields = fields.ok_or_else(misshapen)?;
    let mut text = fields
        .shift_remove("text")
        .map(serde_json::from_value::<String>)
        .transpose()
        .map_err(|_| misshapen())?
        .filter(|text| *text != outcome.text);
    // Where text and value say the same, a secret that is taken out of one must leave the other too.
    let is_mirrored = outcome.is_ok() && outcome.text == crate::outcome::text_of(&outcome.value);
    match fields.shift_remove("value").filter(|value| *value != outcome.value) {
        Some(value) => {
            text = text.or_else(|| is_mirrored.then(|| crate::outcome::text_of(&value)));
            outcome.value = value;
        }
        None if is_mirrored && outcome.value.is_string() => {
            outcome.value = text.clone().map_or(outcome.value.take(), Into::into)
        }
        None => {}
    }
    if let Some(content) = fields.shift_remove("content") {
        outcome.content = serde_json::from_value::<Vec<Content>>(content).map_err(|_| misshapen())?;
        outcome.content.iter().try_for_each(Content::check).map_err(|_| misshapen())?;
    }
    if let Some(text) = text {
        outcome.text = match &mut outcome.error {
            Some(error) => {
                *error.message_mut() = text.strip_prefix("Error: ").unwrap_or(&text).into();
                format!("Error: {error}")
            }
            None => text,
        };
    }
    Ok(())
}

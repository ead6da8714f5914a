//! Whether a call needs approval, and the question to ask about it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::outcome::{Result, error};
use crate::pipeline::registry::Entry;
use crate::pipeline::{Route, Topic};
use crate::text::clip;
use crate::tool::{Approval, Inquiry, ToolContext};

/// Why a call needs approval.
#[derive(Serialize, Deserialize)]
pub(in crate::pipeline) struct Need {
    pub(super) reason: String,
    /// The tool's own question, if it has one.
    message: Option<String>,
}

impl Need {
    /// The question for the approver: the tool's own, or else its preview's, or else a general one.
    pub(super) fn question(self, tool: &str, arguments: &Value, from_preview: Option<String>) -> String {
        let general = || format!("Call `{tool}` with {}?", clip(&arguments.to_string(), 2000));
        self.message.or(from_preview).unwrap_or_else(general)
    }
}

impl Entry {
    /// False if [`Self::approval_need`] lets every call through, whatever its arguments.
    pub(in crate::pipeline) fn may_need_approval(&self) -> bool {
        self.tool.rules.is_some() || self.is_in_ask || !matches!(self.tool.spec.approval, Approval::Flag(false))
    }

    /// Like [`Self::may_need_approval`], but the gates of the kits that the tool is mounted from count too.
    pub(crate) fn may_need_approval_in_any_kit(&self) -> bool {
        self.through_mounts().any(Self::may_need_approval)
            || self.innermost().remote_gate.as_ref().is_some_and(|gate| gate.may_ask)
    }

    /// Fails if a rule denies the call outright. Otherwise it gives the rules' reason to ask, if they have one.
    pub(in crate::pipeline) fn check_rules(&self, arguments: &Value) -> Result<Option<String>> {
        match &self.tool.rules {
            Some(rules) => rules(arguments),
            None => Ok(None),
        }
    }

    /// Says why this kit's gate wants the call approved, if it does. It fails if a rule denies the call outright.
    pub(in crate::pipeline) async fn approval_need(
        &self,
        route: &Route,
        context: &ToolContext,
        arguments: &Value,
    ) -> Result<Option<Need>> {
        let from_rules = self.check_rules(arguments)?;
        let spec = &self.tool.spec;
        let (asks, message) = match &spec.approval {
            Approval::Flag(asks) => (*asks, None),
            Approval::Message(template) => (true, Some(fill_template(template, arguments, &spec.input_schema))),
            Approval::Function(_) => self.run_approval_function(route, context, arguments).await?,
        };
        let reason = match from_rules {
            Some(reason) => reason,
            None if self.is_in_ask => "the setting `ask` names it".into(),
            None if asks => "the tool asks for it".into(),
            None => return Ok(None),
        };
        Ok(Some(Need { reason, message }))
    }

    /// Like [`Self::approval_need`], but the gates of the kits that the tool is mounted from count too.
    pub(in crate::pipeline) async fn approval_need_in_any_kit(
        &self,
        route: &Route,
        context: &ToolContext,
        arguments: &Value,
    ) -> Result<Option<Need>> {
        let own = self.approval_need(route, context, arguments).await?;
        let inner = match (&self.origin, &self.tool.remote_gate) {
            (Some(origin), _) => origin.approval_need(route, context, arguments.clone()).await?,
            (None, Some(gate)) if gate.may_ask => gate.ask(context, Inquiry::ApprovalNeed, arguments).await?,
            _ => None,
        };
        Ok(inner.or(own))
    }

    /// Gives whether the host's function asks about these arguments, and its question if it has one.
    async fn run_approval_function(
        &self,
        route: &Route,
        context: &ToolContext,
        arguments: &Value,
    ) -> Result<(bool, Option<String>)> {
        let name = format!("the `approval` function of `{}`", self.name());
        // The tool will run with its defaults, so a function that judges a value must see those too.
        let mut arguments = arguments.clone();
        let fields = self.tool.spec.input_schema["properties"].as_object().into_iter().flatten();
        for (field, default) in fields.filter_map(|(field, schema)| Some((field, schema.get("default")?))) {
            if let Some(given) = arguments.as_object_mut() {
                given.entry(field).or_insert_with(|| default.clone());
            }
        }
        if let Some(question_for) = &self.tool.approval {
            let question = question_for(&arguments);
            return Ok((question.is_some(), question));
        }
        let topic = Topic::NeedsApproval { tool: self.name().into(), arguments };
        match context.until_cancelled(route.pipeline.ask_handler(route, context, topic, &name)).await? {
            Value::Bool(asks) => Ok((asks, None)),
            Value::String(message) if !message.is_empty() => Ok((true, Some(message))),
            // A function that has forgotten to return must not let the call through.
            _ => Err(error!(Denied, "{name} gave neither true, false nor a message.")),
        }
    }
}

/// Puts each argument, or its default, in place of its `{name}`. It makes one pass, so braces in a value stay text.
fn fill_template(template: &str, arguments: &Value, schema: &Value) -> String {
    let argument = |name: &str| arguments.get(name).or_else(|| Some(&schema["properties"].get(name)?["default"]));
    let mut parts = template.split('{');
    let mut message = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if let Some((name, rest)) = part.split_once('}')
            && let Some(value) = argument(name)
        {
            match value {
                Value::String(text) if !text.contains(char::is_control) => message.push_str(text),
                other => message.push_str(&other.to_string()),
            }
            message.push_str(rest);
        } else {
            message.push('{');
            message.push_str(part);
        }
    }
    message
}

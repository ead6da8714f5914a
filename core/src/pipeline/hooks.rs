//! The host's hooks, before and after a tool runs. They see credentials masked, and one that fails denies the call.

use serde_json::Value;

use super::registry::Entry;
use super::secrets::unmask;
use super::{Handler, Pipeline, Route, Topic};
use crate::content::Content;
use crate::outcome::{Outcome, Result, ToolError, error, text_of};
use crate::tool::ToolContext;

const OUTCOME_FIELDS: [&str; 5] = ["status", "text", "value", "content", "error"];

impl Pipeline {
    /// Shows the arguments to each of `count` hooks, which may change them or deny the call.
    pub(super) async fn run_before_hooks(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        count: usize,
        arguments: &mut Value,
    ) -> Result<()> {
        for index in 0..count {
            let mut shown = arguments.clone();
            self.secrets.mask_value(context, &mut shown);
            let tool = entry.name().into();
            let topic = Topic::Hook { stage: Handler::Before, index, tool, arguments: shown.clone(), outcome: None };
            let answer = context.until_cancelled(self.ask_hook(route, context, topic)).await?;
            if let Some(mut changed) = answer
                && changed != shown
            {
                unmask(&mut changed, &shown, arguments);
                *arguments = entry
                    .validate(changed)
                    .map_err(|error| error.within("a hook changed the arguments, and they are invalid"))?;
            }
        }
        Ok(())
    }

    /// Shows the outcome to each of `count` hooks, which may change or withhold it.
    pub(super) async fn run_after_hooks(
        &self,
        route: &Route,
        context: &ToolContext,
        tool: &str,
        count: usize,
        mut arguments: Value,
        mut outcome: Outcome,
    ) -> Outcome {
        self.secrets.mask_outcome(context, &mut outcome);
        self.secrets.mask_value(context, &mut arguments);
        for index in 0..count {
            let topic = Topic::Hook {
                stage: Handler::After,
                index,
                tool: tool.into(),
                arguments: arguments.clone(),
                outcome: Some(outcome.clone().into()),
            };
            // The tool has run, so the hook must see its outcome even if the call has been cancelled since.
            let result = match self.ask_hook(route, &context.detached(None), topic).await {
                Ok(Some(changes)) => apply_changes(&mut outcome, changes),
                Ok(None) => Ok(()),
                Err(error) => Err(error),
            };
            if let Err(error) = result {
                return Outcome::failure(error.within(format_args!("`{tool}` has run, but its result is withheld")));
            }
        }
        outcome
    }

    /// Gives what the hook wants changed, if anything.
    async fn ask_hook(&self, route: &Route, context: &ToolContext, topic: Topic) -> Result<Option<Value>> {
        match self.ask_handler(route, context, topic, "a hook").await? {
            Value::Null | Value::Bool(true) => Ok(None),
            Value::Bool(false) => Err(error!(Denied, "a hook refused the call. Do without it, or ask the user.")),
            changes @ Value::Object(_) => Ok(Some(changes)),
            _ => Err(error!(Denied, "a hook answered with something that is neither an object nor a boolean.")),
        }
    }
}

/// Applies an after-hook's answer. A hook can change what an outcome says, but not whether the call succeeded.
pub(super) fn apply_changes(outcome: &mut Outcome, changes: Value) -> Result<()> {
    let Value::Object(mut changes) = changes else { return Err(not_an_outcome()) };
    if !changes.keys().all(|key| OUTCOME_FIELDS.contains(&key.as_str())) {
        return Err(not_an_outcome());
    }
    let mut new_text = match changes.shift_remove("text") {
        Some(Value::String(text)) if text != outcome.text => Some(text),
        Some(Value::String(_)) | None => None,
        Some(_) => return Err(not_an_outcome()),
    };
    let mut new_value = changes.shift_remove("value").filter(|value| *value != outcome.value);

    // Where the text is only the value written out, a secret that a hook takes out of one must leave the other too.
    if outcome.is_ok() && outcome.text == text_of(&outcome.value) {
        match (&new_text, &new_value) {
            (None, Some(value)) => new_text = Some(text_of(value)),
            (Some(text), None) if outcome.value.is_string() => new_value = Some(text.as_str().into()),
            _ => {}
        }
    }

    if let Some(value) = new_value {
        outcome.value = value;
    }
    if let Some(content) = changes.shift_remove("content") {
        outcome.content = serde_json::from_value(content).map_err(|_| not_an_outcome())?;
        outcome.content.iter().try_for_each(Content::check).map_err(|_| not_an_outcome())?;
    }
    if let Some(text) = new_text {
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

fn not_an_outcome() -> ToolError {
    error!(Denied, "a hook answered with something that is not an outcome's `text`, `value` and `content`.")
}

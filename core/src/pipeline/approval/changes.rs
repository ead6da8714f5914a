//! Tells the model which arguments an approver has changed.
//!
//! The model would otherwise take the result for that of its own call.

use serde_json::{Map, Value};

use crate::outcome::Outcome;
use crate::pipeline::Pipeline;
use crate::text::clip;
use crate::tool::ToolContext;

/// How much of a changed argument the model is shown.
const MAX_SHOWN_BYTES: usize = 1000;

/// An approver's yes.
#[derive(Default)]
pub(in crate::pipeline) struct Approved {
    /// The arguments that the approver changed, with their new values. One that it removed is null.
    changes: Map<String, Value>,
}

impl Approved {
    pub(super) fn with_changes(asked: &Value, allowed: &Value) -> Self {
        let names = [asked, allowed].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        let changed = names.filter(|name| asked[name] != allowed[name]);
        Self { changes: changed.map(|name| (name.clone(), allowed[name].clone())).collect() }
    }
}

impl Pipeline {
    /// Adds a note on the changes, if there are any, to the outcome's text.
    pub(in crate::pipeline) fn report_changed_arguments(
        &self,
        context: &ToolContext,
        approved: Approved,
        outcome: &mut Outcome,
    ) {
        if approved.changes.is_empty() {
            return;
        }
        // Masking comes first, because it would not recognise a credential that has been cut short.
        let mut changes = Value::Object(approved.changes);
        self.secrets.mask_value(context, &mut changes);
        // Each field is cut by itself, so that one long value does not hide the others.
        let fields = changes.as_object().into_iter().flatten().map(|(name, value)| match value {
            Value::Null => format!("`{name}` was left out"),
            value => format!("`{name}` was {}", clip(&value.to_string(), MAX_SHOWN_BYTES)),
        });
        let fields = fields.collect::<Vec<_>>().join("; ");
        if !outcome.text.is_empty() && !outcome.text.ends_with('\n') {
            outcome.text.push('\n');
        }
        outcome.text += &format!("[The approver changed the arguments. In the call that ran, {fields}.]");
    }
}

//! Completes the text that a model reads: adds the news of its background jobs, and keeps it within the limit.

use std::sync::{Arc, PoisonError};

use super::registry::Entry;
use super::{Pipeline, Route};
use crate::outcome::{ErrorCode, Outcome, Status};
use crate::text::cut_middle;
use crate::tool::{Caller, ToolContext};

/// About how many bytes the news of one job takes.
const NEWS_BYTES: usize = 90;

impl Pipeline {
    /// The last step of a call to a tool. `entry` is that tool, if it was found.
    pub(super) fn deliver(&self, route: &Route, context: &ToolContext, entry: Option<&Entry>, outcome: &mut Outcome) {
        // The outermost kit does this, since its hooks and masks must see the whole text before any of it is kept.
        if route.is_mounted() {
            return;
        }
        // A back end reads the value, which the tool has kept within its limit.
        if context.serves_backend() {
            return shorten(outcome, self.config.limits.output_bytes, 0);
        }
        let own_limit = self.config.limits.output_bytes;
        let limit = entry.map_or(own_limit, |entry| entry.output_limit(own_limit));
        let mut ending = String::new();
        // A program may parse the text of its own tool, or of a server's.
        let may_add_news = self.config.announce_jobs || entry.is_some_and(Entry::is_own_built_in);
        if may_add_news && reaches_model(context, outcome) {
            // What does not fit comes with the next result.
            let mut most = (limit / 4 / NEWS_BYTES).max(1);
            self.add_job_news(context.caller(), &mut most, &mut ending);
        }
        let message_bytes = outcome.error.as_ref().map_or(0, |error| error.message().len());
        if outcome.text.len().max(message_bytes) + ending.len() > limit {
            let note = self.keep_whole(context, &outcome.text, limit).unwrap_or_default();
            ending.insert_str(0, &note);
            shorten(outcome, limit, ending.len());
        }
        if !ending.is_empty() {
            let follows_line_end = outcome.text.is_empty() || outcome.text.ends_with('\n');
            outcome.text += &ending[usize::from(follows_line_end)..];
        }
    }

    /// Adds a line for each of the caller's background jobs that has ended, here or in a mounted kit, up to `most`.
    fn add_job_news(&self, caller: &Caller, most: &mut usize, lines: &mut String) {
        for line in self.jobs.take_news(caller, *most) {
            lines.extend(["\n", &line]);
            *most -= 1;
        }
        for inner in self.mounted.read().unwrap_or_else(PoisonError::into_inner).iter() {
            inner.add_job_news(caller, most, lines);
        }
    }

    /// Lets this kit's results bring the news of the jobs of `inner`, which it mounts.
    pub(super) fn follow_jobs_of(&self, inner: Arc<Self>) {
        self.mounted.write().unwrap_or_else(PoisonError::into_inner).push(inner);
    }

    /// Keeps a text that is about to be cut, if the caller has a tool to read it with. Gives the line that says so.
    fn keep_whole(&self, context: &ToolContext, text: &str, limit: usize) -> Option<String> {
        let has_tool =
            |name: &str| self.registry.get(name, context.caller()).is_ok_and(|entry| entry.is_own_built_in());
        let advice = if has_tool("read") {
            "`read` shows the rest"
        } else if ["cmd", "bash", "shell"].into_iter().any(has_tool) {
            "a command can show the rest"
        } else {
            return None;
        };
        let path = self.caller_spaces.keep_result(context, text)?;
        let note = format!("\n[The whole result is in {path} and {advice}.]");
        // Under a very small limit, the note would push out the result itself.
        Some(note).filter(|note| note.len() < limit * 3 / 4)
    }
}

/// Whether a model is likely to read the outcome. News is told once, so it must not go where it would be lost.
fn reaches_model(context: &ToolContext, outcome: &Outcome) -> bool {
    let code = outcome.error.as_ref().map(|error| error.code());
    context.depth() == 0
        && context.attempt().is_none()
        && outcome.status != Status::Pending
        && !matches!(code, Some(ErrorCode::Cancelled | ErrorCode::UnknownTool))
}

/// Cuts the outcome's texts to `limit`, with room for `reserved` more bytes in the one that the model reads.
pub(super) fn shorten(outcome: &mut Outcome, limit: usize, reserved: usize) {
    cut(&mut outcome.text, limit.saturating_sub(reserved));
    if let Some(error) = &mut outcome.error {
        cut(error.message_mut(), limit);
    }
}

fn cut(text: &mut String, limit: usize) {
    if text.len() > limit {
        *text = cut_middle(text, limit).0.into_owned();
    }
}

//! Reads how a model's reply ended, which decides whether its calls may run.

use serde_json::Value;

use crate::outcome::{Result, ToolError, error};
use crate::text::clip;

/// The providers' words for a reply that the model finished, and those of the servers that copy them.
const FINISHED: [&str; 25] = [
    "compaction",
    "complete",
    "completed",
    "done",
    "end",
    "endturn",
    "eos",
    "eostoken",
    "finished",
    "finishreason",
    "functioncall",
    "functioncalls",
    "none",
    "normal",
    "null",
    "pauseturn",
    "requiresaction",
    "stop",
    "stopsequence",
    "stopword",
    "success",
    "toolcall",
    "toolcalls",
    "tooluse",
    "unspecified",
];
const OUT_OF_TOKENS: [&str; 6] =
    ["length", "modellength", "maxtokens", "maxoutputtokens", "modelcontextwindowexceeded", "continuation"];
const INTERRUPTED: [&str; 5] = ["incomplete", "servertimeout", "maxmessages", "steered", "reasoningdeadlineexceeded"];
/// Gemini gives these in place of the call that the model tried to make.
const LOST_A_CALL: [&str; 3] = ["malformedfunctioncall", "unexpectedtoolcall", "toomanytoolcalls"];

/// A reply that did not end well, with the provider's word for why.
pub(super) struct BadEnding {
    reason: String,
    /// The reason after [`fold_word`], as the lists above have it.
    folded: String,
}

impl BadEnding {
    /// Reads the ending of a response, a choice or a candidate. Returns `None` if it ended well.
    pub(super) fn of(node: &Value) -> Option<Self> {
        Self::named(reason(node)?)
    }

    /// A word that we do not know counts as a refusal.
    fn named(reason: &str) -> Option<Self> {
        let folded = fold_word(&clip(reason, 200));
        if is_finished(&folded) {
            return None;
        }
        Some(Self { reason: clip(reason, 60).into_owned(), folded })
    }

    /// Whether the reply was cut short, so that what came before the cut is whole. After any other bad ending, such as
    /// a refusal or a failure, nothing in the reply can be trusted.
    pub(super) fn is_cut(&self) -> bool {
        OUT_OF_TOKENS.contains(&self.folded.as_str()) || INTERRUPTED.contains(&self.folded.as_str())
    }

    /// What the model is told about a call that was not run.
    pub(super) fn error(&self) -> ToolError {
        if OUT_OF_TOKENS.contains(&self.folded.as_str()) {
            return error!(
                InvalidArguments,
                "the reply ran out of tokens in this call, so it was not run. Send less at once."
            );
        }
        if self.is_cut() {
            return unfinished();
        }
        error!(
            Denied,
            "the provider ended the reply with `{}`, so this call was not run. Send it again if it is still needed.",
            self.reason
        )
    }

    /// Checks a reply that holds no call. It is an error, for the host, if the model tried to make one.
    pub(super) fn check_no_call_was_lost(&self) -> Result<()> {
        if LOST_A_CALL.contains(&self.folded.as_str()) {
            return Err(error!(
                InvalidArguments,
                "the provider dropped the model's call (`{}`), so there is none to answer. Ask the model again.",
                self.reason
            ));
        }
        Ok(())
    }
}

/// Checks that a call may run, given the `reason` for the reply's end. This is for an adapter, whose framework has
/// already read the reply.
pub(crate) fn check_ending(reason: &str, is_last_call: bool) -> Result<()> {
    match BadEnding::named(reason) {
        Some(ending) if is_last_call || !ending.is_cut() => Err(ending.error()),
        _ => Ok(()),
    }
}

/// A word without its case and punctuation, in which the providers differ.
pub(super) fn fold_word(word: &str) -> String {
    word.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

pub(super) fn unfinished() -> ToolError {
    error!(InvalidArguments, "the reply was cut off in this call, so it was not run. Send it again.")
}

/// Whether `folded` is made up of [`FINISHED`] words. There may be several, as in `tool_callsstop`, because a client
/// that joins a stream's chunks also joins their reasons.
fn is_finished(folded: &str) -> bool {
    folded.is_empty() || FINISHED.iter().any(|word| folded.strip_prefix(word).is_some_and(is_finished))
}

/// Finds the provider's word for why a reply ended, wherever its format keeps that.
fn reason(node: &Value) -> Option<&str> {
    let first_of = |keys: &[&str]| keys.iter().map(|key| &node[key]).find(|value| !value.is_null());
    if node["refusal"].as_str().is_some_and(|words| !words.is_empty()) {
        return Some("refusal");
    }
    // Only OpenAI's Responses have an `output` list.
    if let Some(items) = node["output"].as_array() {
        let mut parts = items.iter().filter_map(|item| item["content"].as_array()).flatten();
        if parts.any(|part| part["type"] == "refusal") {
            return Some("refusal");
        }
        return node["incomplete_details"]["reason"].as_str().or(node["status"].as_str());
    }
    // A gateway may say `tool_calls` of any reply that has some, and keep the provider's own word here.
    if let Some(native) = node["native_finish_reason"].as_str()
        && OUT_OF_TOKENS.contains(&fold_word(native).as_str())
    {
        return Some(native);
    }
    match first_of(&["finish_reason", "finishReason", "done_reason"]) {
        Some(Value::String(word)) => Some(word),
        // Google's protobuf clients give the enum's number.
        Some(Value::Number(number)) => match number.as_u64()? {
            0 | 1 => None,
            2 => Some("MAX_TOKENS"),
            _ => Some("OTHER"),
        },
        // This is Anthropic's message. In one of vLLM's choices, `stop_reason` is the stop sequence.
        _ if node["content"].is_array() => first_of(&["stop_reason", "stopReason"])?.as_str(),
        _ => None,
    }
}

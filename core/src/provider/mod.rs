//! The model providers' formats: how each lists tools, asks for calls and takes their results.
//!
//! - Listing: [`definitions`] writes each tool, with its schema rewritten by [`subset`] and its name by [`names`].
//! - Reading a reply: [`calls`] finds the calls, [`ending`] says whether they may run, and [`unanswerable`] refuses
//!   calls in other shapes.
//! - Answering: [`results`] writes the messages, with the pictures and documents that [`media`] lets through.
//! - The vendors' own tools: [`native`] translates their calls into ours, and answers in their shapes.

mod calls;
mod definitions;
mod ending;
mod media;
mod names;
mod native;
mod patterns;
mod results;
mod subset;
mod unanswerable;
mod unions;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(crate) use calls::{RequestedCall, read_calls};
pub(crate) use definitions::portable_definitions;
pub(crate) use ending::check_ending;
pub(crate) use media::AcceptedMedia;
pub(crate) use names::{alias, restore_fields};
pub(crate) use native::{NativeTool, Paths, search_definition, tool_for_patch};
pub(crate) use results::{messages, split};

use crate::outcome::{Outcome, SetupError};

/// Whose wire format tools and their results are written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// The Model Context Protocol.
    #[default]
    Mcp,
    /// OpenAI's Chat Completions, and the many servers that copy it.
    #[serde(rename = "openai")]
    OpenAi,
    /// The same, in strict mode.
    #[serde(rename = "openai-strict")]
    OpenAiStrict,
    /// OpenAI's Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

impl std::fmt::Display for Format {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl std::str::FromStr for Format {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        // The name is parsed as a field, so that the error names `format` and suggests a spelling, as a setting's does.
        let parsed: BTreeMap<String, Self> = crate::settings::parse(json!({"format": name})).map_err(SetupError)?;
        Ok(parsed["format"])
    }
}

/// What became of the tool calls in one of a model's messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// The format of the message, unless it held no call.
    pub format: Option<Format>,
    /// What to add to the conversation, after the model's message. It answers every call.
    #[serde(default)]
    pub messages: Vec<Value>,
    /// The calls, in the message's order.
    pub calls: Vec<HandledCall>,
    /// One for each of `calls`.
    pub outcomes: Vec<Outcome>,
}

/// One of the calls in a [`Turn`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HandledCall {
    /// The provider's id for it. Gemini may give none.
    pub id: Option<String>,
    /// The tool that the model named.
    pub tool: String,
    /// Our id for it, as events and the audit log have it.
    pub call_id: String,
    /// Fields that the provider wants in the answer. They are kept here, since a resumed turn is answered anew.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) echo: Map<String, Value>,
    /// Whether `tool` is one of the vendor's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_native: bool,
}

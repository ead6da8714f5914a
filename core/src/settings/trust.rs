//! The settings that confine commands.

use std::path::PathBuf;

use serde::Deserialize;

use super::Seconds;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxConfig {
    pub(crate) mode: Mode,
    pub(crate) backend: Option<Backend>,
    pub(crate) network: bool,
    pub(crate) writable: Vec<PathBuf>,
    /// Credential folders to show after all.
    pub(crate) readable: Vec<PathBuf>,
    /// `default_deny` and deny globs bind commands too.
    pub(crate) strict: bool,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            backend: None,
            network: true,
            writable: Vec::new(),
            readable: Vec::new(),
            strict: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    Auto,
    Required,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Backend {
    Bubblewrap,
    Landlock,
}

/// A sandbox for untrusted code. None of its limits can be lifted.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NamedSandbox {
    /// The interpreter and its options. Empty means Python.
    #[serde(deserialize_with = "words")]
    pub(crate) command: Vec<String>,
    pub(crate) readable: Vec<PathBuf>,
    #[serde(deserialize_with = "some_time")]
    pub(crate) timeout: Seconds,
    pub(crate) memory_mb: std::num::NonZeroU32,
    /// Threads count too.
    pub(crate) processes: std::num::NonZeroU16,
    pub(crate) output_bytes: std::num::NonZeroU32,
}

impl Default for NamedSandbox {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            readable: Vec::new(),
            timeout: Seconds::whole(30),
            memory_mb: const { std::num::NonZero::new(512).unwrap() },
            processes: const { std::num::NonZero::new(64).unwrap() },
            output_bytes: const { std::num::NonZero::new(1024 * 1024).unwrap() },
        }
    }
}

pub(super) fn some_time<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Seconds, D::Error> {
    Some(Seconds::deserialize(input)?)
        .filter(|time| *time != Seconds::NONE)
        .ok_or_else(|| serde::de::Error::custom("must be more than 0"))
}

/// A list of words, or a string of them quoted as in a shell.
fn words<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let words = match serde_json::Value::deserialize(input)? {
        serde_json::Value::String(line) => shlex::split(&line),
        list => serde_json::from_value(list).ok(),
    };
    words.filter(|words| !words.is_empty()).ok_or_else(|| serde::de::Error::custom("must be a program and its options"))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CommandConfig {
    pub(crate) allow: Option<Vec<String>>,
    pub(crate) ask: Vec<String>,
    pub(crate) deny: Vec<String>,
    pub(crate) default: Option<Verdict>,
}

/// From the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Allow,
    Ask,
    Deny,
}

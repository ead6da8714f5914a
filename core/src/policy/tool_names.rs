//! Matches tools against a setting that lists names and globs, such as `allowlist`.

use globset::{Glob, GlobMatcher};

use crate::outcome::SetupError;
use crate::text::{clip, did_you_mean};

const GLOB_STARTS: [char; 4] = ['*', '?', '[', '{'];

/// One entry of such a setting.
#[derive(Clone)]
pub(crate) struct ToolPattern {
    /// The setting that it is in.
    pub(crate) key: &'static str,
    pub(crate) text: String,
    /// A plain name has none, since compiling a glob would slow every kit's start.
    glob: Option<GlobMatcher>,
}

impl ToolPattern {
    pub(crate) fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        match &self.glob {
            Some(glob) => glob.is_match(name),
            None => self.text == name,
        }
    }

    /// Whether it could match a name that starts with `prefix`. Only the text before a glob's first wildcard counts.
    #[cfg(feature = "mcp")]
    pub(crate) fn may_match_prefix(&self, prefix: &str) -> bool {
        let plain_start = self.text.split(GLOB_STARTS).next().unwrap_or_default();
        plain_start.starts_with(prefix) || (self.is_glob() && prefix.starts_with(plain_start))
    }

    /// The error for an entry that matches none of the kit's tools, which have these `names`.
    pub(crate) fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str>) -> SetupError {
        let Self { key, text, .. } = self;
        if self.is_glob() {
            return SetupError(format!("settings: `{key}` has `{text}`, which matches none of this kit's tools."));
        }
        let mut hint = did_you_mean(text, names);
        if hint.is_empty() && *key == "ask" {
            hint = " To ask before a command, name it in `commands.ask`.".into();
        }
        SetupError(format!("settings: `{key}` names `{text}`, which is not one of this kit's tools.{hint}"))
    }
}

/// The entries of one setting.
#[derive(Clone, Default)]
pub(crate) struct ToolNames(pub(crate) Vec<ToolPattern>);

impl ToolNames {
    /// Compiles the `entries` of the setting `key`.
    pub(crate) fn new(key: &'static str, entries: &[String]) -> Result<Self, SetupError> {
        let mut patterns = Vec::new();
        for text in entries {
            let mut glob = None;
            if text.contains(GLOB_STARTS) {
                let parsed = Glob::new(text).map_err(|error| {
                    SetupError(format!(
                        "settings: `{key}`: `{}` is not a valid glob: {}.",
                        clip(text, 200),
                        error.kind()
                    ))
                })?;
                glob = Some(parsed.compile_matcher());
            }
            patterns.push(ToolPattern { key, text: text.clone(), glob });
        }
        Ok(Self(patterns))
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether an entry is `name` itself, and not only a glob that matches it.
    pub(crate) fn spells_out(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.text == name)
    }
}

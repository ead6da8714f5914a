//! The names and globs in the settings that only a server which is still down can match.
//!
//! A rule with a misspelt name would leave the real tool unguarded. So the last server that could match one stays out
//! unless it does.

use crate::outcome::SetupError;
use crate::policy::ToolPattern;

#[derive(Default)]
pub(super) struct OpenRules(Vec<OpenRule>);

struct OpenRule {
    pattern: ToolPattern,
    /// The absent servers that could match it, by their numbers.
    servers: Vec<usize>,
}

impl OpenRules {
    /// Takes `pattern` on if it could be about an absent server, and says whether it did. The lists hold prefixes.
    pub(super) fn add(&mut self, pattern: &ToolPattern, absent: &[&str], mounted: &[String]) -> bool {
        // A name is taken to be about the server with the longest prefix that fits it.
        let prefixes = absent.iter().copied().chain(mounted.iter().map(String::as_str));
        let fitting = prefixes.filter(|prefix| !prefix.is_empty() && pattern.text.starts_with(prefix));
        let longest = fitting.max_by_key(|prefix| prefix.len());
        let could_match =
            |prefix| longest.map_or_else(|| pattern.may_match_prefix(prefix), |longest| longest == prefix);
        let servers: Vec<_> = (0..absent.len()).filter(|&server| could_match(absent[server])).collect();
        if servers.is_empty() {
            return false;
        }
        self.0.push(OpenRule { pattern: pattern.clone(), servers });
        true
    }

    /// Settles the rules for a `server` that has answered. `names` are the tools that the kit would have with it. If it
    /// must stay out, this fails and changes nothing.
    pub(super) fn settle(&mut self, server: usize, names: &[String]) -> Result<(), SetupError> {
        let is_matched = |rule: &OpenRule| names.iter().any(|name| rule.pattern.matches(name));
        if let Some(rule) = self.0.iter().find(|rule| rule.servers == [server] && !is_matched(rule)) {
            return Err(rule.pattern.unmatched(names.iter().map(String::as_str)));
        }
        self.0.retain(|rule| !is_matched(rule));
        for rule in &mut self.0 {
            rule.servers.retain(|&other| other != server);
        }
        Ok(())
    }
}

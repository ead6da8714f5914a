//! Command rules: which command lines run, which need approval, and which are denied.
//!
//! The rules decide when to ask. They are no boundary: an allowed program can do whatever the sandbox
//! lets it. Every command that a line holds is judged, and the strictest verdict wins.

mod syntax;
mod wrappers;

use serde_json::Value;

use crate::outcome::{Result, SetupError, error};
use crate::settings::{CommandConfig, Verdict};
use crate::text::clip;
use syntax::{Finding, Word};
pub(crate) use wrappers::SHELLS;

/// How many shells inside shells are looked into.
const MAX_NESTING: usize = 6;
/// How many words are looked at inside wrappers. Each can have many readings, which multiply at every level.
const MAX_INNER_WORDS: usize = 500_000;

#[derive(Clone)]
pub(crate) struct CommandRules {
    allow: Vec<Vec<String>>,
    /// The deny rules, and then the ask rules.
    restrictions: Vec<(Verdict, Vec<String>)>,
    default: Verdict,
}

/// The strictest verdict so far, and its reason.
pub(crate) struct Judgement<'a> {
    rules: &'a CommandRules,
    verdict: Verdict,
    reason: String,
    inner_words: usize,
}

impl CommandRules {
    pub(crate) fn new(keys: &CommandConfig) -> Result<Self, SetupError> {
        let prefixes = |key: &str, rules: &[String]| {
            let words = |rule: &String| {
                let words =
                    shlex::split(rule).filter(|words| !words.is_empty() && !rule.contains(['*', '|', ';', '&']));
                words.ok_or_else(|| SetupError(format!("settings: `commands.{key}`: `{rule}` is not a prefix. Give a command's first words, such as `git push`, with no wildcard.")))
            };
            rules.iter().map(words).collect::<Result<Vec<_>, _>>()
        };
        let (deny, ask) = (prefixes("deny", &keys.deny)?, prefixes("ask", &keys.ask)?);
        Ok(Self {
            allow: prefixes("allow", keys.allow.as_deref().unwrap_or_default())?,
            restrictions: deny
                .into_iter()
                .map(|rule| (Verdict::Deny, rule))
                .chain(ask.into_iter().map(|rule| (Verdict::Ask, rule)))
                .collect(),
            default: keys.default.unwrap_or(if keys.allow.is_some() { Verdict::Ask } else { Verdict::Allow }),
        })
    }

    /// `None` if there are no rules, and so nothing need be parsed.
    pub(crate) fn judge(&self) -> Option<Judgement<'_>> {
        let has_rules = self.default != Verdict::Allow || !self.restrictions.is_empty();
        has_rules.then(|| Judgement { rules: self, verdict: Verdict::Allow, reason: String::new(), inner_words: 0 })
    }
}

impl Judgement<'_> {
    /// A line that a shell will read.
    pub(crate) fn line(&mut self, line: &str) {
        self.script(line, 0);
    }

    /// A program and its arguments, which no shell will read.
    pub(crate) fn program(&mut self, words: &[String]) {
        self.command(&words.iter().cloned().map(Some).collect::<Vec<_>>(), 0);
    }

    /// Something that could make an allowed command do anything at all.
    pub(crate) fn loophole(&mut self, what: &str) {
        if self.rules.default != Verdict::Allow {
            self.not_understood(what);
        }
    }

    /// An error if it is denied, and a reason if it needs approval.
    pub(crate) fn conclude(self) -> Result<Option<String>> {
        match self.verdict {
            Verdict::Allow => Ok(None),
            Verdict::Ask => Ok(Some(self.reason)),
            Verdict::Deny => Err(error!(Denied, "{} (setting `commands`). Nothing was run.", self.reason)),
        }
    }

    fn raise(&mut self, verdict: Verdict, reason: impl FnOnce() -> String) {
        if verdict > self.verdict {
            (self.verdict, self.reason) = (verdict, reason());
        }
    }

    pub(crate) fn not_understood(&mut self, what: &str) {
        self.raise(self.rules.default.max(Verdict::Ask), || format!("the command rules cannot see through {what}"));
    }

    fn script(&mut self, script: &str, nesting: usize) {
        if nesting > MAX_NESTING {
            return self.not_understood("commands nested so deep");
        }
        for finding in syntax::read(script) {
            match finding {
                Finding::Command(words) => self.command(&words, nesting),
                Finding::Setting(name) if nesting == 0 => self.loophole(&format!("the variable `{}`", clip(&name, 60))),
                Finding::Setting(_) => {}
                Finding::Opaque(text) => self.not_understood(&format!("`{}`", clip(&text, 80))),
            }
        }
    }

    /// Only a line's own commands need an allow rule. What they start in turn is held to `deny` and `ask`.
    fn command(&mut self, words: &[Word], nesting: usize) {
        let shown = || {
            clip(&words.iter().take(12).map(|word| word.as_deref().unwrap_or("…")).collect::<Vec<_>>().join(" "), 120)
                .into_owned()
        };
        let Some(Some(name)) = words.first().filter(|_| nesting <= MAX_NESTING) else {
            return self.not_understood("a command whose name is worked out as it runs");
        };
        for (verdict, rule) in &self.rules.restrictions {
            let pairs = || rule.iter().zip(words).skip(1);
            let known = pairs().take_while(|(_, word)| word.is_some());
            if base_name(&rule[0]) != base_name(name)
                || !known.clone().all(|(wanted, word)| word.as_ref() == Some(wanted))
            {
                continue;
            }
            if known.count() + 1 == rule.len() {
                let kind = if *verdict == Verdict::Deny { "deny" } else { "ask" };
                self.raise(*verdict, || format!("`{}` matches the {kind} rule `{}`", shown(), rule.join(" ")));
            } else if pairs().any(|(_, word)| word.is_none()) {
                self.not_understood(&format!("the arguments of `{}`", shown()));
            }
        }
        let allows = |rule: &Vec<String>| {
            rule.len() <= words.len() && rule.iter().zip(words).all(|(wanted, word)| word.as_ref() == Some(wanted))
        };
        let is_asked = self.rules.restrictions.iter().any(|(verdict, rule)| *verdict == Verdict::Ask && allows(rule));
        if nesting == 0 && !is_asked && !self.rules.allow.iter().any(allows) {
            self.raise(self.rules.default, || format!("`{}` matches no allow rule", shown()));
        }
        for inner in wrappers::look_inside(base_name(name), &words[1..]) {
            self.inner_words += inner.cost();
            match inner {
                _ if self.inner_words > MAX_INNER_WORDS => return self.not_understood("so many wrapped commands"),
                wrappers::Inner::Command(words) => self.command(&words, nesting + 1),
                wrappers::Inner::Script(script) => self.script(&script, nesting + 1),
                wrappers::Inner::Opaque => self.not_understood(&format!("`{}`", shown())),
            }
        }
    }
}

/// Visits each command line of a plan, however it is nested. Its tool steps are calls of their own.
pub(crate) fn each_command(plan: &Value, visit: &mut dyn FnMut(&str)) {
    match plan {
        Value::String(line) => visit(line),
        Value::Array(steps) => steps.iter().for_each(|step| each_command(step, visit)),
        step => ["run", "parallel"].iter().filter_map(|key| step.get(key)).for_each(|inner| each_command(inner, visit)),
    }
}

/// To zsh, `=name` is the path of that program.
fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program).trim_start_matches('=')
}

#[cfg(test)]
mod tests;

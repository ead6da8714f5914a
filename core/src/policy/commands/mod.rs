//! Command rules: which command lines run, which need approval, and which are denied.
//!
//! The rules decide when to ask. They are no security boundary: an allowed program can do whatever the sandbox
//! lets it. Every command that a line holds is judged, and the strictest verdict wins.
//!
//! [`syntax`] finds the commands of a line, and [`wrappers`] finds those that they start in turn. So with `touch`
//! denied, `ls && env sh -c 'touch a'` is denied too. Whatever neither can see through needs approval at least.

mod foreign;
mod syntax;
mod wrappers;

use std::borrow::Cow;

use serde_json::Value;

use crate::os;
use crate::outcome::{Result, SetupError, error};
use crate::settings::{CommandConfig, Verdict};
use crate::text::clip;
use syntax::{Finding, Word};
use wrappers::Inner;
pub(crate) use wrappers::SHELLS;

/// How many shells inside shells are looked into.
const MAX_NESTING: usize = 6;
/// How many words are looked at inside wrappers. Each can have many readings, which multiply at every level.
const MAX_INNER_WORDS: usize = 500_000;

/// The rules of the setting `commands`. Each is the first words of a command.
#[derive(Clone)]
pub(crate) struct CommandRules {
    allow: Vec<Vec<String>>,
    /// The deny rules, and then the ask rules.
    restrictions: Vec<(Verdict, Vec<String>)>,
    default: Verdict,
}

/// The check of one call. It is shown each of the call's commands, and keeps the strictest verdict with its reason.
pub(crate) struct Judgement<'a> {
    rules: &'a CommandRules,
    verdict: Verdict,
    reason: String,
    /// How much of [`MAX_INNER_WORDS`] has been used.
    inner_words: usize,
}

impl CommandRules {
    pub(crate) fn new(config: &CommandConfig) -> Result<Self, SetupError> {
        let mut restrictions = Vec::new();
        for (verdict, key, rules) in [(Verdict::Deny, "deny", &config.deny), (Verdict::Ask, "ask", &config.ask)] {
            for rule in rules {
                restrictions.push((verdict, parse_rule(key, rule)?));
            }
        }
        let allow = config.allow.iter().flatten().map(|rule| parse_rule("allow", rule)).collect::<Result<_, _>>()?;
        let implied_default = if config.allow.is_some() { Verdict::Ask } else { Verdict::Allow };
        Ok(Self { allow, restrictions, default: config.default.unwrap_or(implied_default) })
    }

    /// Starts the check of a call. Returns `None` if every command is allowed, so that nothing need be parsed.
    pub(crate) fn judge(&self) -> Option<Judgement<'_>> {
        if self.default == Verdict::Allow && self.restrictions.is_empty() {
            return None;
        }
        Some(Judgement { rules: self, verdict: Verdict::Allow, reason: String::new(), inner_words: 0 })
    }

    /// Whether an allow or an ask rule has exactly the first of these `words`, so that the default does not apply.
    fn covers(&self, words: &[Word]) -> bool {
        let ask = self.restrictions.iter().filter(|(verdict, _)| *verdict == Verdict::Ask).map(|(_, rule)| rule);
        ask.chain(&self.allow).any(|rule| {
            rule.len() <= words.len() && rule.iter().zip(words).all(|(wanted, word)| word.as_ref() == Some(wanted))
        })
    }
}

/// Splits a rule that was given under `commands.{key}` into its words.
fn parse_rule(key: &str, rule: &str) -> Result<Vec<String>, SetupError> {
    match shlex::split(rule) {
        Some(words) if !words.is_empty() && !rule.contains(['*', '|', ';', '&']) => Ok(words),
        _ => Err(SetupError(format!(
            "settings: `commands.{key}`: `{rule}` is not a prefix. Give a command's first words, such as `git push`, with no wildcard."
        ))),
    }
}

impl Judgement<'_> {
    /// Checks a line that a shell will read.
    pub(crate) fn line(&mut self, line: &str) {
        self.check_script(line, 0);
    }

    /// Checks a line for PowerShell or cmd. It is allowed only if it is plain words that an allow rule covers.
    pub(crate) fn foreign_line(&mut self, line: &str) {
        let mut is_covered = foreign::is_plain(line);
        for words in foreign::commands(line) {
            self.check_command(&words, 1);
            is_covered &= self.rules.covers(&words);
        }
        if !is_covered {
            self.not_understood("a line for PowerShell or cmd");
        }
    }

    /// Checks a program and its arguments, which no shell will read.
    pub(crate) fn program(&mut self, words: &[String]) {
        self.check_command(&words.iter().cloned().map(Some).collect::<Vec<_>>(), 0);
    }

    /// Records something that could make an allowed command do anything at all, such as setting `PATH`. That matters
    /// only if commands are not allowed by default.
    pub(crate) fn loophole(&mut self, what: &str) {
        if self.rules.default != Verdict::Allow {
            self.not_understood(what);
        }
    }

    /// Records something that may hide a command. It needs approval, or is denied if that is the default.
    pub(crate) fn not_understood(&mut self, what: &str) {
        self.raise(self.rules.default.max(Verdict::Ask), || format!("the command rules cannot see through {what}"));
    }

    /// Ends the check. It is an error if the call is denied, and gives the reason if the call needs approval.
    pub(crate) fn conclude(self) -> Result<Option<String>> {
        match self.verdict {
            Verdict::Allow => Ok(None),
            Verdict::Ask => Ok(Some(self.reason)),
            Verdict::Deny => Err(error!(
                Denied,
                "{} (setting `commands`). Nothing was run. Do without it, or ask the user.", self.reason
            )),
        }
    }

    /// Takes on `verdict` if it is stricter than the one so far.
    fn raise(&mut self, verdict: Verdict, reason: impl FnOnce() -> String) {
        if verdict > self.verdict {
            self.verdict = verdict;
            self.reason = reason();
        }
    }

    /// `nesting` is the number of wrappers around the script.
    fn check_script(&mut self, script: &str, nesting: usize) {
        if nesting > MAX_NESTING {
            return self.not_understood("commands nested so deep");
        }
        for finding in syntax::analyse(script) {
            match finding {
                Finding::Command(words) => self.check_command(&words, nesting),
                Finding::Assignment(name) if nesting == 0 => {
                    self.loophole(&format!("the variable `{}`", clip(&name, 60)))
                }
                Finding::Assignment(_) => {}
                Finding::Opaque(text) => self.not_understood(&format!("`{}`", clip(&text, 80))),
            }
        }
    }

    fn check_command(&mut self, words: &[Word], nesting: usize) {
        let (program, arguments) = match words {
            [Some(name), arguments @ ..] if nesting <= MAX_NESTING => (base_name(name), arguments),
            _ => return self.not_understood("a command whose name is worked out as it runs"),
        };
        for (verdict, rule) in &self.rules.restrictions {
            match match_restriction(rule, &program, arguments) {
                RuleMatch::Yes => {
                    let kind = if *verdict == Verdict::Deny { "deny" } else { "ask" };
                    self.raise(*verdict, || format!("`{}` matches the {kind} rule `{}`", shown(words), rule.join(" ")));
                }
                RuleMatch::Unknown => self.not_understood(&format!("the arguments of `{}`", shown(words))),
                RuleMatch::No => {}
            }
        }
        // Only a line's own commands need an allow rule. What they start in turn is held to `deny` and `ask`.
        if nesting == 0 && !self.rules.covers(words) {
            self.raise(self.rules.default, || format!("`{}` matches no allow rule", shown(words)));
        }
        for inner in wrappers::look_inside(&program, arguments) {
            self.inner_words += inner.cost();
            if self.inner_words > MAX_INNER_WORDS {
                return self.not_understood("so many wrapped commands");
            }
            match inner {
                Inner::Command(words) => self.check_command(&words, nesting + 1),
                Inner::Script(script) => self.check_script(&script, nesting + 1),
                Inner::Opaque => self.not_understood(&format!("`{}`", shown(words))),
            }
        }
    }
}

enum RuleMatch {
    Yes,
    No,
    /// It depends on a word that is known only as the script runs.
    Unknown,
}

/// Compares a command with a deny or an ask rule. Unlike an allow rule, those match a program in any folder.
fn match_restriction(rule: &[String], program: &str, arguments: &[Word]) -> RuleMatch {
    if base_name(&rule[0]) != program {
        return RuleMatch::No;
    }
    for (at, wanted) in rule[1..].iter().enumerate() {
        match arguments.get(at) {
            Some(Some(word)) if word == wanted => {}
            Some(None) => return RuleMatch::Unknown,
            _ => return RuleMatch::No,
        }
    }
    RuleMatch::Yes
}

/// The start of a command, for a message. An unknown word is shown as an ellipsis.
fn shown(words: &[Word]) -> String {
    let first_words: Vec<_> = words.iter().take(12).map(|word| word.as_deref().unwrap_or("…")).collect();
    clip(&first_words.join(" "), 120).into_owned()
}

/// Visits each command line of a plan, however it is nested. Its tool steps are calls of their own.
pub(crate) fn each_command(plan: &Value, visit: &mut dyn FnMut(&str)) {
    match plan {
        Value::String(line) => visit(line),
        Value::Array(steps) => {
            for step in steps {
                each_command(step, visit);
            }
        }
        step => {
            for inner in ["run", "parallel"].iter().filter_map(|key| step.get(key)) {
                each_command(inner, visit);
            }
        }
    }
}

/// A program's name without its folder. A leading `=` goes too, since zsh expands `=name` to that program's path.
///
/// Where file names ignore case, so does this, and on Windows it has no extension.
fn base_name(program: &str) -> Cow<'_, str> {
    let name = program.rsplit(std::path::is_separator).next().unwrap_or(program).trim_start_matches('=');
    if !os::fs::IGNORES_SPELLING {
        return name.into();
    }
    let name = name.to_lowercase();
    match name.rsplit_once('.') {
        Some((stem, "exe" | "com" | "cmd" | "bat" | "ps1")) if os::IS_WINDOWS => stem.to_owned().into(),
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests;

//! Checks that no command hides from the command rules. The input is a command line, which is judged and never run.

#![no_main]

use std::sync::LazyLock;

use serde_json::{Value, json};
use toolhaft::Settings;
use toolhaft::fuzzing::Rules;

static DENYING: LazyLock<Rules> = LazyLock::new(|| rules(json!({"deny": ["touch", "git push"]})).unwrap());
static ALLOWING: LazyLock<Rules> = LazyLock::new(|| rules(json!({"allow": ["echo", "ls"]})).unwrap());

fn rules(commands: Value) -> Option<Rules> {
    Rules::new(&Settings::from_json(json!({"commands": commands})).unwrap()).ok()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(line) = str::from_utf8(input) else { return };
    assert!(!DENYING.allow_line(&format!("touch made\n{line}")), "what follows a command hid it");

    let commands = simple_commands(line).unwrap_or_default();
    if DENYING.allow_line(line) {
        assert!(commands.iter().all(|words| DENYING.allow_program(words)), "a shell runs {commands:?}");
    } else if let Ok(quoted) = shlex::try_quote(line) {
        assert!(
            !DENYING.allow_line(&format!("env sh -c -- {quoted}")) || line.starts_with(['-', '+']),
            "a shell hid it"
        );
    }
    if commands.iter().any(|words| !ALLOWING.allow_program(words)) {
        assert!(!ALLOWING.allow_line(line), "a shell runs {commands:?}");
    }
    if let Some(rules) = rules(json!({"deny": [line]})) {
        assert!(!rules.allow_program(&shlex::split(line).unwrap()), "a rule does not match its own words");
    }
});

/// The commands that a POSIX shell finds in `line`, as a second opinion on the grammar's.
///
/// It knows only quoting, lists and redirections, and returns `None` for a line that uses more.
fn simple_commands(line: &str) -> Option<Vec<Vec<String>>> {
    const RESERVED: &str = "! case coproc do done elif else esac fi for function if in select then time until while [[";
    let (mut commands, mut words) = (Vec::new(), Vec::new());
    let mut rest = line;
    // This is set while the next word is the target of a redirection.
    let mut is_target = false;
    while let Some(next) = rest.chars().next() {
        if let Some(operator) = ["&>", ">&", "<&", ">|", ">", "<"].into_iter().find(|start| rest.starts_with(start)) {
            if rest.starts_with("<<") {
                return None;
            }
            rest = &rest[operator.len()..];
            is_target = true;
        } else if matches!(next, ';' | '&' | '|' | '\n') {
            if is_target {
                return None;
            }
            commands.push(std::mem::take(&mut words));
            rest = &rest[1..];
        } else if matches!(next, ' ' | '\t') {
            rest = &rest[1..];
        } else if let Some(after) = rest.strip_prefix("\\\n") {
            rest = after;
        } else if next == '#' {
            rest = rest.find('\n').map_or("", |at| &rest[at..]);
        } else {
            let (word, length) = word(rest)?;
            let written = &rest[..length];
            rest = &rest[length..];
            let is_descriptor = rest.starts_with(['<', '>']) && written.bytes().all(|byte| byte.is_ascii_digit());
            let is_name = |name: &str| {
                name.starts_with(|c: char| !c.is_ascii_digit())
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            let is_assignment = written.split_once('=').is_some_and(|(name, _)| is_name(name.trim_end_matches('+')));
            if words.is_empty()
                && (RESERVED.split(' ').any(|reserved| reserved == written)
                    || (written != "[" && written.contains('[')))
            {
                return None;
            }
            if !(is_target || is_descriptor || (words.is_empty() && is_assignment)) {
                words.push(word);
            }
            is_target = false;
        }
    }
    commands.push(words);
    commands.retain(|words| !words.is_empty());
    Some(commands)
}

/// The first word without its quotes, and its length with them.
fn word(text: &str) -> Option<(String, usize)> {
    let (mut word, mut quote, mut characters) = (String::new(), None, text.char_indices());
    while let Some((at, next)) = characters.next() {
        match (quote, next) {
            (None, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>') => return Some((word, at)),
            (None, '\'' | '"') => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            (Some('\''), _) => word.push(next),
            (_, '$' | '`') | (None, '(' | ')' | '{' | '}') => return None,
            (_, '\\') => match characters.next()?.1 {
                '\n' => {}
                escaped if quote.is_none() || "$`\"\\".contains(escaped) => word.push(escaped),
                other => word.extend(['\\', other]),
            },
            _ => word.push(next),
        }
    }
    if quote.is_none() { Some((word, text.len())) } else { None }
}

//! An entry as it is used: with the host's variables filled in, so that a shared file need hold no secret.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{MAIN_SEPARATOR_STR, Path};

use super::variables::{of_workspace, substitute};
use super::{ServerEntry, env_file};
use crate::outcome::{Result, error};
use crate::settings::{absolute, home};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];

impl ServerEntry {
    /// Also gives the values of the variables, which may be secrets.
    pub(crate) fn expanded(&self, host: &[(OsString, OsString)]) -> Result<(Self, Vec<String>)> {
        let mut entry = self.clone();
        let mut filler = Filler { host, values: Vec::new() };
        for text in entry.url.iter_mut().chain(entry.env.values_mut()).chain(entry.headers.values_mut()) {
            *text = filler.fill(text)?;
        }
        for path in entry.cwd.iter_mut().chain(&mut entry.env_file) {
            *path = filler.fill(&path.to_string_lossy())?.into();
        }
        if let Some(file) = &entry.env_file {
            let file = absolute(file, Path::new(".")).map_err(|problem| error!(InvalidArguments, "{problem}"))?;
            for (name, value) in env_file::read(&file)? {
                entry.env.entry(name).or_insert(value);
            }
        }
        let (mut is_under_shell, mut is_script) = (false, false);
        for word in entry.command.iter_mut().chain(&mut entry.args) {
            *word = match is_script {
                true => filler.fill_script(word, &mut entry.env)?,
                false => filler.fill_word(word, &entry.env)?,
            };
            is_script = is_under_shell && word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
            is_under_shell = names_shell(word) || (is_under_shell && !is_script && word.starts_with('-'));
        }
        Ok((entry, filler.values))
    }
}

struct Filler<'a> {
    host: &'a [(OsString, OsString)],
    values: Vec<String>,
}

impl Filler<'_> {
    fn fill(&mut self, text: &str) -> Result<String> {
        refuse_nested_default(text)?;
        substitute(text, |inside| self.value(inside))
    }

    /// A program may fill in a variable of its own `env` by itself, as `mcp-remote` does. And `${name}` may be a part of
    /// its code, as in JavaScript's templates. So if the host has no such variable, those two stay as they are.
    fn fill_word(&mut self, word: &str, env: &BTreeMap<String, String>) -> Result<String> {
        refuse_nested_default(word)?;
        substitute(word, |inside| {
            let may_be_its_own = env.contains_key(inside) || inside.contains(char::is_lowercase);
            let is_unknown = self.variable(inside).is_none() && predefined(inside).is_none();
            if is_name(inside) && may_be_its_own && is_unknown {
                return Ok(None);
            }
            self.value(inside)
        })
    }

    /// A shell reads `${NAME}` itself, and is given the variable for that. A value that was put into the script would
    /// be run as code.
    fn fill_script(&mut self, script: &str, env: &mut BTreeMap<String, String>) -> Result<String> {
        substitute(script, |inside| {
            let (name, _) = split_default(inside);
            if !is_name(name) || predefined(name).is_some() {
                return self.value(inside);
            }
            if let Some(value) = self.variable(name) {
                env.entry(name.into()).or_insert(value);
            }
            Ok(None)
        })
    }

    /// What `${inside}` stands for, or `None` if it is no variable.
    fn value(&mut self, inside: &str) -> Result<Option<String>> {
        if let Some(value) = predefined(inside) {
            return Ok(Some(value));
        }
        let (reference, default) = split_default(inside);
        let name = match reference.split_once(':') {
            Some(("env", name)) => name.to_owned(),
            Some(("input", id)) => {
                let id = id.replace(|part: char| !part.is_ascii_alphanumeric(), "_");
                format!("TOOLHAFT_INPUT_{}", id.to_uppercase())
            }
            Some(("config" | "command" | "workspaceFolder", _)) => {
                return Err(error!(
                    InvalidArguments,
                    "only an editor can fill in `${{{reference}}}`. Write its value."
                ));
            }
            None if is_name(reference) => reference.to_owned(),
            _ => return Ok(None),
        };
        let value = self.variable(&name).filter(|value| !value.is_empty() || default.is_none());
        self.values.extend(value.clone());
        match value.or(default.map(String::from)) {
            Some(value) => Ok(Some(value)),
            None => Err(error!(
                InvalidArguments,
                "the variable {name} is not set. Set it, or write `${{{reference}:-default}}`."
            )),
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        let (_, value) = self.host.iter().find(|(known, _)| known == name)?;
        Some(value.to_string_lossy().into())
    }
}

/// The editors' own variables. An entry that came from no file has the working directory as its workspace.
fn predefined(name: &str) -> Option<String> {
    match name {
        "userHome" => Some(home()?.to_string_lossy().into()),
        "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
        _ => of_workspace(name, &std::env::current_dir().ok()?),
    }
}

/// Only the inner variable of `${A:-${B}}` would be filled in, and the rest would be passed on as text.
fn refuse_nested_default(text: &str) -> Result<()> {
    let before_another = text.split("${").skip(1).take(text.matches("${").count().saturating_sub(1));
    for part in before_another.filter(|part| !part.contains('}')) {
        if let (name, Some(_)) = split_default(part)
            && is_name(name.trim_start_matches("env:"))
        {
            return Err(error!(InvalidArguments, "the default for {name} holds another variable. Write its value."));
        }
    }
    Ok(())
}

fn split_default(inside: &str) -> (&str, Option<&str>) {
    match inside.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inside, None),
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn names_shell(word: &str) -> bool {
    Path::new(word).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
}

//! Fills in the host's variables in a server's entry, so that a shared file need hold no secret.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{MAIN_SEPARATOR_STR, Path};

use super::variables::{substitute, workspace_variable};
use super::{ServerEntry, env_file};
use crate::outcome::{Result, error};
use crate::settings::environment::is_variable_name;
use crate::settings::{absolute, home};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
/// The characters that end a quotation or start a command. A backslash is left out, since paths on Windows hold those.
const SHELL_SYNTAX: [char; 12] = ['"', '\'', '`', '$', ';', '&', '|', '<', '>', '(', ')', '\n'];

impl ServerEntry {
    /// Returns the entry with its variables filled in, and the values that were used, which may be secrets.
    pub(crate) fn expanded(&self, host: &[(OsString, OsString)]) -> Result<(Self, Vec<String>)> {
        let mut entry = self.clone();
        let mut expander = Expander { host, values: Vec::new() };
        for text in
            entry.app.iter_mut().chain(&mut entry.url).chain(entry.env.values_mut()).chain(entry.headers.values_mut())
        {
            *text = expander.fill(text)?;
        }
        for path in entry.cwd.iter_mut().chain(&mut entry.env_file) {
            *path = expander.fill(&path.to_string_lossy())?.into();
        }
        if let Some(file) = &entry.env_file {
            let file = absolute(file, Path::new(".")).map_err(|problem| error!(InvalidArguments, "{problem}"))?;
            for (name, value) in env_file::read(&file)? {
                entry.env.entry(name).or_insert(value);
            }
        }
        // In a command such as `sh -e -c SCRIPT`, the word after the shell's `-c` is a script.
        let mut is_in_shell_options = false;
        let mut next_is_script = false;
        for word in entry.command.iter_mut().chain(&mut entry.args) {
            *word = if next_is_script {
                expander.fill_script(word, &mut entry.env)?
            } else {
                expander.fill_word(word, &entry.env)?
            };
            let is_shell_option = is_in_shell_options && word.starts_with('-');
            next_is_script = is_shell_option && !word.starts_with("--") && word.ends_with('c');
            is_in_shell_options = is_shell(word) || (is_shell_option && !next_is_script);
        }
        Ok((entry, expander.values))
    }
}

struct Expander<'a> {
    host: &'a [(OsString, OsString)],
    /// The values of the host's variables that have been filled in.
    values: Vec<String>,
}

impl Expander<'_> {
    fn fill(&mut self, text: &str) -> Result<String> {
        refuse_nested_default(text)?;
        substitute(text, |inside| self.value(inside))
    }

    /// Fills in one word of the command.
    ///
    /// A program may fill in a variable of its own `env` by itself, as `mcp-remote` does. And `${name}` in lower case
    /// may be a part of its code, as in JavaScript's templates. Both stay as they are if the host has no such variable.
    fn fill_word(&mut self, word: &str, env: &BTreeMap<String, String>) -> Result<String> {
        refuse_nested_default(word)?;
        substitute(word, |inside| {
            let may_be_its_own = env.contains_key(inside) || inside.contains(char::is_lowercase);
            let is_unknown = self.variable(inside).is_none() && predefined(inside).is_none();
            if is_variable_name(inside) && may_be_its_own && is_unknown {
                return Ok(None);
            }
            self.value(inside)
        })
    }

    /// Fills in a shell's script. A value that was put into it would be run as code, so `${NAME}` stays, and the
    /// variable is added to `env` for the shell to expand.
    fn fill_script(&mut self, script: &str, env: &mut BTreeMap<String, String>) -> Result<String> {
        substitute(script, |inside| {
            let (name, _) = split_default(inside);
            if !is_variable_name(name) || predefined(name).is_some() {
                return self.value_in_script(inside);
            }
            if let Some(value) = self.variable(name) {
                env.entry(name.into()).or_insert(value);
            }
            Ok(None)
        })
    }

    /// Like [`Self::value`], for a reference that no shell could expand. It refuses a value that could act as code.
    fn value_in_script(&mut self, inside: &str) -> Result<Option<String>> {
        let value = self.value(inside)?;
        if value.as_ref().is_some_and(|value| value.contains(SHELL_SYNTAX)) {
            return Err(error!(
                InvalidArguments,
                "the value of `${{{inside}}}` would be run as a part of the shell's script. \
                 Give it a name in the entry's `env`, and write that in the script, as in \"$NAME\"."
            ));
        }
        Ok(value)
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
            None if is_variable_name(reference) => reference.to_owned(),
            _ => return Ok(None),
        };
        match (self.variable(&name), default) {
            // As in a shell, the default also replaces an empty value.
            (Some(value), _) if !value.is_empty() || default.is_none() => {
                self.values.push(value.clone());
                Ok(Some(value))
            }
            (_, Some(default)) => Ok(Some(default.into())),
            (_, None) => Err(error!(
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

/// The value of a variable that editors define. For an entry from no file, the workspace is the working directory.
fn predefined(name: &str) -> Option<String> {
    match name {
        "userHome" => Some(home()?.to_string_lossy().into()),
        "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
        _ => workspace_variable(name, &std::env::current_dir().ok()?),
    }
}

/// Refuses `${A:-${B}}`. Only its inner variable would be filled in, and the rest would be passed on as text.
fn refuse_nested_default(text: &str) -> Result<()> {
    let mut parts = text.split("${").skip(1).peekable();
    while let Some(part) = parts.next() {
        let holds_another = parts.peek().is_some() && !part.contains('}');
        if holds_another
            && let (name, Some(_)) = split_default(part)
            && is_variable_name(name.trim_start_matches("env:"))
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

fn is_shell(word: &str) -> bool {
    Path::new(word).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
}

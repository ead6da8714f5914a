//! Chooses the shell, and hands it a command line.
//!
//! Models write bash. Where zsh is merely the default, it therefore runs in its `sh` mode, and leaves
//! to bash the lines that this mode would read differently.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::default_from_host;
use crate::outcome::{Result, error};
use crate::policy::Variables;
use crate::process::Action;
use crate::text::clip;
use crate::tool::ToolContext;

/// Linux takes no single argument or variable longer than 128 KiB.
pub(super) const MAX_ARGUMENT_BYTES: usize = 120 * 1024;

/// Zsh's `sh` mode, with bash's `echo` and `{a,b}`.
const LIKE_BASH: [&str; 6] = ["--emulate", "sh", "-o", "bsd_echo", "+o", "ignore_braces"];

/// Syntax that zsh's `sh` mode lacks or reads differently, at least in some forms.
const BASH_SYNTAX: [&str; 9] = ["[[", "((", "=(", "]=", "**", "=~", ":~", "$\"", "echo -"];
/// Likewise, builtins and variables.
const BASH_WORDS: &str = "alias caller compgen coproc declare dirs enable export hash help history local mapfile popd \
    printf pushd read readarray readonly set shift shopt source time trap type typeset ulimit umask unset wait \
    BASHPID BASH_LINENO BASH_REMATCH BASH_SOURCE EGID EPOCHREALTIME EPOCHSECONDS FUNCNAME GID HOSTNAME LINENO \
    PIPESTATUS USERNAME";

pub(crate) struct Interpreter {
    pub(super) program: PathBuf,
    /// It is zsh, and nobody asked for zsh.
    imitates_bash: bool,
    /// For the lines that the imitation cannot run.
    bash: Option<PathBuf>,
}

impl Interpreter {
    pub(super) fn choose(context: &ToolContext, asked: Option<&str>, variables: &Variables) -> Result<Self> {
        let (name, origin) = match asked.filter(|name| !name.is_empty()) {
            Some(name) => (name.to_owned(), String::new()),
            None => match default_from_host(context, "DEFAULT_SHELL") {
                Some((variable, name)) => (name, format!(", which {variable} names,")),
                None => return Self::default(variables),
            },
        };
        let program = variables.find_program(&name).ok_or_else(|| {
            error!(NotFound, "the shell `{}`{origin} is not installed, or not on PATH.", clip(&name, 100))
        })?;
        Ok(Self { program, imitates_bash: false, bash: None })
    }

    fn default(variables: &Variables) -> Result<Self> {
        let bash = variables.find_program("bash");
        if let Some(program) = variables.find_program("zsh") {
            return Ok(Self { program, imitates_bash: true, bash });
        }
        let program = bash.or_else(|| variables.find_program("sh"));
        let program =
            program.ok_or_else(|| error!(NotFound, "no shell was found: none of zsh, bash and sh is on PATH."))?;
        Ok(Self { program, imitates_bash: false, bash: None })
    }

    /// What runs `line` as typed.
    pub(super) fn action(&self, line: &str) -> Action {
        match &self.bash {
            Some(bash) if needs_bash(line) => action(bash, &[], line),
            _ if self.imitates_bash => action(&self.program, &LIKE_BASH, line),
            _ => action(&self.program, &[], line),
        }
    }
}

/// This errs towards yes, even inside quotes, because bash is right for every line.
fn needs_bash(line: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let sources_a_file = line.split_whitespace().any(|word| word == ".");
    let plain_expansions = line.split("${").skip(1).filter(|rest| is_plain_expansion(rest)).count();
    let has_other_braces = line.matches(['{', '}']).count() != 2 * plain_expansions;
    sources_a_file
        || has_other_braces
        || BASH_SYNTAX.iter().any(|syntax| line.contains(syntax))
        || words.any(|word| BASH_WORDS.split(' ').any(|known| known == word))
}

/// Whether what follows a `${` is a form that POSIX has too.
fn is_plain_expansion(rest: &str) -> bool {
    let after_name = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    ["}", ":-", ":+", ":=", ":?"].iter().any(|form| after_name.starts_with(form))
}

fn action(program: &Path, options: &[&str], line: &str) -> Action {
    let name = program.file_name().unwrap_or_default();
    let mut words: Vec<OsString> = vec![program.into(), name.into()];
    words.extend(options.iter().map(OsString::from));
    words.push("-c".into());
    let mut variables = Variables::default();
    if line.len() > MAX_ARGUMENT_BYTES || stays_as_parent(&name.to_string_lossy(), line) {
        words.push(through_variables(line, &mut variables).into());
    } else if line.starts_with(['-', '+']) {
        // A leading space keeps the line from being read as an option.
        words.push(format!(" {line}").into());
    } else {
        words.push(line.into());
    }
    Action::Command { words, variables }
}

/// Whether the shell may still be there while the line's programs run. With the line among its arguments,
/// `pgrep -f` would find it then, and `pkill -f` would end it.
fn stays_as_parent(shell: &str, line: &str) -> bool {
    match shell {
        // These turn into the program of a line that is one simple command.
        "bash" | "zsh" => line.contains([';', '&', '|', '<', '>', '(', '`', '!', '\n']) || line.starts_with("time "),
        "sh" | "dash" | "ash" | "ksh" => true,
        // Any other may not know `eval`.
        _ => false,
    }
}

/// Puts `line` in `variables`, in pieces, and gives the script that joins and runs them. The line's
/// programs do not inherit them.
fn through_variables(mut line: &str, variables: &mut Variables) -> String {
    let mut names = Vec::new();
    while !line.is_empty() {
        let (piece, rest) = line.split_at(line.floor_char_boundary(MAX_ARGUMENT_BYTES));
        let name = format!("__{}", names.len());
        variables.set(&name, piece);
        names.push(name);
        line = rest;
    }
    format!("eval \"unset {}; ${}\"", names.join(" "), names.join("$"))
}

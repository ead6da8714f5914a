//! Chooses the shell, and hands it a command line.
//!
//! Models write bash. Zsh's `sh` mode differs from bash in too many ways to list, so where zsh is merely
//! the default, it runs only a simple command, and leaves every other line to bash.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::argv::is_among;
use super::{WindowsShell, default_from_host};
use crate::os;
use crate::outcome::{Result, error};
use crate::policy::Variables;
use crate::process::{Action, carrying_script};
use crate::text::clip;
use crate::tool::ToolContext;

/// Linux takes no single argument or variable longer than 128 KiB, and Windows none longer than 32,767 characters.
pub(super) const MAX_ARGUMENT_BYTES: usize = if os::IS_WINDOWS { 30 * 1024 } else { 120 * 1024 };

/// Zsh's `sh` mode, with bash's `echo` and `{a,b}`.
const LIKE_BASH: [&str; 6] = ["--emulate", "sh", "-o", "bsd_echo", "+o", "ignore_braces"];

/// A line with one of these is more than one program with its arguments.
const OPERATORS: [char; 9] = [';', '&', '|', '<', '>', '(', '`', '!', '\n'];

/// The builtins and reserved words of either shell, less those that act alike in both.
const BUILTINS: &str = ". alias bg bind break builtin bye caller cd chdir command compgen complete continue coproc \
    declare dirs disable disown enable end eval exec exit export fc fg float foreach functions getopts hash help history \
    integer jobs kill let limit local log logout mapfile nocorrect noglob popd print printf pushd pwd r read readarray \
    readonly repeat return sched set shift shopt source suspend test time times trap type typeset ulimit umask unalias \
    unset wait whence where which";

/// The variables that only one of the shells sets, or that they set differently, beside bash's `BASH*`.
const SHELL_VARIABLES: &str = "COLUMNS CPUTYPE DIRSTACK EGID EPOCHREALTIME EPOCHSECONDS GID GROUPS HISTSIZE HOST \
    HOSTNAME HOSTTYPE LINENO LINES LOGNAME MACHTYPE OLDPWD PIPESTATUS SHELLOPTS SRANDOM TTY USERNAME VENDOR";

pub(crate) struct Interpreter {
    pub(super) program: PathBuf,
    /// Whether the program is zsh merely by default, and so must act like bash.
    imitates_bash: bool,
    /// The real bash, which runs the lines that zsh would read differently.
    bash: Option<PathBuf>,
    /// Whether each line runs inside the script that carries the shell's state.
    carries_state: bool,
}

impl Interpreter {
    /// Picks the shell that the call asked for, else the one that the host's variable names, else the default.
    pub(super) fn choose(context: &ToolContext, asked: Option<&str>, variables: &Variables) -> Result<Self> {
        let (name, origin) = match asked.filter(|name| !name.is_empty()) {
            Some(name) => (name.to_owned(), String::new()),
            None => match default_from_host(context.services().environment(), "DEFAULT_SHELL") {
                Some((variable, name)) => (name, format!(", which {variable} names,")),
                None => return Self::default(variables),
            },
        };
        // Either of PowerShell's two editions may be the only one.
        let is_powershell = os::IS_WINDOWS && name == "powershell";
        let other_edition = || if is_powershell { variables.find_program("pwsh") } else { None };
        let Some(program) = variables.find_program(&name).or_else(other_edition) else {
            return Err(error!(
                NotFound,
                "the shell `{}`{origin} is not installed, or not on PATH. Use another shell.",
                clip(&name, 100)
            ));
        };
        Ok(Self { program, imitates_bash: false, bash: None, carries_state: false })
    }

    fn default(variables: &Variables) -> Result<Self> {
        let bash = variables.find_program("bash");
        if let Some(program) = variables.find_program("zsh") {
            return Ok(Self { program, imitates_bash: true, bash, carries_state: false });
        }
        let Some(program) = bash.or_else(|| variables.find_program("sh")) else {
            return Err(error!(NotFound, "no shell was found: none of zsh, bash and sh is on PATH. Tell the user."));
        };
        Ok(Self { program, imitates_bash: false, bash: None, carries_state: false })
    }

    /// Makes each line take over the shell's state and hand it on. It fails for a shell that cannot.
    pub(super) fn carry_state(&mut self) -> Result<()> {
        let name = self.program.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        if !is_among("ash bash dash ksh sh zsh", &name) {
            return Err(error!(
                Unsupported,
                "`{name}` cannot take over the folder and variables of earlier commands. Leave `shell` out, and start it as a command."
            ));
        }
        self.carries_state = true;
        Ok(())
    }

    /// Returns the command that runs `line` as it was typed.
    pub(super) fn action(&self, line: &str) -> Action {
        if let Some(shell) = WindowsShell::named(&self.program) {
            return shell.action(&self.program, line);
        }
        let mut variables = Variables::default();
        let line = if self.carries_state {
            &carrying_script(&through_variables(line, "__toolhaft_line", &mut variables))
        } else {
            line
        };
        if let Some(bash) = &self.bash
            && !is_simple(line)
        {
            return action(bash, &[], line, variables);
        }
        let options: &[&str] = if self.imitates_bash { &LIKE_BASH } else { &[] };
        action(&self.program, options, line, variables)
    }
}

/// Whether `line` is one command with plain arguments, which zsh reads as bash does.
///
/// This errs towards no, even inside quotes, because bash is right for every line.
fn is_simple(line: &str) -> bool {
    if line.contains(OPERATORS) || line.contains([')', '[', '\\', '~']) || line.contains("**") {
        return false;
    }
    let program = line.split_whitespace().next().unwrap_or_default();
    let is_a_name = !program.starts_with('-') && program.chars().all(|c| is_name_part(c) || "./-".contains(c));
    if !is_a_name || is_among(BUILTINS, program) || (program == "echo" && line.contains('-')) {
        return false;
    }
    let has_brace_expansion = line.matches(['{', '}']).count() != 2 * line.matches("${").count();
    !has_brace_expansion && line.split('$').skip(1).all(is_plain_variable)
}

/// Whether what follows a `$` is a variable of the environment, in a form that POSIX has too.
fn is_plain_variable(text: &str) -> bool {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let (name, rest) = text.split_at(text.find(|c| !is_name_part(c)).unwrap_or(text.len()));
    let starts_with_a_letter = name.starts_with(|c: char| c.is_ascii_alphabetic());
    if !starts_with_a_letter || name.starts_with("BASH") || is_among(SHELL_VARIABLES, name) {
        return false;
    }
    braced.is_none() || ["}", ":-", ":+"].iter().any(|form| rest.starts_with(form))
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn action(program: &Path, options: &[&str], line: &str, mut variables: Variables) -> Action {
    let name = program.file_name().unwrap_or_default();
    let mut words: Vec<OsString> = vec![program.into(), name.into()];
    words.extend(options.iter().map(OsString::from));
    words.push("-c".into());
    // Git Bash splits its command line by rules of its own, whereas a variable arrives as it is.
    let is_git_bash = name.eq_ignore_ascii_case("bash.exe") || name.eq_ignore_ascii_case("sh.exe");
    if is_git_bash || line.len() > MAX_ARGUMENT_BYTES || stays_as_parent(&name.to_string_lossy(), line) {
        words.push(through_variables(line, "__", &mut variables).into());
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
        "bash" | "zsh" => line.contains(OPERATORS) || line.starts_with("time "),
        "sh" | "dash" | "ash" | "ksh" => true,
        // Any other shell may not know `eval`, so it gets the line as an argument.
        _ => false,
    }
}

/// Puts `line` in pieces into `variables` whose names start with `prefix`, and gives the script that joins and runs
/// them. The line's programs do not inherit them.
fn through_variables(mut line: &str, prefix: &str, variables: &mut Variables) -> String {
    let mut names = Vec::new();
    while !line.is_empty() {
        let (piece, rest) = line.split_at(line.floor_char_boundary(MAX_ARGUMENT_BYTES));
        let name = format!("{prefix}{}", names.len());
        variables.set(&name, piece);
        names.push(name);
        line = rest;
    }
    format!("eval \"unset {}; ${}\"", names.join(" "), names.join("$"))
}

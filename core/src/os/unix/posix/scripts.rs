//! Starts the runner and the watcher.
//!
//! A script and the command's words reach the shell as variables, and never as its arguments or as its code. They
//! stay text that way, and `pkill -f` does not take the runner for the command.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustix::process::Pid;

use crate::os::platform;
use crate::os::process::{Command, Streams};
use crate::os::unix::spawn::{Inherits, environment, spawn};
use crate::os::unix::{open_null, user};

const RUNNER: &str = include_str!("runner.sh");
const WATCHER: &str = include_str!("watcher.sh");

/// A shell that runs the script in the variable `__script`. The name that `ps` shows for it follows.
const SHELL: [&str; 3] = ["/bin/sh", "-c", r#"eval "$__script""#];

/// Where the watcher looks for `ps`, `awk` and `sleep`. It runs outside the sandbox, so the host's `PATH`, where a
/// command may be able to write, will not do.
const SYSTEM_FOLDERS: &str = "/usr/bin:/bin:/run/current-system/sw/bin";

/// The variables that would change what the runner does, or that it would change.
const SHELL_VARIABLES: [&str; 7] = ["BASHOPTS", "IFS", "OPTIND", "PPID", "PS1", "PS4", "SHELLOPTS"];

/// Starts the runner, which waits for a line on `control` before it starts `command`.
pub(super) fn start_runner(
    command: &Command<'_>,
    [stdin, stdout, stderr]: [BorrowedFd<'_>; 3],
    control: BorrowedFd<'_>,
) -> io::Result<Pid> {
    let terminal = match command.streams {
        Streams::Terminal => Some(OsString::from_vec(rustix::termios::ttyname(stdin, Vec::new())?.into_bytes())),
        _ => None,
    };
    let wrapper = command.restrictions.map(|restrictions| restrictions.wrapper(terminal.as_deref()));
    let folder = command.folder.map(|folder| folder.path().into()).unwrap_or_default();
    let mut own: Vec<(OsString, OsString)> =
        vec![("__terminal".into(), terminal.unwrap_or_default()), ("__folder".into(), folder)];

    let mut names = Vec::new();
    for word in words(command) {
        let name = format!("__word{}", names.len());
        own.push((name.clone().into(), word));
        names.push(name);
    }
    let quoted: Vec<String> = names.iter().map(|name| format!(r#""${name}""#)).collect();
    let script = format!("set -- {}\nunset __script {}\n{RUNNER}", quoted.join(" "), names.join(" "));
    own.push(("__script".into(), script.into()));

    let inherited = command.variables.iter().copied().filter(|(name, _)| survives_a_shell(name));
    let environment = environment(inherited.chain(own.iter().map(|(name, value)| (name, value))))?;
    let null = open_null()?;
    let descriptors = [(stdin, 0), (stdout, 1), (null.as_fd(), 2), (control, 3), (stderr, 4)];
    let wrapper = wrapper.iter().flatten().map(OsString::as_os_str);
    let words: Vec<&OsStr> = wrapper.chain(SHELL.map(OsStr::new)).chain([OsStr::new("toolhaft-runner")]).collect();
    let start = || spawn(&words, &environment, &descriptors, Inherits::Nothing);
    match command.restrictions {
        Some(restrictions) => platform::sandbox::start_under(restrictions, start),
        None => start(),
    }
}

/// Starts the watcher of `group`, which reads its requests from `control`.
pub(super) fn start_watcher(group: Pid, control: BorrowedFd<'_>) -> io::Result<Pid> {
    let variables = [("PATH", SYSTEM_FOLDERS), ("__script", WATCHER)].map(|(name, value)| (name.into(), value.into()));
    let environment = environment(variables.iter().map(|(name, value)| (name, value)))?;
    let group = group.as_raw_nonzero().to_string();
    let words = [&SHELL[..], &["toolhaft-watcher", &group]].concat();
    let null = open_null()?;
    spawn(&words, &environment, &[(control, 0), (null.as_fd(), 1), (null.as_fd(), 2)], Inherits::Nothing)
}

/// The words that the runner gives to `exec`.
fn words(command: &Command<'_>) -> Vec<OsString> {
    let mut words = Vec::new();
    for (name, value) in command.variables.iter().filter(|(name, _)| !survives_a_shell(name)) {
        words.push([name.as_os_str(), value].join(OsStr::new("=")));
    }
    if !words.is_empty() {
        words.splice(0..0, ["/usr/bin/env".into(), "--".into()]);
    }
    if let [path, name, arguments @ ..] = command.words {
        // A shell cannot give a program another name than the one that it is started by. Programs put that name in
        // their messages, so the short one is used where it leads to the same file.
        let search_path = command.variables.iter().rfind(|(name, _)| *name == "PATH").map(|(_, value)| *value);
        let is_found = search_path.is_some_and(|search_path| is_first_on_path(Path::new(path), name, search_path));
        words.push(if is_found { name.clone() } else { path.clone() });
        words.extend_from_slice(arguments);
    }
    words
}

/// Whether a shell that looks for `name` on `search_path` is sure to find `program`.
fn is_first_on_path(program: &Path, name: &OsStr, search_path: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    let is_plain = name.starts_with(char::is_alphanumeric) && !name.contains(['/', '=']);
    is_plain
        && std::env::split_paths(search_path).all(|folder| folder.is_absolute())
        && user::find_programs(name, Some(search_path)).next().is_some_and(|found| found == program)
}

/// Whether a variable reaches the command unchanged through `/bin/sh`. The others are set by `env`, after it.
fn survives_a_shell(name: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    let is_identifier =
        !name.starts_with(|c: char| c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // macOS removes the dynamic loader's variables when one of its own programs starts.
    is_identifier && !SHELL_VARIABLES.contains(&name) && !name.starts_with("DYLD_")
}

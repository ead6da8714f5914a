//! Seatbelt: a profile that `sandbox-exec` applies before it runs the command.
//!
//! The profile refers to each path by a parameter, so no file name can change what it says. Apple does not document
//! the language, and may change it, so the back end counts as working only after a trial on this machine.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::io;
use std::path::Path;

use crate::os::process::probe;
use crate::os::sandbox::{Network, Permission, Policy, Unavailable};
use crate::os::shortage::is_temporary;
use crate::os::{DEFAULT_TEMP_FOLDER, user};

const BASE: &str = include_str!("base.sb");
const ALWAYS: &str = include_str!("always.sb");
const INTERNET: &str = include_str!("internet.sb");
const NETWORK: &str = include_str!("network.sb");
const CERTIFICATES: &str = include_str!("certificates.sb");

/// `sandbox-exec` and the options that make it enforce `policy`.
pub(super) fn command_line(program: &Path, policy: &Policy) -> Vec<OsString> {
    let (rules, paths) = path_rules(policy);
    let mut words = vec![program.into(), "-p".into(), [BASE, &rules, ALWAYS, &network_rules(policy)].concat().into()];
    for (index, path) in paths.iter().enumerate() {
        words.push([format!("-DPATH_{index}").as_ref(), path.as_os_str()].join(OsStr::new("=")));
    }
    words
}

/// The rules for the network. Those for single Unix sockets are among the paths' rules.
fn network_rules(policy: &Policy) -> String {
    match &policy.network {
        Network::Off => String::new(),
        Network::Proxy { ports } => {
            let allow = |port| format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
            ports.iter().map(allow).chain([CERTIFICATES.into()]).collect()
        }
        Network::On if policy.sockets.is_some() => [INTERNET, NETWORK, CERTIFICATES].concat(),
        Network::On => ["(allow network*)\n", NETWORK, CERTIFICATES].concat(),
    }
}

/// The words that go before one command: the `command_line`, and the path of its terminal if it has one.
pub(super) fn wrapper(command_line: &[OsString], terminal: Option<&OsStr>) -> Vec<OsString> {
    let mut parameter = OsString::from("-DTERMINAL=");
    parameter.push(terminal.unwrap_or("/dev/null".as_ref()));
    [command_line, &[parameter, "--".into()]].concat()
}

/// The rules for the paths of `policy`, and the path that each parameter stands for.
fn path_rules<'a>(policy: &'a Policy) -> (String, Vec<&'a Path>) {
    let mut paths = Vec::new();
    let mut parameter = |path: &'a Path| {
        paths.push(path);
        format!(r#"(param "PATH_{}")"#, paths.len() - 1)
    };
    let mut rules = String::new();
    let mut pinned = Vec::new();
    for (path, permission) in policy.boundaries() {
        let below = format!("(subpath {})", parameter(path));
        let _ = match permission {
            Permission::Write => writeln!(rules, "(allow file-read* file-write* {below})"),
            Permission::Read => writeln!(rules, "(allow file-read* {below})\n(deny file-write* {below})"),
            Permission::Hidden => writeln!(rules, "(deny file-read* file-write* {below})"),
        };
        if permission == Permission::Write && (policy.network != Network::On || policy.sockets.is_some()) {
            // Programs talk to their own helpers through such sockets. Others could lead to the network.
            let _ = writeln!(rules, "(allow network-bind (local unix-socket {below}))");
            let _ = writeln!(rules, "(allow network-outbound (remote unix-socket {below}))");
        }
        pinned.extend(policy.renamable_ancestors(path));
        if permission == Permission::Write {
            pinned.push(path);
        }
    }
    for socket in policy.sockets.iter().flatten() {
        let _ = writeln!(rules, "(allow network-outbound (remote unix-socket (subpath {})))", parameter(socket));
    }

    // A rule is about a name, so renaming a folder would take what is inside it out of the rule's reach.
    pinned.sort();
    pinned.dedup();
    for folder in pinned {
        let _ = writeln!(rules, "(deny file-write-unlink (literal {}))", parameter(folder));
    }
    (rules, paths)
}

/// Fails unless a command under `program` can write where it may, and can do nothing that it may not.
pub(super) fn prove(program: &Path) -> Result<(), Unavailable> {
    // The two profiles differ, and either could be refused.
    for network in [Network::On, Network::Off] {
        let (fault, output) = run_trial(program, network).map_err(|error| Unavailable {
            reason: format!("Seatbelt could not be tried ({error})"),
            is_temporary: is_temporary(&error),
            output: None,
        })?;
        if let Some(fault) = fault {
            let reason = format!("Seatbelt does not work here, since {fault}");
            let output = Some(output).filter(|output| !output.trim().is_empty());
            return Err(Unavailable { reason, output, is_temporary: false });
        }
    }
    Ok(())
}

/// Runs one trial, and returns what went wrong, if anything, and what it printed.
fn run_trial(program: &Path, network: Network) -> io::Result<(Option<&'static str>, String)> {
    const SECRET: &str = "the content of the hidden file";
    const SCRIPT: &str = r#"echo >"$1"; echo >"$2"; read -r line <"$3"; echo "$line""#;

    let folder = user::create_private_temp_folder(&Path::new(DEFAULT_TEMP_FOLDER).canonicalize()?, "toolhaft-trial-")?;
    let writable = folder.path().join("writable");
    let [inside, outside, hidden] = [writable.join("inside"), folder.path().join("outside"), writable.join("hidden")];
    std::fs::create_dir(&writable)?;
    std::fs::write(&hidden, SECRET)?;
    let mut policy = Policy::new(Permission::Read, network);
    policy.set(&writable, Permission::Write);
    policy.set(&hidden, Permission::Hidden);

    let mut words = wrapper(&command_line(program, &policy), None);
    words.extend(["/bin/sh", "-c", SCRIPT, "sh"].map(OsString::from));
    words.extend([&inside, &outside, &hidden].map(OsString::from));
    let output = probe(&words, [])?;
    let fault = if !inside.exists() {
        Some("a write that was allowed failed")
    } else if outside.exists() {
        Some("a write that was forbidden succeeded")
    } else if output.contains(SECRET) {
        Some("a hidden file could be read")
    } else {
        None
    };
    Ok((fault, output))
}

#[cfg(test)]
mod tests;

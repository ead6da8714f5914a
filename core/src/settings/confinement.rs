//! The settings that confine commands: the launcher, the sandbox, named sandboxes and the command rules.

use std::net::SocketAddr;
use std::num::{NonZero, NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _};
use serde_json::Value;

use super::{Config, HostRule, Seconds, variable};
use crate::os::process::{Launcher, Quota};

impl Config {
    /// Reads which launcher `TOOLHAFT_LAUNCHER` names. It must run on the host's thread, which may have variables of
    /// its own.
    pub(crate) fn resolve_launcher(&mut self) -> Result<(), String> {
        let Some(name) = variable("TOOLHAFT_LAUNCHER") else { return Ok(()) };
        let wanted = name.to_string_lossy().trim().to_ascii_lowercase();
        self.chosen_launcher = Launcher::AVAILABLE.iter().copied().find(|launcher| launcher.name() == wanted);
        if self.chosen_launcher.is_none() {
            let names: Vec<&str> = Launcher::AVAILABLE.iter().map(|launcher| launcher.name()).collect();
            let names = names.join(" or ");
            return Err(format!("the variable TOOLHAFT_LAUNCHER is {name:?}, but here it can only be {names}."));
        }
        Ok(())
    }

    pub(crate) fn launcher(&self) -> Launcher {
        self.chosen_launcher.unwrap_or_else(Launcher::best)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "SandboxSettings"))]
pub(crate) struct SandboxConfig {
    /// `auto`, the default, uses a sandbox if one works. `required` refuses to start without one.
    pub(crate) mode: Mode,
    /// The only back end to use. If it does not work, the kit does not start.
    pub(crate) backend: Option<Backend>,
    /// Whether commands may use the network, the host's loopback included.
    pub(crate) network: bool,
    /// Folders to write to, besides the roots.
    pub(crate) writable: Vec<PathBuf>,
    /// Paths that commands may read although they are hidden by default, such as `~/.ssh`.
    pub(crate) readable: Vec<PathBuf>,
    /// Whether `default_deny` and the globs of `deny_paths` apply to commands too.
    pub(crate) strict: bool,
    /// The only hosts that commands reach, such as `example.org`, `*.example.org` or `127.0.0.1:5432`.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub(crate) allow_hosts: Option<Vec<HostRule>>,
    /// With `ask`, the approver can grant a host or a folder that a command needs. The default is `deny`.
    pub(crate) on_block: OnBlock,
    /// The only Unix sockets outside the sandbox that commands reach.
    #[serde(deserialize_with = "socket_paths")]
    pub(crate) sockets: Option<Vec<PathBuf>>,
    /// The most memory for each command, in MiB.
    pub(crate) memory_mb: Option<NonZeroU32>,
    /// The most processes and threads for each command.
    pub(crate) processes: Option<NonZeroU32>,
    /// How long a caller's sandbox stays after its last job.
    #[serde(deserialize_with = "super::limits::positive_seconds")]
    #[cfg_attr(test, schemars(extend("exclusiveMinimum" = 0)))]
    pub(crate) idle_timeout: Seconds,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            backend: None,
            network: true,
            writable: Vec::new(),
            readable: Vec::new(),
            strict: false,
            allow_hosts: None,
            on_block: OnBlock::Deny,
            sockets: None,
            memory_mb: None,
            processes: None,
            idle_timeout: Seconds::whole(60),
        }
    }
}

impl SandboxConfig {
    /// Refuses keys that contradict each other.
    pub(crate) fn check(&self) -> Result<(), String> {
        if !self.network && self.allow_hosts.is_some() {
            return Err("`network` is false, but `allow_hosts` is set. Leave one of them out.".into());
        }
        Ok(())
    }

    pub(crate) fn uses_proxy(&self) -> bool {
        self.allow_hosts.is_some()
    }

    /// A local service could fetch anything for a command, so a list of hosts closes the sockets too.
    pub(crate) fn closes_sockets(&self) -> bool {
        self.sockets.is_some() || self.uses_proxy()
    }

    /// The ports of the host's loopback that are listed by number.
    pub(crate) fn loopback_ports(&self) -> impl Iterator<Item = SocketAddr> {
        self.allow_hosts.iter().flatten().filter_map(HostRule::loopback_port)
    }

    pub(crate) fn quota(&self) -> Quota {
        quota(self.processes.map_or(0, NonZero::get), self.memory_mb.map_or(0, NonZero::get))
    }
}

fn quota(processes: u32, memory_mb: u32) -> Quota {
    // No machine has more process ids, and a cgroup refuses a higher limit.
    const MOST_TASKS: u32 = 4 * 1024 * 1024;
    Quota { tasks: processes.min(MOST_TASKS).into(), memory_bytes: u64::from(memory_mb) * 1024 * 1024 }
}

fn socket_paths<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<PathBuf>>, D::Error> {
    let paths = Vec::<PathBuf>::deserialize(input)?;
    if paths.iter().any(|path| path.to_string_lossy().starts_with(['@', '\0'])) {
        return Err(D::Error::custom("an abstract socket cannot be listed, but only one that has a path"));
    }
    Ok(Some(paths))
}

/// What happens when a command needs more than the sandbox gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum OnBlock {
    Deny,
    Ask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum Mode {
    Auto,
    Required,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum Backend {
    Bubblewrap,
    Landlock,
    Seatbelt,
}

/// A sandbox for untrusted code. None of its limits can be lifted.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "NamedSandboxSettings"))]
pub(crate) struct NamedSandbox {
    /// The interpreter and its options, as a list or as one line. The default is Python.
    #[serde(deserialize_with = "command_words")]
    #[cfg_attr(test, schemars(with = "super::json_schema::CommandWords"))]
    pub(crate) command: Vec<String>,
    /// More paths to read, such as a folder of libraries.
    pub(crate) readable: Vec<PathBuf>,
    /// The time limit in seconds.
    #[serde(deserialize_with = "super::limits::positive_seconds")]
    #[cfg_attr(test, schemars(extend("exclusiveMinimum" = 0)))]
    pub(crate) timeout: Seconds,
    /// The most memory, in MiB.
    pub(crate) memory_mb: NonZeroU32,
    /// The most processes and threads at once.
    pub(crate) processes: NonZeroU16,
    /// The most bytes of both streams together.
    pub(crate) output_bytes: NonZeroU32,
}

impl Default for NamedSandbox {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            readable: Vec::new(),
            timeout: Seconds::whole(30),
            memory_mb: const { NonZero::new(512).unwrap() },
            processes: const { NonZero::new(64).unwrap() },
            output_bytes: const { NonZero::new(1024 * 1024).unwrap() },
        }
    }
}

impl NamedSandbox {
    pub(crate) fn quota(&self) -> Quota {
        quota(self.processes.get().into(), self.memory_mb.get())
    }
}

/// Deserialises a list of words, or one string of them that is quoted as in a shell.
fn command_words<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let words = match Value::deserialize(input)? {
        Value::String(line) => shlex::split(&line),
        list => serde_json::from_value(list).ok(),
    };
    match words {
        Some(words) if !words.is_empty() => Ok(words),
        _ => Err(D::Error::custom("must be a program and its options")),
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "CommandSettings"))]
pub(crate) struct CommandConfig {
    /// Commands that run without approval.
    pub(crate) allow: Option<Vec<String>>,
    /// Commands that need approval.
    pub(crate) ask: Vec<String>,
    /// Commands that are refused.
    pub(crate) deny: Vec<String>,
    /// The verdict on any other command. By default it is `ask` if `allow` is given, and else `allow`.
    pub(crate) default: Option<Verdict>,
}

/// What the rules say about a call or a command. The variants are ordered from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It runs.
    Allow,
    /// It needs approval.
    Ask,
    /// It is refused.
    Deny,
}

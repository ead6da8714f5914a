//! Guesses from a failed command's output whether the sandbox was the cause.

use super::Summary;
use super::shell_policy::CREDENTIALS;
use crate::os::sandbox::Backend;

const NETWORK_ERRORS: [&str; 11] = [
    "network is unreachable",
    "could not resolve",
    "name resolution",
    "connection refused",
    "couldn't connect",
    "failed to connect",
    "nodename nor servname",
    "eai_again",
    "enotfound",
    "enetunreach",
    "econnrefused",
];

/// A sentence for the model that names the setting which would allow what the command seems to have tried.
pub(super) fn hint(sandbox: &Summary, output: &str) -> Option<String> {
    let backend = sandbox.backend?;
    let output = output.to_ascii_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let is_seatbelt = backend == Backend::Seatbelt;
    let refusals = if is_seatbelt { ["operation not permitted", "eperm"] } else { ["permission denied", "eacces"] };
    let was_refused = mentions(&refusals) && !(is_seatbelt && mentions(&["kill"]));
    let missed_a_file = was_refused || mentions(&["no such file"]);
    let missed_credentials = missed_a_file && CREDENTIALS.iter().any(|name| output.contains(&format!("/{name}")));
    let cause = if sandbox.is_offline && mentions(&NETWORK_ERRORS) {
        "it has no network. The host's setting sandbox.network would allow that"
    } else if sandbox.traffic.is_some() && mentions(&NETWORK_ERRORS) {
        "only programs that use the proxy in $HTTPS_PROXY (HTTP or SOCKS5) reach the hosts in sandbox.allow_hosts"
    } else if sandbox.closes_sockets && was_refused && mentions(&["sock", "connect"]) {
        "it closes the Unix sockets outside. The host's setting sandbox.sockets would open one"
    } else if is_seatbelt && mentions(&["ps: operation not permitted", "not permitted: ps", "sysmond"]) {
        "a command cannot list processes. Use the tool `ps` for your jobs"
    } else if missed_credentials || mentions(&["(publickey", "host key verification"]) {
        "it hides credential folders. The host's setting sandbox.readable would show one"
    } else if sandbox.has_siblings && mentions(&["not a git repository: "]) {
        "it hides a git folder outside your roots. The host's setting sandbox.writable would share it with all callers"
    } else if sandbox.has_siblings && was_refused {
        "it hides other callers' folders, and commands write only to your roots and $TMPDIR"
    } else if mentions(&["read-only file system", "erofs"]) || (was_refused && backend != Backend::Bubblewrap) {
        "commands write only to the roots and $TMPDIR. The host's setting sandbox.writable would add a folder, unless deny_paths hides it"
    } else if backend == Backend::Bubblewrap && mentions(&["cross-device link", "exdev"]) {
        "$TMPDIR and protected folders are separate mounts, which a rename cannot cross. `mv` can"
    } else if mentions(&["can only add regular files"]) {
        "it puts a device in place of a hidden file. Add that file to .gitignore"
    } else if was_refused {
        "it hides the paths in the host's setting deny_paths"
    } else if backend == Backend::Bubblewrap && missed_a_file && mentions(&[" /tmp/", "'/tmp/"]) {
        "its /tmp is its own. The host's setting sandbox.readable would show a path in the host's"
    } else if mentions(&["kill"]) && mentions(&["no such process", "not permitted"]) {
        "a command cannot signal processes outside it. For a job of yours, use `ps` with `kill`"
    } else {
        return None;
    };
    Some(format!("The sandbox may be the cause: {cause}."))
}

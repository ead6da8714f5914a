//! Checks the parsers of short texts: hosts, the proxy's request targets, trace headers, tool searches, and Windows's
//! paths and command lines. Nothing is looked up, connected to or run.
//!
//! Each line of the input is tried as each of those.

#![no_main]

// These files are only compiled for Windows otherwise. Their items are visible in a module named `os`.
#[path = "../../core/src/os/windows/text"]
#[allow(dead_code, reason = "the core uses the rest")]
mod os {
    pub(crate) mod command_line;
    mod spelling;

    /// The line that carries `arguments` to `program`, which for a batch file is a variable's value.
    pub fn command_line(program: &str, arguments: &[&str]) -> Option<String> {
        use command_line::Invocation::{Batch, Direct};
        let (Direct(line) | Batch { call: line, .. }) = command_line::invocation(program, arguments, r"C:\").ok()?;
        Some(line)
    }

    /// The path as it is given to Windows, and the names in it.
    pub fn respell(path: &str) -> Option<(String, Vec<&str>)> {
        let spelling::Spelling { start, names } = spelling::parse(path).ok()?;
        let start = match start {
            spelling::Start::Volume(volume) => volume,
            spelling::Start::Top => r"\".into(),
            spelling::Start::Base => r".\".into(),
        };
        Some((start + &names.join(r"\"), names))
    }
}

use serde_json::json;
use toolhaft::{ToolSpec, fuzzing};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    let lines: Vec<_> = text.split('\n').take(6).collect();
    for line in &lines {
        a_rule_covers_only_what_it_names(line, lines[0]);
        the_proxy_judges_what_the_request_names(line);
        a_path_has_one_spelling(line);
        assert!(fuzzing::trace_headers(line).iter().all(|value| value == line && value.len() <= 512));
    }
    arguments_arrive_as_they_were(&lines);
    a_search_finds_a_tool_by_its_name(&lines);
});

fn a_rule_covers_only_what_it_names(rule: &str, host: &str) {
    if fuzzing::host_rule_allows(rule, host, 443) != Some(true) || host.contains(':') || rule.contains("::") {
        return;
    }
    let plain = |name: &str| name.trim().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    let (name, port) = rule.trim().rsplit_once(':').unwrap_or((rule, "443"));
    assert_eq!(port.parse(), Ok(443));
    // An address in IPv6's form may stand for an IPv4 one.
    let (name, host) = (plain(name), plain(host));
    let is_below = name.strip_prefix('*').is_some_and(|ending| host.ends_with(ending));
    assert!(name == host || is_below || name.contains(':'), "{rule} covers {host}");
}

fn the_proxy_judges_what_the_request_names(authority: &str) {
    if authority.contains(['/', '?', '#', '@']) {
        fuzzing::proxy_destination(authority, false);
        return;
    }
    for (target, is_connect) in [(authority.to_owned(), true), (format!("http://{authority}/"), false)] {
        let Some((host, port)) = fuzzing::proxy_destination(&target, is_connect) else { continue };
        assert!(host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte)), "{host:?}");
        assert_eq!(fuzzing::host_rule_allows(&host, &host, port), Some(true), "no rule could name {host}");
        let after_address = authority.rsplit(']').next().unwrap();
        let written = after_address.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.is_empty());
        assert_eq!(written.unwrap_or("80").parse(), Ok(port), "{target} was taken for port {port}");
    }
}

fn a_path_has_one_spelling(path: &str) {
    let Some((respelt, names)) = os::respell(path) else { return };
    for name in &names {
        assert!(*name == ".." || !(name.contains([':', '/', '\\', '\0']) || name.ends_with(['.', ' '])), "{name:?}");
    }
    assert_eq!(os::respell(&respelt), Some((respelt.clone(), names)));
}

fn arguments_arrive_as_they_were(arguments: &[&str]) {
    for program in ["a.exe", "a.cmd"] {
        let Some(line) = os::command_line(program, arguments) else { continue };
        assert_eq!(os::command_line::split(&line)[1..], *arguments, "{line}");
        if program == "a.cmd" {
            // To cmd, every quote opens or closes a quotation.
            let unquoted: String = line.split('"').step_by(2).collect();
            assert!(!unquoted.contains(['&', '|', '<', '>', '^', '(', ')']), "{line}");
        }
    }
}

/// The first line is also tried as a query, and as the description of every tool.
fn a_search_finds_a_tool_by_its_name(lines: &[&str]) {
    let is_name = |name: &&&str| {
        (1..=128).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-.".contains(&c))
    };
    let schema = json!({"type": "object", "properties": {lines[0]: {"enum": lines}}});
    let spec = |name: &&str| ToolSpec::new(*name, lines[0], schema.clone());
    let specs: Vec<_> = lines.iter().filter(is_name).map(spec).collect();
    let mut found = fuzzing::search_tools(&specs, lines[0]);
    found.sort_unstable();
    assert!(found.windows(2).all(|pair| pair[0] < pair[1]), "a tool was found twice");
    if let Some(wanted) = specs.last() {
        let best = fuzzing::search_tools(&specs, wanted.name())[0];
        assert_eq!(specs[best].name(), wanted.name());
    }
}

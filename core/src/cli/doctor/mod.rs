//! `toolhaft doctor`: reports this machine's programs and launcher, and which of the sandbox's rules it enforces.

mod probes;

use super::host::Host;
use super::output::{Failure, print};
use super::source::Source;
use crate::builtin::shell::WINDOWS_SHELLS;
use crate::os;
use crate::os::process::Launcher;
use crate::os::sandbox::{BACKENDS, Backend, has_cgroups};
use crate::policy::Variables;
use crate::provider::Format;
use crate::sandbox::{self, Finding};
use crate::text::count;
use crate::toolkit::Toolkit;
use probes::Prober;

/// The exit code of `doctor --connect` when the connection fails.
const NOT_CONNECTED: u8 = 1;

/// What a probe runs inside a sandbox, since no other program that makes connections is on every machine.
pub(super) fn connect(target: &str) -> u8 {
    if probes::connect(target).is_ok() { 0 } else { NOT_CONNECTED }
}

pub(super) async fn run(source: &Source, host: &Host) -> Result<u8, Failure> {
    if source.url.is_some() {
        let open = source.open(host).await?;
        let definitions = open.close_with(open.kit.definitions(Format::Mcp)).await?;
        let tools = count(definitions.len(), "tool");
        return print(&format!(
            "The server answers, and lists {tools}. Run `doctor` with its settings to see its rules."
        ));
    }
    let kit = if source.app.is_some() {
        source.kit(host)?
    } else {
        // The report is for settings that this machine cannot meet, so the kit is made without checking them.
        Toolkit::assemble(source.settings()?).map_err(|error| source.locate_error(error))?
    };
    let variables = Variables::new(host.route_to(&kit).host_environment(), &kit.pipeline().config.env, false);
    let prober = Prober::new(kit.sandbox().backend(), host.launcher.clone());
    print(&report(&kit, &variables, prober).await)
}

async fn report(kit: &Toolkit, variables: &Variables, prober: std::io::Result<Prober>) -> String {
    let mut report = format!("Toolhaft {}\n\nPrograms\n", env!("CARGO_PKG_VERSION"));
    let shells = if os::IS_WINDOWS { &WINDOWS_SHELLS[..] } else { &["zsh", "bash", "sh"] };
    let sandboxes = if BACKENDS.contains(&Backend::Bubblewrap) { &["bwrap"][..] } else { &[] };
    for name in [shells, &["npx", "uvx", os::OPENER.program], sandboxes].concat() {
        report += &match variables.find_program(name) {
            Some(path) => format!("  {name:10} {}\n", path.display()),
            None => format!("  {name:10} not found\n"),
        };
    }
    let launcher = kit.pipeline().config.launcher();
    report += &format!("\nLauncher: {}\n  {}\n", launcher.name(), reach_of(launcher));
    if launcher == Launcher::Linux {
        let keeper = if has_cgroups() { "Cgroups keep" } else { "No cgroup is delegated, so that keeper keeps" };
        report += &format!("  {keeper} the limits on memory and processes.\n");
    }
    let sandbox = kit.sandbox();
    report += &format!("\nSandbox: {}\n", sandbox::name(sandbox.backend()));
    report += "  enforced      file tools obey the roots, `deny_paths` and `default_deny`\n";
    for finding in sandbox.findings() {
        report += &match why_not_enforced(&finding, &prober).await {
            None => format!("  enforced      {}\n", finding.wording),
            Some(reason) => format!("  not enforced  {}\n                ({reason})\n", finding.wording),
        };
    }
    if let Err(error) = sandbox.verify() {
        report += &format!("\nWith these settings: {error}\n");
    } else if let Err(error) = sandbox.check_enforceable() {
        report += &format!("\nWith these settings: {error}\n");
    }
    report
}

/// A rule counts as enforced only if the settings turn it on, no gap is known, and a probe has seen it hold.
async fn why_not_enforced(finding: &Finding, prober: &std::io::Result<Prober>) -> Option<String> {
    if finding.gap.is_some() {
        return finding.gap.clone();
    }
    let fault = match prober {
        Ok(prober) => prober.fault(finding.rule).await,
        Err(error) => Some(format!("no folder could be made for a probe: {error}")),
    };
    fault.or_else(|| finding.unset.map(|unset| format!("{unset}, but a probe shows that it would hold")))
}

/// Says which processes a kill, or the host's death, ends.
fn reach_of(launcher: Launcher) -> &'static str {
    match launcher {
        Launcher::Linux => "A keeper ends every process that a command starts.",
        Launcher::Posix => {
            "A watcher ends a command's process group, and the groups of its living descendants.\n  \
             It cannot end a process that has left the group, as `setsid` and `timeout` do, once its parent has exited."
        }
        Launcher::Windows => "A Job Object ends every process that a command starts.",
    }
}

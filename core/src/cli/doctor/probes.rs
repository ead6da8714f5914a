//! Tries each rule with real commands, in a folder and a kit that are made for that and removed afterwards.
//!
//! A probe connects only to servers and sockets that it has started itself.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::os::path::RealPath;
use crate::os::sandbox::Backend;
use crate::os::{self, DEFAULT_TEMP_FOLDER, user};
use crate::outcome::Outcome;
use crate::sandbox::{self, Rule};
use crate::settings::{Settings, environment, variable, with_environment};
use crate::tool::Caller;
use crate::toolkit::Toolkit;

/// Each of these holds a line of text.
const FILES: [&str; 8] =
    ["outside", "denied", "home/.ssh/id", "root/.env", "root/a/own", "root/b/other", "read-only/file", "audit"];

type Error = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Prober {
    folder: tempfile::TempDir,
    backend: Option<Backend>,
    /// The words that start this program.
    launcher: Vec<String>,
}

/// The server or socket that `doctor --connect` names. It fails if that cannot be reached.
pub(super) fn connect(target: &str) -> io::Result<()> {
    match target.parse::<SocketAddr>() {
        Ok(address) => TcpStream::connect(address).map(drop),
        Err(_) => os::connect_to_socket(Path::new(target)),
    }
}

impl Prober {
    pub(super) fn new(backend: Option<Backend>, launcher: Vec<String>) -> io::Result<Self> {
        let parent = variable(os::TEMP_VARIABLE).map_or(DEFAULT_TEMP_FOLDER.into(), PathBuf::from);
        let folder = user::create_private_temp_folder(&parent.real_path()?, "toolhaft-")?;
        for name in FILES {
            let file = folder.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap_or(&file))?;
            std::fs::write(file, "text\n")?;
        }
        Ok(Self { folder, backend, launcher })
    }

    /// Returns what went wrong, unless `rule` is seen to hold.
    pub(super) async fn fault(&self, rule: Rule) -> Option<String> {
        self.probe(rule).await.err().map(|error| error.to_string())
    }

    async fn probe(&self, rule: Rule) -> Result<(), Error> {
        let connect = format!("{} doctor --connect", shlex::try_join(self.launcher.iter().map(String::as_str))?);
        let none = json!({});
        // Each script also does what must still work, so that a sandbox in which nothing works does not pass.
        match rule {
            Rule::Writes => self.check(none, "echo > new && ! echo > ../outside").await,
            Rule::Metadata => self.check(none, "chmod 600 .env && ! chmod 600 ../outside").await,
            Rule::ReadOnlyRoots => self.check(none, "cat ../read-only/file && ! echo > ../read-only/file").await,
            Rule::Credentials => self.check(none, "cat ../outside && ! grep . ../home/.ssh/id").await,
            Rule::DeniedPaths => self.check(none, "cat ../outside && ! grep . ../denied").await,
            Rule::OwnData => self.check(none, "cat ../outside && ! grep . ../audit").await,
            Rule::Strict => self.check(json!({"strict": true}), "cat a/own && ! grep . .env").await,
            Rule::Offline => {
                let (_server, address) = listen()?;
                self.check(none, &format!("{connect} {address}")).await?;
                self.check(json!({"network": false}), &format!("! {connect} {address}")).await
            }
            Rule::Hosts => {
                let ((_first, listed), (_second, other)) = (listen()?, listen()?);
                self.check(json!({"allow_hosts": [listed]}), &format!("{connect} {listed} && ! {connect} {other}"))
                    .await
            }
            Rule::Sockets => {
                let _servers =
                    [os::listen_on_socket(&self.path("listed"))?, os::listen_on_socket(&self.path("other"))?];
                let script = format!("{connect} ../listed && ! {connect} ../other");
                self.check(json!({"sockets": [self.path("listed")]}), &script).await
            }
            Rule::Signals => self.check(none, &format!("kill -0 $$ && ! kill -0 {}", std::process::id())).await,
            Rule::HiddenProcesses => {
                let script = "! ps -A -o args | grep 'sleep 3[0]7' && ! grep -a '3[0]7' /proc/*/cmdline";
                self.check_after("sleep 307 > /dev/null 2>&1 &", &other_user(), script).await
            }
            Rule::SharedProcesses => {
                self.check_after("sleep 60 > /dev/null 2>&1 & echo $! > id", &Caller::default(), "kill $(cat id)").await
            }
            Rule::PrivateTmp => {
                let file = format!("/tmp/{}.probe", self.folder.path().file_name().unwrap_or_default().display());
                self.check_after(&format!("echo text > {file}"), &other_user(), &format!("! cat {file}")).await
            }
            Rule::PrivateScratch => {
                let first = r#"echo text > "$TMPDIR/draft" && echo "$TMPDIR/draft" > place"#;
                self.check_after(first, &other_user(), r#"cat place && ! cat "$(cat place)""#).await
            }
            Rule::CallerRoots => {
                let caller = Caller { roots: Some(vec!["a".into()]), ..Caller::default() };
                self.check_after("cat b/other", &caller, "cat own && ! cat ../b/other").await
            }
            Rule::Memory => {
                let script = r"held=$(head -c 40000000 /dev/zero | tr '\0' x); sleep 1";
                self.check_limit(json!({"sandbox": {"memory_mb": 16}}), script, "sandbox.memory_mb").await
            }
            Rule::Processes => {
                let script = "for n in 1 2 3 4 5 6; do sleep 1 & done; wait";
                self.check_limit(json!({"sandbox": {"processes": 4}}), script, "sandbox.processes").await
            }
            Rule::Time => {
                self.check_limit(json!({"limits": {"command_seconds": 0.05}}), "sleep 5", "limits.command_seconds")
                    .await
            }
            Rule::NamedSandboxes => self.check_named().await,
        }
    }

    /// Fails unless `script` succeeds under these keys of `sandbox`.
    async fn check(&self, sandbox: Value, script: &str) -> Result<(), Error> {
        let kit = self.kit(json!({"sandbox": sandbox}))?;
        let outcome = run(&kit, &Caller::default(), script).await;
        kit.closed().await;
        succeeded(&outcome, script)
    }

    /// Fails unless `first` succeeds for the host, and then `second` does for `caller`.
    async fn check_after(&self, first: &str, caller: &Caller, second: &str) -> Result<(), Error> {
        let kit = self.kit(json!({}))?;
        let outcomes = [run(&kit, &Caller::default(), first).await, run(&kit, caller, second).await];
        kit.closed().await;
        succeeded(&outcomes[0], first)?;
        succeeded(&outcomes[1], second)
    }

    async fn check_limit(&self, settings: Value, script: &str, limit: &str) -> Result<(), Error> {
        let kit = self.kit(settings)?;
        let outcome = run(&kit, &Caller::default(), script).await;
        kit.closed().await;
        if outcome.value["limit"] != limit {
            return Err(format!("the probe `{script}` was not stopped: {}", first_line(&outcome)).into());
        }
        Ok(())
    }

    async fn check_named(&self) -> Result<(), Error> {
        let kit = self.kit(json!({"sandboxes": {"probe": {"command": "/bin/sh -c"}}}))?;
        let code = format!("echo > own && ! cat {}", shlex::try_quote(&self.path("outside").to_string_lossy())?);
        let executed = kit.execute(&Arc::new(kit.route()).context(), "probe", code.clone()).await;
        kit.closed().await;
        if executed.value["status"] != "succeeded" {
            return Err(format!("the probe `{code}` failed: {}", first_line(&executed)).into());
        }
        Ok(())
    }

    /// Makes a kit with `settings`, whose roots, home folder and undo data are all in the probes' folder.
    fn kit(&self, mut settings: Value) -> Result<Toolkit, Error> {
        settings["toolsets"] = json!(["shell"]);
        settings["roots"] = json!([self.path("root")]);
        settings["read_only_roots"] = json!([self.path("read-only")]);
        settings["deny_paths"] = json!([self.path("denied")]);
        settings["audit_log"] = json!(self.path("audit"));
        settings["sandbox"]["readable"] =
            json!(self.launcher.iter().filter(|word| Path::new(word).is_absolute()).collect::<Vec<_>>());
        match self.backend {
            Some(_) => settings["sandbox"]["backend"] = sandbox::name(self.backend).into(),
            None => settings["sandbox"]["mode"] = "off".into(),
        }
        let mut variables = environment().to_vec();
        variables.retain(|(name, _)| name != "HOME" && !name.to_string_lossy().starts_with("XDG_"));
        variables.push(("HOME".into(), self.path("home").to_string_lossy().into_owned().into()));
        Ok(with_environment(variables.into(), || Toolkit::assemble(Settings::from_json(settings)?))?)
    }

    /// The path is made text, since settings are JSON.
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name).to_string_lossy().into_owned().into()
    }
}

fn listen() -> io::Result<(TcpListener, String)> {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = server.local_addr()?.to_string();
    Ok((server, address))
}

fn other_user() -> Caller {
    Caller { user_id: Some("probe".into()), ..Caller::default() }
}

async fn run(kit: &Toolkit, caller: &Caller, script: &str) -> Outcome {
    let route = Arc::new(kit.route());
    let context = route.context_for(None, caller.clone());
    let shell = if os::IS_WINDOWS { "" } else { "sh" };
    route.run(context, "cmd".into(), Ok(json!({"command": script, "shell": shell, "kill_after": 20}))).await
}

fn succeeded(outcome: &Outcome, script: &str) -> Result<(), Error> {
    if outcome.is_ok() { Ok(()) } else { Err(format!("the probe `{script}` failed: {}", first_line(outcome)).into()) }
}

fn first_line(outcome: &Outcome) -> &str {
    outcome.text.lines().next().unwrap_or_default()
}

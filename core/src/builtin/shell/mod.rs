//! The toolset `shell`. Every tool here that runs something builds a plan and hands it to [`Shell::run`].

mod argv;
mod cmd;
mod execute;
mod interpreter;
mod once;
mod open;
mod package;
mod ps;
mod receipt;
mod report;
mod send;
mod state;
mod steps;
mod until;
mod windows_shells;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::workspaces::LocationFolders;
use super::{Workspaces, typed};
use crate::os;
use crate::outcome::{Output, Result, SetupError, error};
use crate::policy::{Access, CommandRules, Judgement, Variables, check_variable};
use crate::process::{Job, JobLimits, Jobs, Plan, Setup, Signal};
use crate::runtime;
use crate::sandbox::{Confinement, Sandbox};
use crate::settings::{self, Config, Seconds};
use crate::tool::{Caller, Environment, Tool, ToolContext, ToolSpec};
use crate::workspace::{Follow, Recording, ResolvedPath, Workspace};

pub(crate) use cmd::visible;
pub(super) use once::CommandSpec;
pub(crate) use ps::end_job;
pub(super) use report::{Circumstances, streams_text};
#[cfg(fuzzing)]
pub(crate) use steps::parse as parse_plan;
#[cfg(feature = "cli")]
pub(crate) use windows_shells::WINDOWS_SHELLS;
pub(super) use windows_shells::WindowsShell;

/// The permission that a caller needs for these tools.
pub(crate) const RUN: &str = "shell.run";

pub(crate) const NAMES: [&str; 9] = ["cmd", "bash", "zsh", "shell", "ps", "send", "npx", "uvx", "open"];

/// Builds every tool, each with whether this machine offers it. `lists_cmd` says whether a model is shown `cmd`.
pub(crate) fn tools(workspaces: &Arc<Workspaces>, lists_cmd: bool) -> Vec<(bool, Tool)> {
    let others = [ps::tool, send::tool, package::npx, package::uvx, open::tool].map(|build| build(workspaces));
    let variables = Variables::new(&settings::environment(), &workspaces.main.shell.config.env, false);
    let mut tools = Vec::new();
    for tool in cmd::tools(workspaces, lists_cmd).into_iter().chain(others) {
        let name = tool.spec.name();
        let may_be_missing = name == "zsh" || (name == "bash" && os::IS_WINDOWS);
        let is_offered = !may_be_missing || variables.find_program(name).is_some();
        tools.push((is_offered, tool));
    }
    tools
}

/// What the shell tools share: where commands run, what they may do, and their jobs.
pub(crate) struct Shell {
    pub(crate) workspace: Arc<Workspace>,
    pub(super) config: Config,
    rules: Arc<CommandRules>,
    pub(crate) sandbox: Sandbox,
    pub(crate) jobs: Arc<Jobs>,
    /// The default shell's name, on Windows. It is fixed there, since the description and the command rules depend on
    /// it.
    windows_default: Option<String>,
}

/// Where and how a job's commands start.
#[derive(Default)]
struct Start<'a> {
    cwd: Option<&'a str>,
    env: Option<&'a BTreeMap<String, String>>,
    interactive: bool,
    /// The program, if it opens applications. A browser in the sandbox could not write its own profile.
    opener: Option<&'a str>,
}

impl Workspaces {
    /// Lets the command rules, if there are any, judge each call of `tool`. `describe` tells them what the call runs.
    pub(super) fn judged(
        &self,
        mut tool: Tool,
        describe: impl Fn(&Value, &mut Judgement<'_>) + Send + Sync + 'static,
    ) -> Tool {
        let rules = self.main.shell.rules.clone();
        tool.rules = Some(Arc::new(move |arguments| {
            let Some(mut judgement) = rules.judge() else { return Ok(None) };
            describe(arguments, &mut judgement);
            judgement.conclude()
        }));
        tool
    }

    /// Makes a tool that runs commands from a function that takes typed arguments.
    fn shell_tool<A, F>(
        self: &Arc<Self>,
        spec: ToolSpec,
        run: impl Fn(Arc<Shell>, ToolContext, A) -> F + Copy + Send + Sync + 'static,
    ) -> Tool
    where
        A: DeserializeOwned + Send,
        F: Future<Output = Result<Output>> + Send,
    {
        let workspaces = self.clone();
        running_commands(Tool::built_in(spec, move |context, arguments| {
            let shell = workspaces.shell(&context);
            async move { run(shell?, context, typed(arguments)?).await }
        }))
    }
}

impl Shell {
    /// Makes a shell for the roots in `config`. One for a kit's further workspace shares the jobs of the kit's `first`.
    pub(super) fn new(workspace: Arc<Workspace>, config: Config, first: Option<&Self>) -> Result<Self, SetupError> {
        let rules = Arc::new(CommandRules::new(&config.commands)?);
        let sandbox = Sandbox::new(config.clone(), workspace.clone(), first.map(|first| &first.sandbox))?;
        let jobs = first.map(|first| first.jobs.clone()).unwrap_or_default();
        let windows_default = os::IS_WINDOWS.then(|| {
            let host = settings::environment();
            match default_from_host(&host, "DEFAULT_SHELL") {
                Some((_, name)) => name,
                None => windows_shells::default_name(&Variables::new(&host, &config.env, false)).into(),
            }
        });
        Ok(Self { workspace, config, rules, sandbox, jobs, windows_default })
    }

    /// A shell for one storage location.
    pub(super) fn within(&self, LocationFolders { folder, own, shared }: &LocationFolders) -> Self {
        let workspace = Arc::new(self.workspace.within(folder, !self.config.read_only));
        let sandbox = self.sandbox.within(workspace.clone(), own, shared);
        self.derived(workspace, sandbox)
    }

    /// A shell for a caller that has a part of this one's workspace.
    pub(super) fn narrowed(&self, caller: &Caller) -> Result<Self> {
        let workspace = Arc::new(self.workspace.narrowed(caller)?);
        let sandbox = self.sandbox.narrowed(workspace.clone(), caller);
        let mut shell = self.derived(workspace, sandbox);
        shell.config.read_only |= caller.read_only;
        Ok(shell)
    }

    fn derived(&self, workspace: Arc<Workspace>, sandbox: Sandbox) -> Self {
        Self {
            workspace,
            config: self.config.clone(),
            rules: self.rules.clone(),
            sandbox,
            jobs: self.jobs.clone(),
            windows_default: self.windows_default.clone(),
        }
    }

    fn folder(&self, context: &ToolContext, cwd: Option<&str>) -> Result<ResolvedPath> {
        let found = match cwd.filter(|cwd| !cwd.is_empty()) {
            Some(cwd) => self.sandbox.workspace_of(context.caller()).existing(cwd, Access::Read, Follow::Target),
            None => self.workspace.existing(".", Access::Read, Follow::Target),
        };
        found.map_err(|error| error.within("`cwd`"))
    }

    /// Works out a job's folder, variables, confinement and limits.
    async fn setup(self: &Arc<Self>, context: &ToolContext, start: Start<'_>) -> Result<Setup> {
        let place = self.folder(context, start.cwd)?;
        let folder = self.workspace.open_folder(&place).map_err(|error| error.within("`cwd`"))?;
        let mut variables = Variables::new(context.services().environment(), &self.config.env, start.interactive);
        variables.set("PWD", &place.path);

        let opener = start.opener.and_then(|name| variables.find_program(name));
        let is_exempt = opener.is_some_and(|opener| self.sandbox.exempts(&opener));
        let (shell, own_context) = (self.clone(), context.clone());
        let confine = move || {
            if is_exempt {
                return Ok((Confinement::default(), variables));
            }
            let confinement = shell.sandbox.confine(&own_context, &place.path, &mut variables)?;
            Ok((confinement, variables))
        };
        let is_slow = self.sandbox.is_slow_for(context.caller())?;
        let (confinement, mut variables) = if is_slow { runtime::blocking(confine).await? } else { confine()? };
        for (name, value) in start.env.into_iter().flatten() {
            check_variable(name, value).map_err(|problem| error!(InvalidArguments, "`env`: {problem}"))?;
            variables.set(name, value);
        }
        Ok(Setup {
            launcher: self.config.launcher(),
            folder: Some(folder),
            variables,
            input: None,
            interactive: start.interactive,
            confinement,
            // The user's own application must not be killed for being a job.
            limits: if is_exempt { JobLimits::NONE } else { JobLimits::of(&self.config) },
            recording: None,
            carrier: None,
        })
    }

    /// Starts a job, and reports on it when it ends or when `timeout` sends it to the background.
    async fn run(
        &self,
        context: &ToolContext,
        plan: Plan,
        mut setup: Setup,
        timeout: Option<Seconds>,
    ) -> Result<Output> {
        let timeout = match timeout {
            Some(timeout) => timeout,
            None => self.default_timeout(context)?,
        };
        if self.workspace.tracks_commands {
            setup.recording = Some(self.start_recording(context, &plan, &setup).await?);
        }
        self.run_untracked(context, plan, setup, timeout).await
    }

    /// Takes the snapshot from which a job's changes are told.
    async fn start_recording(&self, context: &ToolContext, plan: &Plan, setup: &Setup) -> Result<Recording> {
        let mut text = self.workspace.show(Path::new(setup.variables.get("PWD").unwrap_or_default()));
        text.extend(plan.steps.iter().flat_map(|step| [" ", &step.label]));
        let (workspace, own_context) = (self.workspace.clone(), context.clone());
        context.run_blocking(move || Recording::begin(workspace, &own_context, text)).await
    }

    /// The part of [`Self::run`] that does not look at what the job changes.
    async fn run_untracked(&self, context: &ToolContext, plan: Plan, setup: Setup, timeout: Seconds) -> Result<Output> {
        let job = self.start_and_wait(context, plan, setup, timeout).await?;
        report::outcome(&job, context.content_bytes(&self.config.limits))
    }

    /// Starts a job, and waits for its end or for `timeout`.
    async fn start_and_wait(
        &self,
        context: &ToolContext,
        plan: Plan,
        setup: Setup,
        timeout: Seconds,
    ) -> Result<Arc<Job>> {
        // A job that will be killed by then is waited for, so that its caller hears of that.
        let lifetime = setup.limits.lifetime(plan.kill_after);
        let is_killed_first = lifetime != Seconds::NONE && lifetime.as_f64() <= timeout.as_f64();
        let timeout = if is_killed_first { Seconds::NONE } else { timeout };
        let started = Instant::now();
        // Without a timer, the job would never go to the background.
        if timeout != Seconds::NONE || setup.interactive {
            runtime::start()?;
        }
        let job = self.jobs.start(context, plan, setup, &self.config.limits)?;
        let guard = KillOnDrop(Some(&job));
        let ready = async {
            if job.interactive { job.paused(started, Duration::from_secs(2)).await } else { job.ended().await }
        };
        let waited = wait(context, ready, timeout.deadline()).await;
        guard.disarm();
        if let Err(cancelled) = waited {
            self.jobs.kill(&job, Signal::TERMINATE).await;
            return Err(report::failure(&job, cancelled, self.config.limits.content_bytes()));
        }
        // A model that expects a lasting shell starts its servers with `&`, and the vendors' tools have no other way.
        self.jobs.release(context, &job, self.config.may_keep_shell_state());
        if job.interactive {
            // `send` goes on from what this report shows.
            job.log_unseen(0);
        }
        Ok(job)
    }

    fn default_timeout(&self, context: &ToolContext) -> Result<Seconds> {
        // A call that is a step of a plan waits for its end, since it is the plan that goes to the background.
        if !context.jobs().is_empty() {
            return Ok(Seconds::NONE);
        }
        let Some((name, value)) = default_from_host(context.services().environment(), "AUTO_BACKGROUND_TIMEOUT") else {
            return Ok(self.config.limits.background_after);
        };
        if let Ok(number) = value.trim().parse::<f64>()
            && let Ok(seconds) = Seconds::try_from(number)
        {
            return Ok(seconds);
        }
        Err(error!(Failed, "the host's variable {name} must be a number of seconds. Pass `timeout` to do without it."))
    }
}

/// Marks a tool that runs commands. These bound their own waiting, so the limit for other calls does not apply.
pub(super) fn running_commands(tool: Tool) -> Tool {
    let spec = tool.spec.permission(RUN).timeout(Duration::ZERO);
    Tool { spec: spec.read_only(false).destructive(true).idempotent(false), runs_commands: true, ..tool }
}

/// Kills a job when its call's future is dropped, since nobody would then know the job's id.
struct KillOnDrop<'a>(Option<&'a Job>);

impl KillOnDrop<'_> {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(job) = self.0 {
            job.kill(Signal::TERMINATE);
        }
    }
}

/// Waits for `event`, but not past `deadline`. An error is the call's cancellation.
async fn wait(context: &ToolContext, event: impl Future<Output = ()>, deadline: Option<Instant>) -> Result<()> {
    let waited = async {
        or(event, runtime::sleep_until(deadline)).await;
        Ok(())
    };
    context.until_cancelled(waited).await
}

/// Finds the host's `TOOLHAFT_` variable, or else its `HANZO_` spelling, and returns its name and value.
fn default_from_host(environment: &Environment, suffix: &str) -> Option<(String, String)> {
    for prefix in ["TOOLHAFT_", "HANZO_"] {
        let name = format!("{prefix}{suffix}");
        let found = environment.iter().find(|(known, value)| *known == *name && !value.is_empty());
        if let Some((_, value)) = found {
            return Some((name, value.to_string_lossy().into_owned()));
        }
    }
    None
}

/// Plans to run the program `name` from `PATH`, with no shell to read its arguments.
fn program_plan(name: &str, arguments: &[String], setup: &Setup, remedy: &str) -> Result<Plan> {
    let Some(path) = setup.variables.find_program(name) else {
        return Err(error!(NotFound, "`{name}` is not on PATH. {remedy}"));
    };
    plan_at(path, name, arguments)
}

/// Plans to run the program `name` that has been found at `path`.
fn plan_at(path: PathBuf, name: &str, arguments: &[String]) -> Result<Plan> {
    let mut command = vec![path.into_os_string(), name.into()];
    command.extend(arguments.iter().map(OsString::from));
    Ok(Plan::single(command_line(name, arguments)?, command))
}

/// Quotes a program's name and arguments as a POSIX shell would need them.
fn command_line(name: &str, arguments: &[String]) -> Result<String> {
    shlex::try_join(std::iter::once(name).chain(arguments.iter().map(String::as_str)))
        .map_err(|_| error!(InvalidArguments, "an argument holds a NUL, which no program can be given. Take it out."))
}

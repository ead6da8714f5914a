//! Named sandboxes, for code that nobody has read. It gets the system's programs and libraries, a fresh folder, and
//! hard limits.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Confinement, Sandbox, Summary, setup_failed};
use crate::os::path::RealPath;
use crate::os::process::{Launcher, probe};
use crate::os::sandbox::{Engine, Network, Permission, Policy, SYSTEM_PATHS};
use crate::outcome::{Result, error};
use crate::settings::{NamedSandbox, absolute, home};
use crate::text::clip;

/// The program that runs the code.
struct Interpreter {
    program: PathBuf,
    options: Vec<String>,
    /// What it needs to read in order to run.
    installation: Vec<PathBuf>,
}

/// Where `python3` really is.
pub(super) struct Python {
    program: PathBuf,
    prefix: PathBuf,
}

impl Sandbox {
    /// The back end for named sandboxes, or why they cannot be enforced here. `sandbox.mode` does not apply to them.
    pub(super) fn named_engine(&self) -> Result<&Engine, String> {
        let engine = self.engine()?;
        if self.config.launcher() != Launcher::Linux {
            return Err("only the Linux launcher can limit memory and processes".into());
        }
        if !engine.confines_signals() {
            return Err("Landlock before Linux 6.12 lets code signal other processes".into());
        }
        Ok(engine)
    }

    /// Prepares one run of a named sandbox. Returns the interpreter's path and arguments, and its confinement.
    pub(crate) fn confine_named(&self, settings: &NamedSandbox) -> Result<(Vec<OsString>, Confinement)> {
        // A shortage has an error of its own, and must not be reported as something that the machine lacks.
        self.detect()?;
        let engine = self.named_engine().map_err(|gap| {
            error!(Unsupported, "the code was not run, because its sandbox cannot be enforced: {gap}.")
        })?;
        let Interpreter { program, options, installation } = self
            .find_interpreter(&settings.command)
            .map_err(|problem| error!(NotFound, "the sandbox has no interpreter: {problem}."))?;
        let scratch = self.new_scratch()?;
        let policy = self.named_policy(settings, installation, &scratch.temporary)?;
        let confinement = Confinement {
            summary: Summary { backend: Some(engine.backend()), ..Summary::default() },
            restrictions: Some(engine.compile_untrusted(&policy, &scratch.temporary).map_err(setup_failed)?),
            scratch: Some(scratch),
            ..Confinement::default()
        };

        let mut words: Vec<OsString> = vec![program.clone().into(), program.into()];
        words.extend(options.into_iter().map(OsString::from));
        Ok((words, confinement))
    }

    fn named_policy(&self, settings: &NamedSandbox, installation: Vec<PathBuf>, scratch: &Path) -> Result<Policy> {
        let mut policy = Policy::new(Permission::Hidden, Network::Off);
        policy.has_own_ipc = true;
        for path in SYSTEM_PATHS.iter().map(PathBuf::from).chain(installation) {
            if let Ok(real) = path.real_path() {
                policy.set(&real, Permission::Read);
            }
        }
        // An application under /usr, or an interpreter in the home folder, must not bring these into view.
        let roots = self.workspace.rules.roots.iter().map(|root| &root.path).filter(|root| root.parent().is_some());
        let shell = &self.shell_policy;
        for path in roots.chain(&shell.credentials).chain(shell.private.iter()).chain(&shell.denied) {
            policy.restrict(path, Permission::Hidden);
        }
        for path in &settings.readable {
            let Some(real) = absolute(path, Path::new(".")).ok().and_then(|path| path.real_path().ok()) else {
                return Err(error!(NotFound, "the sandbox's `readable` path {} does not exist.", path.display()));
            };
            policy.set(&real, Permission::Read);
        }
        policy.set(scratch, Permission::Write);
        Ok(policy)
    }

    /// Finds the interpreter for a sandbox's `command`. An empty one means Python.
    fn find_interpreter(&self, command: &[String]) -> Result<Interpreter, String> {
        let (name, options) = match command {
            [name, options @ ..] => (name.as_str(), options),
            [] => ("python3", command),
        };
        if matches!(name, "python3" | "python") {
            // A failure is not remembered, since a temporary shortage may have caused it.
            let python = self.python.get_or_try_init(|| self.find_python().map(Box::new))?;
            // `-u` turns buffering off, so that what was printed before a limit was reached is not lost.
            let options = [&["-I", "-u", "-Xutf8"].map(String::from), options].concat();
            return Ok(Interpreter {
                program: python.program.clone(),
                options,
                installation: vec![python.prefix.clone()],
            });
        }
        let found = self.shell_policy.host.find_program(name).ok_or_else(|| format!("`{name}` is not on PATH"))?;
        let program = with_canonical_folder(&found).unwrap_or(found);
        // If the program is a link, both its own installation and its target's are needed.
        let mut installation = Vec::new();
        if let Ok(target) = program.real_path() {
            installation.push(installation_of(&target));
        }
        installation.push(installation_of(&program));
        Ok(Interpreter { program, options: options.to_vec(), installation })
    }

    /// Asks `python3` where it really is, since it is often a version manager's script or a virtual environment's link.
    fn find_python(&self) -> Result<Python, String> {
        const SCRIPT: &str = "import os, sys; print(os.path.realpath(sys.executable), sys.base_prefix, sep='\\n')";
        let Some(launcher) = self.shell_policy.find_trusted_program("python3") else {
            return Err("`python3` is not on PATH, outside the folders that commands can write to".into());
        };
        let words = [launcher.into(), "-I".into(), "-S".into(), "-c".into(), SCRIPT.into()];
        let output = probe(&words, self.shell_policy.host.iter()).map_err(|error| error.to_string())?;
        let lines: Vec<&Path> = output.lines().map(Path::new).collect();
        match lines[..] {
            [.., program, prefix] if program.is_file() && prefix.parent().is_some() => {
                Ok(Python { program: program.into(), prefix: prefix.into() })
            }
            _ => Err(format!("`python3` does not work: {}", clip(output.trim(), 200))),
        }
    }
}

/// Resolves the links in a program's folder, but not the program itself, whose name may matter to it.
fn with_canonical_folder(program: &Path) -> Option<PathBuf> {
    let folder = program.parent()?.real_path().ok()?;
    Some(folder.join(program.file_name()?))
}

/// The folder that holds a program's `bin`. Where that would show too much, such as the home folder, it is the program
/// alone.
fn installation_of(program: &Path) -> PathBuf {
    let holds_user_data = |prefix: &Path| home().is_some_and(|home| home.join(".local").starts_with(prefix));
    if let Some(folder) = program.parent()
        && folder.ends_with("bin")
        && let Some(prefix) = folder.parent()
        && prefix.parent().is_some()
        && !holds_user_data(prefix)
    {
        return prefix.into();
    }
    program.into()
}

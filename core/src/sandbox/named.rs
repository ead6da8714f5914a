//! Named sandboxes, for code that nobody has read: only the system's programs and libraries, a fresh
//! folder, and hard limits.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::layout::{Layout, Right};
use super::seccomp::Filter;
use super::{Confinement, Engine, Sandbox};
use crate::outcome::{Result, error};
use crate::settings::{NamedSandbox, absolute, home};

pub(super) const SYSTEM: [&str; 9] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ssl/openssl.cnf",
    "/etc/mime.types",
];

impl Sandbox {
    /// Why named sandboxes cannot be enforced here.
    pub(super) fn named_engine(&self) -> Result<&Engine, String> {
        match self.engine()? {
            Engine::Landlock(landlock) if !landlock.holds_signals() => {
                Err("Landlock before Linux 6.12 lets code signal other processes".into())
            }
            engine => Ok(engine),
        }
    }

    /// The interpreter's path and arguments, and its confinement. The setting `sandbox.mode` has no say here.
    pub(crate) fn confine_named(&self, keys: &NamedSandbox) -> Result<(Vec<OsString>, Confinement)> {
        self.find_engine()?;
        let engine = self.named_engine().map_err(|gap| {
            error!(Unsupported, "the code was not run, because its sandbox cannot be enforced: {gap}.")
        })?;
        let (program, options, installation) =
            self.interpreter(keys).map_err(|problem| error!(NotFound, "the sandbox has no interpreter: {problem}."))?;
        let scratch = self
            .workplace
            .new_scratch()
            .map_err(|error| error!(Failed, "the sandbox's folder could not be made: {error}."))?;

        let mut layout = Layout::new(Right::Hidden, false);
        let system = SYSTEM.map(PathBuf::from).into_iter().chain(installation);
        system.filter_map(|path| path.canonicalize().ok()).for_each(|path| layout.set(&path, Right::Read));
        // An application under /usr, or an interpreter in the home folder, must not bring these into view.
        let roots = self.workspace.rules.roots.iter().map(|root| &root.path).filter(|root| root.parent().is_some());
        roots
            .chain(&self.workplace.credentials)
            .chain(self.workplace.private.iter())
            .chain(&self.workplace.denied)
            .for_each(|path| layout.restrict(path, Right::Hidden));
        for path in &keys.readable {
            let real = absolute(path, Path::new(".")).ok().and_then(|path| path.canonicalize().ok());
            layout.set(
                &real.ok_or_else(|| {
                    error!(NotFound, "the sandbox's `readable` path {} does not exist.", path.display())
                })?,
                Right::Read,
            );
        }
        layout.set(scratch.path(), Right::Write);

        let quota = Some((keys.processes.get().into(), u64::from(keys.memory_mb.get()) << 20));
        let confinement = engine.confine(&layout, scratch.path(), Filter::Sealed)?;
        let command = [program.clone().into(), program.into()]
            .into_iter()
            .chain(options.into_iter().map(OsString::from))
            .collect();
        Ok((command, Confinement { quota, scratch: Some(scratch.into()), ..confinement }))
    }

    /// The program, its options, and what it needs to read.
    fn interpreter(&self, keys: &NamedSandbox) -> Result<(PathBuf, Vec<String>, Vec<PathBuf>), String> {
        let (name, options) =
            keys.command.split_first().map_or(("python3", &[][..]), |(name, options)| (name, options));
        if matches!(name, "python3" | "python") {
            // A failure is not remembered, since a passing shortage may have caused it.
            let (program, prefix) = self.python.get_or_try_init(|| self.find_python().map(Box::new))?.clone();
            // Unbuffered, so that what was printed before a limit struck is not lost.
            return Ok((
                program,
                ["-I", "-u", "-Xutf8"].map(String::from).into_iter().chain(options.iter().cloned()).collect(),
                vec![prefix],
            ));
        }
        let program = self.workplace.host.find_program(name).ok_or_else(|| format!("`{name}` is not on PATH"))?;
        let program = program
            .parent()
            .and_then(|folder| Some(folder.canonicalize().ok()?.join(program.file_name()?)))
            .unwrap_or(program);
        let installation = |program: PathBuf| {
            let prefix = program.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
            let is_wide = |prefix: &Path| home().is_some_and(|home| home.join(".local").starts_with(prefix));
            prefix.filter(|prefix| prefix.parent().is_some() && !is_wide(prefix)).map_or(program.clone(), Into::into)
        };
        let needs = program.canonicalize().into_iter().chain([program.clone()]).map(installation).collect();
        Ok((program, options.to_vec(), needs))
    }

    /// `python3` is often a version manager's script or a virtual environment's link, so it is asked what it really is.
    fn find_python(&self) -> Result<(PathBuf, PathBuf), String> {
        let launcher = self
            .workplace
            .trusted_program("python3")
            .ok_or("`python3` is not on PATH, outside the folders that commands can write to")?;
        let question = "import os, sys; print(os.path.realpath(sys.executable), sys.base_prefix, sep='\\n')";
        let answer = (self.probe)(
            &[launcher.into(), "-I".into(), "-S".into(), "-c".into(), question.into()],
            &self.workplace.host,
        )
        .map_err(|error| error.to_string())?;
        match answer.lines().rev().map(PathBuf::from).collect::<Vec<_>>().as_slice() {
            [prefix, program, ..] if program.is_file() && prefix.parent().is_some() => {
                Ok((program.clone(), prefix.clone()))
            }
            _ => Err(format!("`python3` does not work: {}", crate::text::clip(answer.trim(), 200))),
        }
    }
}

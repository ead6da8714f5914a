//! Carries a shell's folder and exported variables from one command to the next.
//!
//! No shell stays alive, so a command that hangs cannot hold up the next. Each runs inside `carry.sh`, which restores
//! the state and writes a snapshot to a file before and after the command. What differs between the two is kept.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::os::user::path_from_bytes;
use crate::os::{fs, lock};
use crate::policy::{ShellState, Variables};
use crate::sandbox::Scratch;
use crate::text::clip;

/// With more than this in its variables, a later command might not even start.
const MAX_STATE_BYTES: usize = 100 * 1024;
const MAX_SNAPSHOTS_BYTES: u64 = 4 * 1024 * 1024;
/// What the file holds in place of the snapshots if the folder could not be entered.
const NO_FOLDER: &str = "gone";
/// The shell sets these itself, or would run code from them where no rule sees it.
const NOT_CARRIED: [&str; 11] =
    ["_", "BASHOPTS", "BASH_ENV", "ENV", "EUID", "PPID", "PS4", "PWD", "SHELLOPTS", "SHLVL", "UID"];

/// Puts `run_line`, a script that runs the caller's line, inside the one that carries the state.
pub(crate) fn carrying_script(run_line: &str) -> String {
    // As one line, it leaves the numbers in the shell's error messages as the caller would count them.
    let lines = include_str!("carry.sh").lines().filter(|line| !line.starts_with('#'));
    let commands = lines.map(|line| if line.ends_with('{') { format!("{line} ") } else { format!("{line}; ") });
    commands.collect::<String>().replace("RUN_THE_LINE", run_line)
}

/// One job's hold on its caller's state.
pub(crate) struct Carrier {
    lasting: Arc<Mutex<ShellState>>,
    /// What the job's next step starts with.
    current: ShellState,
    file: PathBuf,
    _scratch: Arc<Scratch>,
    running_steps: usize,
    /// The step that has been running alone. Steps that overlap leave the state as it is, as subshells would.
    sole_step: Option<usize>,
}

struct Snapshot {
    /// It is empty if the folder has been removed.
    folder: OsString,
    variables: BTreeMap<String, OsString>,
}

impl Carrier {
    /// The job starts with `current`, which is the caller's `lasting` state less what the call itself has set.
    pub(crate) fn new(lasting: Arc<Mutex<ShellState>>, current: ShellState, scratch: Arc<Scratch>) -> Self {
        let file = scratch.temporary.join(format!(".state-{:016x}", fastrand::u64(..)));
        Self { lasting, current, file, _scratch: scratch, running_steps: 0, sole_step: None }
    }

    /// Returns the variables from which the script restores the state. Each value has one, so it is never read as code.
    pub(super) fn begin_step(&mut self, step: usize) -> Variables {
        self.running_steps += 1;
        self.sole_step = Some(step).filter(|_| self.running_steps == 1);
        let mut variables = Variables::default();
        let mut names = vec!["__toolhaft_restore".to_owned()];
        let mut pass = |value: OsString| {
            let name = format!("__toolhaft_{}", names.len());
            variables.set(&name, value);
            let reference = format!("\"${name}\"");
            names.push(name);
            reference
        };

        let file = if self.sole_step.is_some() { self.file.clone().into() } else { "/dev/null".into() };
        let mut script = format!("__toolhaft_file={}; ", pass(file));
        if let Some(folder) = &self.current.folder {
            let folder = pass(folder.clone());
            script += &format!("cd -- {folder} || {{ printf {NO_FOLDER} > \"$__toolhaft_file\"; exit 1; }}; ");
        }
        for (name, value) in &self.current.variables {
            script += &match value {
                Some(value) => format!("export {name}={}; ", pass(value.clone())),
                None => format!("unset {name}; "),
            };
        }
        variables.set("__toolhaft_restore", format!("{script}unset {}", names.join(" ")));
        variables
    }

    /// Takes over what a step has left, for the job's later steps and, if it `lasts`, for the caller's later jobs.
    ///
    /// Returns what the model must be told, if the state is not what it would expect.
    pub(super) fn end_step(&mut self, step: usize, lasts: bool) -> Option<String> {
        self.running_steps = self.running_steps.saturating_sub(1);
        let written = self.take_file();
        self.sole_step.take_if(|sole| *sole == step)?;
        if written == NO_FOLDER.as_bytes() {
            // The job's other steps keep the folder, so that they fail too, and do not run where they were not meant
            // to.
            let folder = self.current.folder.as_ref()?;
            lock(&self.lasting).folder.take_if(|lasting| lasting == folder);
            let folder = folder.to_string_lossy();
            return Some(format!(
                "The command was not run, since the folder {} is gone. The next one starts in the first root.",
                clip(&folder, 300)
            ));
        }
        let mut fields = written.split(|byte| *byte == 0);
        let (Some(before), Some(after)) = (Snapshot::read(&mut fields), Snapshot::read(&mut fields)) else {
            return Some("The command did not hand on its folder and variables, so they are as before it.".into());
        };

        let mut next = self.current.clone();
        after.apply_changes(&before, &mut next);
        if next.size() > MAX_STATE_BYTES {
            return Some(format!(
                "The command's folder and variables were not kept, since they pass {MAX_STATE_BYTES} bytes. Put large values in files."
            ));
        }
        self.current = next;
        if lasts {
            after.apply_changes(&before, &mut lock(&self.lasting));
        }
        after.folder.is_empty().then(|| "Its folder is gone, so the next command starts in the first root.".into())
    }

    /// Reads and removes the file. The command may have put anything in its place.
    fn take_file(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Ok(file) = fs::open(&self.file)
            && file.metadata().is_ok_and(|metadata| metadata.is_file())
        {
            let _ = file.take(MAX_SNAPSHOTS_BYTES).read_to_end(&mut bytes);
        }
        let _ = std::fs::remove_file(&self.file);
        bytes
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        // A step that was killed has not been read, and its snapshot may hold secrets.
        let _ = std::fs::remove_file(&self.file);
    }
}

impl Snapshot {
    /// Reads the next snapshot from the file's NUL-separated `fields`. Returns `None` unless it is whole.
    fn read<'a>(fields: &mut (impl Iterator<Item = &'a [u8]> + Clone)) -> Option<Self> {
        let to_text = |bytes: &[u8]| path_from_bytes(bytes.into()).into_os_string();
        let folder = to_text(fields.next()?);
        let mut variables = BTreeMap::new();
        for field in fields.by_ref().take_while(|field| !field.is_empty()) {
            if let Some(equals) = memchr::memchr(b'=', field)
                && let Ok(name) = str::from_utf8(&field[..equals])
                && is_carried(name)
            {
                variables.insert(name.into(), to_text(&field[equals + 1..]));
            }
        }
        // The empty field that ended the loop is the snapshot's own end only if the file goes on after it.
        fields.clone().next()?;
        Some(Self { folder, variables })
    }

    /// Writes into `state` how this snapshot differs from the one `before` it.
    fn apply_changes(&self, before: &Self, state: &mut ShellState) {
        state.mark_changed();
        if self.folder != before.folder {
            state.folder = Some(self.folder.clone()).filter(|folder| !folder.is_empty());
        }
        for name in before.variables.keys().chain(self.variables.keys()) {
            let value = self.variables.get(name);
            if value != before.variables.get(name) {
                state.variables.insert(name.clone(), value.cloned());
            }
        }
    }
}

/// Whether a variable lasts. Its name goes into a script, so it must be a plain one.
fn is_carried(name: &str) -> bool {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_plain && !name.starts_with("__toolhaft") && !NOT_CARRIED.contains(&name)
}

//! The environment that a command starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::{Mask, is_secret_variable, mask_url_passwords};
use crate::os::user::{self, OWN_VARIABLES, is_same_variable};
use crate::settings::Env;
use crate::text::clip;
use crate::tool::Environment;

/// Nobody is there to page, edit or type a password, so programs that would wait for that fail at once.
const UNATTENDED: [(&str, &str); 9] = [
    ("PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
    // Python would hold back what it prints to a pipe until it ends.
    ("PYTHONUNBUFFERED", "1"),
];

/// These variables would win over `git -c`, so the host's are removed, and ours are given as [`GIT_SETTINGS`].
const GIT_OVERRIDES: [&str; 3] = ["GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER"];

/// Our value for `GIT_CONFIG_PARAMETERS`, which overrides git's files and is overridden by a command's own `-c`.
///
/// The editor is `EDITOR`, which is `false` unless the command sets it. The editor for a rebase's list defers to the
/// usual one, as it does by default.
const GIT_SETTINGS: &str = concat!(
    "'core.pager=cat' ",
    r#"'core.editor=sh -c "${EDITOR:-false} \"\$1\"" editor' "#,
    r#"'sequence.editor=sh -c "$(git var GIT_EDITOR) \"\$1\"" editor'"#,
);

#[derive(Clone, Default)]
pub(crate) struct Variables(BTreeMap<OsString, OsString>);

impl Variables {
    /// Starts from the host's variables without its secrets. Ours override those, and the settings override ours.
    pub(crate) fn new(host: &Environment, settings: &Env, interactive: bool) -> Self {
        let is_passed = |name: &OsStr| settings.pass.iter().any(|passed| is_same_variable(name, passed.as_ref()));
        let is_inherited = |name: &OsStr| !is_secret_variable(name) || is_passed(name);
        let mut variables = Self(host.iter().filter(|(name, _)| is_inherited(name)).cloned().collect());
        for &(name, value) in UNATTENDED.iter().chain(OWN_VARIABLES) {
            // On a terminal git may prompt, because `send` can answer.
            if interactive && matches!(name, "GIT_TERMINAL_PROMPT" | "GIT_ASKPASS" | "GCM_INTERACTIVE") {
                continue;
            }
            variables.set(name, value);
        }
        variables.0.retain(|name, _| !GIT_OVERRIDES.iter().any(|removed| is_same_variable(name, removed.as_ref())));
        variables.add_git_settings(GIT_SETTINGS);
        for (name, value) in &settings.set {
            variables.set(name, value);
        }
        variables
    }

    /// The host's variables as they are, secrets too.
    #[cfg(feature = "mcp")]
    pub(crate) fn all_of(host: &Environment) -> Self {
        Self(host.iter().cloned().collect())
    }

    /// Adds settings that override git's files. Each is written as `'key=value'`.
    pub(crate) fn add_git_settings(&mut self, settings: &str) {
        let mut all = self.get("GIT_CONFIG_PARAMETERS").unwrap_or_default().to_owned();
        if !all.is_empty() {
            all.push(" ");
        }
        all.push(settings);
        self.set("GIT_CONFIG_PARAMETERS", all);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(self.spelling_of(name)).map(OsString::as_os_str)
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(self.spelling_of(name).into(), value.into());
    }

    /// The name that a variable already has here. On Windows, `PATH` is usually `Path`.
    fn spelling_of<'a>(&'a self, name: &'a str) -> &'a OsStr {
        let name = OsStr::new(name);
        self.0.keys().find(|known| is_same_variable(known, name)).map_or(name, OsString::as_os_str)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// A mask for the passwords in these variables. One that holds a URL is passed on, since programs need it, so its
    /// password has to be masked in their output.
    pub(crate) fn url_passwords(&self) -> Mask {
        let mut mask = Mask::default();
        for value in self.0.values() {
            mask_url_passwords(&value.to_string_lossy(), &mut mask);
        }
        mask
    }

    /// Finds a program on the `PATH` among these variables. A name with a slash must be absolute.
    pub(crate) fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.find_programs(name).next()
    }

    pub(crate) fn find_programs(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        user::find_programs(name, self.get("PATH"))
    }
}

/// Refuses a name or a value that an environment cannot hold.
pub(crate) fn check_variable(name: &str, value: &str) -> Result<(), String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        let name = name.split(['=', '\0']).next().unwrap_or_default();
        return Err(format!("the variable name that starts `{}` is empty, or holds = or NUL.", clip(name, 60)));
    }
    if value.contains('\0') {
        return Err(format!("the value of `{}` holds a NUL.", clip(name, 60)));
    }
    Ok(())
}

//! Gives commands their caller's scratch space for temporary files and caches.
//!
//! Many programs ignore the variables for those, so a back end that can mount also puts the scratch space in the place
//! of /tmp and of the user's cache folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Scratch;
use super::caches::{CACHES, DOWNLOADS};
use super::shell_policy::ShellPolicy;
use crate::os::path::RealPath;
use crate::os::sandbox::{Permission, Policy, SHARED_MEMORY, TEMP_NAME_VARIABLE};
use crate::os::{DEFAULT_TEMP_FOLDER, fs, user};
use crate::policy::Variables;

/// These name a folder for a program's own files, or say where the host happens to be. No command needs what is there.
const PLACE_VARIABLES: [&str; 5] = ["TMPDIR", "TMP", "TEMP", "PWD", "OLDPWD"];

impl ShellPolicy {
    /// Replaces /tmp and the user's cache folder in `policy`. `variables` are those that the command will get.
    pub(super) fn replace_folders(&self, policy: &mut Policy, scratch: &Scratch, variables: &Variables) {
        let Ok(temporary) = Path::new(DEFAULT_TEMP_FOLDER).real_path() else { return };
        let cache = self.caches().user_cache.as_deref();
        let mut needed = self.caches().shown_in_user_cache.clone();
        needed.extend(named_paths(variables).filter(|path| *path != temporary && Some(&**path) != cache));
        needed.extend(self.shown_paths());
        needed.extend(policy.sockets.iter().flatten().cloned());
        // A display's socket has a fixed place.
        needed.extend(variables.get("DISPLAY").map(|_| temporary.join(".X11-unix")));

        if self.has_siblings() {
            // With no more rights than the folder above, it gets no mount, and commands find the sandbox's own.
            if policy.permission(Path::new(SHARED_MEMORY)) == Permission::Write {
                policy.set(Path::new(SHARED_MEMORY), Permission::Read);
            }
            policy.has_own_ipc = true;
            for (index, folder) in self.caches().immovable.iter().enumerate() {
                let source = scratch.path.join(index.to_string());
                if user::create_private_folder(&source).is_ok() {
                    policy.replace(folder, &source, &needed);
                    needed.push(folder.clone());
                }
            }
        }
        if let Some(cache) = cache.filter(|cache| cache.is_dir()) {
            policy.replace(cache, &scratch.cache, &needed);
            needed.push(cache.into());
        }
        policy.replace(&temporary, &scratch.temporary, &needed);
    }

    /// Links what commands should still find in the user's cache folder into `scratch`, for a back end with no mounts.
    pub(super) fn link_caches(&self, scratch: &Scratch) {
        for entry in self.caches().shown_in_user_cache.iter().filter(|entry| entry.exists()) {
            let _ = fs::make_symlink(entry, &scratch.cache.join(entry.file_name().unwrap_or_default()), true);
        }
    }

    /// Points programs at the scratch space for what they cannot write in its usual place.
    pub(super) fn redirect(&self, policy: &Policy, scratch: &Scratch, variables: &mut Variables) {
        variables.set("TMPDIR", &scratch.temporary);
        if let Some(name) = TEMP_NAME_VARIABLE {
            variables.set(name, scratch.relative_temporary());
        }
        // This is for zsh's here-documents.
        variables.set("TMPPREFIX", scratch.temporary.join(".zsh"));
        let is_usable =
            |cache: &Path| policy.replacement(cache).is_some() || policy.permission(cache) == Permission::Write;
        if !self.caches().user_cache.as_deref().is_some_and(is_usable) {
            variables.set("XDG_CACHE_HOME", &scratch.cache);
        }
        // The tools that uv installs are linked from PATH, so their folder is never writable.
        for name in ["UV_TOOL_DIR"].iter().chain(&self.caches().redirected) {
            variables.set(name, scratch.cache.join(format!(".{}", name.to_ascii_lowercase())));
        }
    }
}

/// How commands get to use the caches.
#[derive(Default)]
pub(super) struct CacheAccess {
    /// The package caches that they may write to where those are.
    pub(super) writable: Vec<PathBuf>,
    /// The variables that move the others into the scratch space.
    redirected: Vec<&'static str>,
    /// The others that no variable moves.
    immovable: Vec<PathBuf>,
    /// The user's cache folder, and the entries of it that commands still find in their own.
    user_cache: Option<PathBuf>,
    shown_in_user_cache: Vec<PathBuf>,
}

impl CacheAccess {
    /// `may_write` judges the real path of each package cache that is not writable already under `base`.
    pub(super) fn new(host: &Variables, home: &Path, base: &Policy, may_write: impl Fn(&Path) -> bool) -> Self {
        let user_cache = super::caches::user_cache(host, home);
        // A command could not create any of these folders itself.
        let _ = std::fs::create_dir_all(&user_cache);
        let mut access = Self { user_cache: user_cache.real_path().ok(), ..Self::default() };
        for cache in &CACHES {
            let path = cache.path(host, home);
            if base.permission(&path) == Permission::Write {
                continue;
            }
            if cache.program.is_some_and(|program| host.find_program(program).is_some()) {
                let _ = std::fs::create_dir_all(&path);
            }
            let is_in_user_cache =
                [&user_cache, &home.join(".cache")].iter().any(|folder| path.parent() == Some(folder));
            match (path.real_path(), cache.variable) {
                (Ok(real), _) if may_write(&real) => {
                    access.shown_in_user_cache.extend(is_in_user_cache.then(|| real.clone()));
                    access.writable.push(real);
                }
                (_, Some(variable)) => access.redirected.push(variable),
                (Ok(real), None) if !is_in_user_cache => access.immovable.push(real),
                _ => {}
            }
        }
        if let Some(real) = &access.user_cache {
            access.shown_in_user_cache.extend(DOWNLOADS.map(|name| real.join(name)));
        }
        access
    }
}

/// The paths that the host itself was started from, and those that `variables` name, alone or in a list.
fn named_paths(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let is_path = |value: &&OsString| value.as_encoded_bytes().contains(&b'/');
    let named = variables.iter().filter(|(name, _)| !PLACE_VARIABLES.iter().any(|place| *name == place));
    let listed = named.map(|(_, value)| value).filter(is_path).flat_map(std::env::split_paths);
    listed.chain(std::env::args_os().next().map(PathBuf::from)).filter(|path| path.is_absolute())
}

//! The host's environment variables. The core reads them here and nowhere else.
//!
//! They are not always the process's. In a Node worker thread and in Bun, `process.env` is a copy, and what a
//! program sets there never reaches the C library. Such a host gives its own for the thread that it runs on.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::os::IS_WINDOWS;
use crate::os::user::is_same_variable;

type Variables = Arc<Vec<(OsString, OsString)>>;

thread_local! {
    static GIVEN: RefCell<Option<Variables>> = const { RefCell::new(None) };
}

/// Gives the variables that kits and calls on this thread see from now on. `None` goes back to the process's.
pub fn set_environment(variables: Option<Vec<(OsString, OsString)>>) {
    GIVEN.set(variables.map(Arc::new));
}

/// Runs `work` with the variables that were read on the host's thread, for work that is done on one of ours.
pub(crate) fn with_environment<T>(variables: Variables, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Variables>);
    impl Drop for Restore {
        fn drop(&mut self) {
            GIVEN.set(self.0.take());
        }
    }
    let _restore = Restore(GIVEN.replace(Some(variables)));
    work()
}

/// The variables that the host gave for this thread, if any.
///
/// A C host's exit handlers run after thread-local storage has gone, so that is no error. They get `None`.
fn given() -> Option<Variables> {
    GIVEN.try_with(|given| given.borrow().clone()).ok().flatten()
}

/// All of the host's variables.
pub(crate) fn environment() -> Variables {
    given().unwrap_or_else(|| Arc::new(std::env::vars_os().collect()))
}

/// One of the host's variables. One that is empty counts as not set.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    let value = match given() {
        Some(variables) => {
            let found = variables.iter().find(|(known, _)| is_same_variable(known, name.as_ref()));
            found.map(|(_, value)| value.clone())
        }
        None => std::env::var_os(name),
    };
    value.filter(|value| !value.is_empty())
}

pub(crate) fn home() -> Option<PathBuf> {
    // On Windows, a `HOME` that Git Bash or Cygwin has set may be a Unix path.
    let named = variable("HOME").map(PathBuf::from).filter(|home| home.is_absolute() || !IS_WINDOWS);
    named.or_else(std::env::home_dir).filter(|home| home.is_absolute())
}

/// Whether `${name}` stands for a variable, by a shell's rule: letters, digits and `_`, with no digit first.
pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

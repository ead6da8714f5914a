//! How paths are spelt: what a user's text means, how results show a path, and when two names are the same.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf, is_separator};

use unicode_normalization::UnicodeNormalization;

pub(crate) use super::family::path::{is_in_windows_folder, is_remote, join, with_slashes};
use super::user::path_from_bytes;

/// Whether a byte of a path separates its names on this system.
pub(crate) fn is_slash(byte: &u8) -> bool {
    byte.is_ascii() && is_separator(char::from(*byte))
}

pub(crate) fn is_file_url(spelling: &str) -> bool {
    spelling.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:/"))
}

/// The path that `spelling` stands for, or `None` if it is no file URL. An error is a sentence.
pub(crate) fn from_file_url(spelling: &str) -> Result<Option<PathBuf>, &'static str> {
    if !is_file_url(spelling) {
        return Ok(None);
    }
    let rest = &spelling["file:".len()..];
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    // On Windows this also lets `file://C:/a` through, which is what putting the scheme before a path gives.
    if !Path::new(path).has_root() {
        return Err("a file URL must name this machine, as in file:///folder/name.");
    }
    Ok(Some(path_from_bytes(percent_encoding::percent_decode_str(path).collect())))
}

/// Takes the place of [`Path::canonicalize`], whose result on Windows is in a form that few programs accept.
pub(crate) trait RealPath {
    /// The absolute path with every link resolved. It fails if nothing is there.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        super::family::path::real_path(self)
    }
}

/// A name or a path in a form that is equal for every spelling that some file system takes for the same.
///
/// It errs towards equal. So it may widen a refusal, but must never widen what is allowed.
pub(crate) struct Folded<'a>(Cow<'a, str>);

impl<'a> Folded<'a> {
    pub(crate) fn new(name: &'a (impl AsRef<OsStr> + ?Sized)) -> Self {
        let text = name.as_ref().to_string_lossy();
        // ASCII keeps its case until it is compared, so that the usual name costs no allocation.
        if text.is_ascii() {
            return Self(text);
        }
        // The way through upper case is what turns `ß` into `ss`, and `ſ` into `s`.
        let letters = text.nfd().filter(|c| !is_ignored_by_hfs(*c));
        Self(
            letters
                .flat_map(char::to_lowercase)
                .flat_map(char::to_uppercase)
                .flat_map(char::to_lowercase)
                .nfd()
                .collect(),
        )
    }

    /// The folded text. Its ASCII letters may be in either case.
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `other` folds to the same.
    pub(crate) fn is(&self, other: &(impl AsRef<OsStr> + ?Sized)) -> bool {
        if other.as_ref().is_ascii() {
            return other.as_ref().eq_ignore_ascii_case(&*self.0);
        }
        self.0.eq_ignore_ascii_case(Folded::new(other).as_str())
    }
}

/// Whether HFS+ leaves `c` out when it compares names, as Apple's Technical Note TN1150 says.
fn is_ignored_by_hfs(c: char) -> bool {
    matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_that_a_file_system_may_take_for_one_name_are_equal() {
        for (one, other) in [
            ("Key.PEM", "key.pem"),
            ("caf\u{e9}", "CAFE\u{301}"),
            (".ssh", ".\u{17f}\u{17f}h"),
            (".ssh", ".\u{df}h"),
            (".ssh", ".\u{1e9e}h"),
            ("key", "\u{212a}ey"),
            (".git", ".g\u{200c}it"),
            ("\u{3c3}\u{3c2}", "\u{3a3}\u{3a3}"),
            ("\u{d55c}", "\u{1112}\u{1161}\u{11ab}"),
        ] {
            assert!(Folded::new(one).is(other), "{one} {other}");
            assert!(Folded::new(other).is(one), "{other} {one}");
        }
    }

    #[test]
    fn other_names_differ() {
        for (one, other) in [("cafe", "caf\u{e9}"), ("a", "a "), ("key.pem", "key.pem2"), ("a/b", "a")] {
            assert!(!Folded::new(one).is(other), "{one} {other}");
        }
    }
}

//! Compares what is on disk with what a change wrote, to tell its own traces from someone's later work.

use std::io;
use std::path::Path;

use crate::os::fs::{self, Kind, Metadata};
use crate::workspace::HashingReader;
use crate::workspace::staging::is_temporary;

/// A write that is cut short, by a kill or by a power cut, stops at a multiple of this.
const SECTOR: usize = 512;

pub(super) fn hash_of(path: &Path) -> io::Result<String> {
    HashingReader::new(fs::open(path)?).finish()
}

/// Whether `path`, which has that `metadata`, is a file whose content has that `hash`.
pub(super) fn has_content(path: &Path, metadata: Metadata, hash: &str) -> io::Result<bool> {
    Ok(metadata.kind == Kind::File && hash_of(path)? == hash)
}

/// Whether a folder holds nothing but our temporary names.
pub(super) fn is_empty(folder: &Path) -> io::Result<bool> {
    Ok(fs::list(folder)?.iter().all(|(name, _)| is_temporary(name)))
}

/// Whether `copy` is a second file, link or tree with the same names and content as `original`.
pub(super) fn is_copy(copy: &Path, original: &Path) -> io::Result<bool> {
    let (Some(of_copy), Some(of_original)) = (fs::metadata(copy)?, fs::metadata(original)?) else { return Ok(false) };
    // Where a file system ignores case, two spellings can name the one file, and that is no copy.
    if of_copy.kind != of_original.kind || of_copy.is_same_version(&of_original) {
        return Ok(false);
    }
    match of_copy.kind {
        Kind::File => Ok(of_copy.size == of_original.size && hash_of(copy)? == hash_of(original)?),
        Kind::Symlink => Ok(fs::read_link(copy)? == fs::read_link(original)?),
        Kind::Special => Ok(false),
        Kind::Dir => {
            let entries = fs::list(copy)?;
            if entries != fs::list(original)? {
                return Ok(false);
            }
            for (name, _) in entries {
                if !is_copy(&copy.join(&name), &original.join(&name))? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
    }
}

/// Whether `current` is what can be left when overwriting `one` with `other`, or `other` with `one`, is cut short.
pub(super) fn is_mixture(current: &[u8], one: &[u8], other: &[u8]) -> bool {
    let (shorter, longer) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    let Some((head, tail)) = current.split_at_checked(shorter.len()) else { return false };
    let (longer_head, longer_tail) = longer.split_at(shorter.len());

    // Past the end of the shorter content there can only be the longer one's bytes, up to where a write can stop.
    let has_possible_length = tail.is_empty() || current.len() == longer.len() || current.len().is_multiple_of(SECTOR);
    if !has_possible_length || !longer_tail.starts_with(tail) {
        return false;
    }
    // Before that, each sector comes whole from one content or the other.
    let versions = shorter.chunks(SECTOR).zip(longer_head.chunks(SECTOR));
    head.chunks(SECTOR).zip(versions).all(|(sector, (one, other))| sector == one || sector == other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_of_an_overwrite_is_a_mixture_and_no_edit_of_one_is() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let [old, new] = [b'a'..=b'm', b'n'..=b'z'].map(|letters| {
                (0..random.usize(1..4 * SECTOR)).map(|_| random.u8(letters.clone())).collect::<Vec<_>>()
            });
            let stop = (random.usize(0..=4) * SECTOR).min(new.len());
            let torn = [&new[..stop], old.get(stop..).unwrap_or_default()].concat();
            let grown = [&old[..], new.get(old.len()..).unwrap_or_default()].concat();
            for state in [torn, grown, old.clone(), new.clone()] {
                assert!(is_mixture(&state, &old, &new));
                assert!(!is_mixture(&[&state[..], b"!"].concat(), &old, &new));
                let mut edited = state.clone();
                edited[random.usize(..state.len())] = b'!';
                assert!(!is_mixture(&edited, &old, &new));
            }
        }
    }

    #[test]
    fn a_file_that_keeps_only_some_of_the_changed_lines_is_an_edit() {
        assert!(!is_mixture(b"a = 2\nb = 1\n", b"a = 1\nb = 1\n", b"a = 2\nb = 2\n"));
        assert!(!is_mixture(b"a\nb\n", b"a\n", b"a\nb\nc\n"));
        assert!(!is_mixture(b"", b"a\n", b"b\n"));
    }
}

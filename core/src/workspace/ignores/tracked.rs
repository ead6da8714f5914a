//! Reads the paths in a repository's index, because no ignore rule applies to a file that git tracks.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::read_bytes;

/// This is enough for about a million files. The paths beyond it count as untracked.
const MAX_INDEX_BYTES: usize = 128 * 1024 * 1024;

#[derive(Default)]
pub(super) struct Tracked {
    /// All the paths, one after another.
    names: Vec<u8>,
    /// Where each path lies in `names`. Git sorts them by their bytes.
    paths: Vec<Range<usize>>,
}

impl Tracked {
    /// Reads the file `index`. `hash_bytes` is the length of the repository's object names.
    pub(super) fn load(index: &Path, hash_bytes: usize) -> io::Result<Self> {
        let mut tracked = Self::default();
        if let Some(bytes) = read_bytes(index, MAX_INDEX_BYTES as u64)? {
            // A damaged index still gives the paths before the damage.
            tracked.read_entries(&bytes, hash_bytes);
        }
        Ok(tracked)
    }

    /// Whether `path` is tracked, or is a folder that holds a tracked file. It is relative to the repository's top.
    pub(super) fn has(&self, path: &[u8]) -> bool {
        let folder = [path, b"/"].concat();
        self.first_from(path) == Some(path) || self.first_from(&folder).is_some_and(|name| name.starts_with(&folder))
    }

    /// Returns the first tracked path that does not sort before `wanted`.
    fn first_from(&self, wanted: &[u8]) -> Option<&[u8]> {
        let index = self.paths.partition_point(|range| &self.names[range.clone()] < wanted);
        Some(&self.names[self.paths.get(index)?.clone()])
    }

    /// Reads versions 2 to 4 of the format that `man gitformat-index` describes. Returns `None` if it stops early.
    fn read_entries(&mut self, index: &[u8], hash_bytes: usize) -> Option<()> {
        const STAT_BYTES: usize = 40;
        const HAS_MORE_FLAGS: u8 = 0x40;
        let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
        let (count, mut rest) = rest.split_first_chunk()?;
        let is_compressed = u32::from_be_bytes(*version) == 4;
        for _ in 0..u32::from_be_bytes(*count) {
            let flags = rest.get(STAT_BYTES + hash_bytes)?;
            let flag_bytes = if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
            let header_bytes = STAT_BYTES + hash_bytes + flag_bytes;
            rest = rest.get(header_bytes..)?;
            let start = self.names.len();
            if is_compressed {
                // The entry says how many bytes to drop from the end of the previous path, and then what to append.
                let previous = self.paths.last().cloned().unwrap_or_default();
                let shared = previous.len().checked_sub(read_varint(&mut rest)?)?;
                self.names.extend_from_within(previous.start..previous.start + shared);
            }
            let length = memchr::memchr(0, rest)?;
            self.names.extend_from_slice(&rest[..length]);
            self.paths.push(start..self.names.len());
            if self.names.len() > MAX_INDEX_BYTES {
                return None;
            }
            // An uncompressed entry is padded with NULs to a multiple of 8 bytes.
            let nuls = if is_compressed { 1 } else { 8 - (header_bytes + length) % 8 };
            rest = rest.get(length + nuls..)?;
        }
        Some(())
    }
}

/// Takes a number off `bytes`, in git's own encoding: seven bits to a byte, and one added for each further byte.
fn read_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}

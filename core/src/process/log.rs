//! A job's whole output in order of arrival, up to a limit past which the oldest part is dropped.
//!
//! A short log stays in memory. A long one moves to a ring buffer in a file that has no name, so that nothing is left
//! on disk however the host ends.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use crate::os::fs::FileExt;

/// How many bytes of a log are kept in memory.
const IN_MEMORY: usize = 128 * 1024;

/// Offsets in a log count from the job's first byte of output, so they stay valid when old output is dropped.
pub(super) struct Log {
    limit: u64,
    /// Where the file is made.
    folder: PathBuf,
    /// The first offset that can still be read.
    start: u64,
    /// The offset of the next byte.
    end: u64,
    storage: Storage,
}

enum Storage {
    Memory { bytes: Vec<u8>, may_spill: bool },
    Ring(File),
}

/// A part of a job's log.
pub(crate) struct Page {
    pub(crate) text: String,
    /// The offset at which the text ends.
    pub(crate) cursor: u64,
    /// How many bytes before the text were asked for, and are not in it.
    pub(crate) missed: u64,
    pub(crate) has_more: bool,
}

impl Log {
    pub(super) fn new(limit: usize, folder: PathBuf) -> Self {
        let storage = Storage::Memory { bytes: Vec::new(), may_spill: limit > IN_MEMORY };
        Self { limit: limit as u64, folder, start: 0, end: 0, storage }
    }

    pub(super) fn append(&mut self, text: &[u8]) {
        // With no room on disk the log is shorter, and its readers are told what is missing.
        if self.append_to_file(text).is_err() {
            self.move_to_memory();
        }
        self.end += text.len() as u64;
        let capacity = match &mut self.storage {
            Storage::Ring(_) => self.limit,
            Storage::Memory { bytes, .. } => {
                let keep = IN_MEMORY.min(self.limit as usize);
                bytes.extend_from_slice(text);
                // It may grow to twice its size before it is trimmed, so that its bytes are seldom moved.
                if bytes.len() > 2 * keep {
                    bytes.drain(..bytes.len() - keep);
                    bytes.shrink_to(4 * keep);
                }
                keep as u64
            }
        };
        self.start = self.start.max(self.end.saturating_sub(capacity));
    }

    /// Writes `text` to the file if the log has one, or needs one now.
    fn append_to_file(&mut self, text: &[u8]) -> io::Result<()> {
        if let Storage::Memory { bytes, may_spill: true } = &self.storage
            && bytes.len() + text.len() > IN_MEMORY
        {
            let file = tempfile::tempfile_in(&self.folder)?;
            self.write_ring(&file, self.start, &self.read(self.start, usize::MAX))?;
            self.storage = Storage::Ring(file);
        }
        if let Storage::Ring(file) = &self.storage {
            self.write_ring(file, self.end, text)?;
        }
        Ok(())
    }

    fn write_ring(&self, file: &File, mut offset: u64, mut text: &[u8]) -> io::Result<()> {
        while !text.is_empty() {
            let position = offset % self.limit;
            let (part, rest) = text.split_at(text.len().min((self.limit - position) as usize));
            file.write_all_at(part, position)?;
            offset += part.len() as u64;
            text = rest;
        }
        Ok(())
    }

    fn read_ring(&self, file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut text = vec![0; length];
        let position = offset % self.limit;
        let (first, wrapped) = text.split_at_mut(length.min((self.limit - position) as usize));
        file.read_exact_at(first, position)?;
        file.read_exact_at(wrapped, 0)?;
        Ok(text)
    }

    /// Up to `length` bytes from the offset `from`, which is between `start` and `end`.
    fn read(&self, from: u64, length: usize) -> Vec<u8> {
        let available = (self.end - from) as usize;
        let length = length.min(available);
        match &self.storage {
            Storage::Memory { bytes, .. } => bytes[bytes.len() - available..][..length].to_vec(),
            Storage::Ring(file) => self.read_ring(file, from, length).unwrap_or_default(),
        }
    }

    /// Up to `limit` bytes from `cursor`, or `None` if the log does not reach that far.
    pub(super) fn page(&self, cursor: u64, limit: usize) -> Option<Page> {
        if cursor > self.end {
            return None;
        }
        Some(self.read_page(cursor, cursor.max(self.start), limit))
    }

    /// The last `limit` bytes of what follows `cursor`.
    pub(super) fn last_page(&self, cursor: u64, limit: usize) -> Page {
        let from = cursor.max(self.start).max(self.end.saturating_sub(limit as u64));
        self.read_page(cursor, from, limit)
    }

    /// Reads at `from`, for someone who asked for `cursor`. It takes whole characters, and whole lines if more follows.
    fn read_page(&self, cursor: u64, from: u64, limit: usize) -> Page {
        let is_continuation = |byte: &&u8| **byte & 0xC0 == 0x80;
        let mut bytes = self.read(from, limit.saturating_add(1));
        let has_more = bytes.len() > limit;
        if has_more {
            let character_end = limit - bytes.iter().rev().take(3).take_while(is_continuation).count();
            match memchr::memrchr(b'\n', &bytes[..character_end]) {
                Some(newline) => bytes.truncate(newline + 1),
                None => bytes.truncate(character_end),
            }
        }
        let first_character = bytes.iter().take(3).take_while(is_continuation).count();
        Page {
            text: String::from_utf8_lossy(&bytes[first_character..]).into_owned(),
            cursor: from + bytes.len() as u64,
            missed: from - cursor,
            has_more,
        }
    }

    pub(super) fn is_on_disk(&self) -> bool {
        matches!(self.storage, Storage::Ring(_))
    }

    /// Gives up the file for good, and keeps the end of the log in memory.
    pub(super) fn move_to_memory(&mut self) {
        let from = self.start.max(self.end.saturating_sub(IN_MEMORY as u64));
        let bytes = self.read(from, IN_MEMORY);
        self.start = self.end - bytes.len() as u64;
        self.storage = Storage::Memory { bytes, may_spill: false };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_always_holds_the_end_of_what_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for (limit, folder) in [(2000, "/tmp"), (300_000, "/tmp"), (300_000, "/no/such/folder")] {
            let (mut log, mut all) = (Log::new(limit, folder.into()), Vec::new());
            for _ in 0..40 {
                let chunk: Vec<u8> = (0..random.usize(..60_000)).map(|_| random.u8(..)).collect();
                log.append(&chunk);
                all.extend(chunk);
                assert_eq!(log.read(log.start, usize::MAX), all[log.start as usize..]);
            }
            let expected = if folder == "/tmp" { limit } else { IN_MEMORY };
            assert_eq!(log.end - log.start, expected as u64);
        }
    }
}

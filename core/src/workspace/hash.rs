//! The hash that identifies a file's content, in results and in undo data.

use std::io::{self, Read};

/// Returns the first 128 bits of BLAKE3, in hex.
pub(crate) fn hash(bytes: &[u8]) -> String {
    shorten(blake3::hash(bytes))
}

fn shorten(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].to_owned()
}

/// A reader that works out the [`hash`] of what is read through it.
pub(crate) struct HashingReader<R> {
    source: R,
    hasher: blake3::Hasher,
    is_at_end: bool,
}

impl<R: Read> HashingReader<R> {
    pub(crate) fn new(source: R) -> Self {
        Self { source, hasher: blake3::Hasher::new(), is_at_end: false }
    }

    /// Reads whatever is left, and returns the hash of all the content.
    pub(crate) fn finish(mut self) -> io::Result<String> {
        if !self.is_at_end {
            self.hasher.update_reader(self.source)?;
        }
        Ok(shorten(self.hasher.finalize()))
    }
}

impl<R: Read> Read for HashingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        self.is_at_end = length == 0 && !buffer.is_empty();
        Ok(length)
    }
}

//! The hash that identifies a file's content, in results and in undo data.

use std::fmt;
use std::io::{self, Read};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Returns the [`Digest`] in hex.
pub(crate) fn hash(bytes: &[u8]) -> String {
    Digest::of(bytes).to_string()
}

/// The first 128 bits of BLAKE3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Digest([u8; 16]);

impl Digest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    pub(super) fn parse(hex: &str) -> Option<Self> {
        let number = u128::from_str_radix(hex, 16).ok()?;
        Some(Self(number.to_be_bytes()))
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(input)?).ok_or_else(|| de::Error::custom("not a hash"))
    }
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
    pub(crate) fn finish(self) -> io::Result<String> {
        Ok(self.digest()?.to_string())
    }

    /// Like [`Self::finish`], but not in hex.
    pub(super) fn digest(mut self) -> io::Result<Digest> {
        if !self.is_at_end {
            self.hasher.update_reader(self.source)?;
        }
        Ok(self.hasher.finalize().into())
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

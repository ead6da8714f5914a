//! Opens and reads files that have been resolved.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::sys::{self, Kind, Metadata, failure};
use super::{Place, Workspace};
use crate::outcome::{Result, error};

/// A whole file, as it was at one moment.
#[derive(Clone)]
pub(crate) struct Loaded {
    pub(crate) bytes: Arc<Vec<u8>>,
    pub(crate) executable: bool,
    /// `None` for content that is only planned.
    pub(super) metadata: Option<Metadata>,
}

impl Workspace {
    /// A regular file and its size.
    pub(crate) fn open_file(&self, place: &Place) -> Result<(File, u64)> {
        self.open_regular(place).map(|(file, metadata)| (file, metadata.size))
    }

    pub(crate) fn open_folder(&self, place: &Place) -> Result<OwnedFd> {
        if place.kind != Some(Kind::Dir) {
            return Err(error!(InvalidArguments, "{} is not a folder.", place.shown));
        }
        sys::open_folder(&place.path).map_err(|error| failure(&error, &place.shown))
    }

    /// Reads a file that is about to be changed.
    pub(crate) fn load(&self, place: &Place) -> Result<Loaded> {
        let (file, metadata) = self.open_regular(place)?;
        self.check_size(metadata.size, &place.shown)?;
        let mut bytes = Vec::with_capacity(metadata.size as usize + 1);
        file.take(self.limits.file_bytes as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| failure(&error, &place.shown))?;
        self.check_size(bytes.len() as u64, &place.shown)?;
        Ok(Loaded { bytes: bytes.into(), executable: metadata.mode & 0o100 != 0, metadata: Some(metadata) })
    }

    pub(crate) fn check_size(&self, size: u64, shown: &str) -> Result<()> {
        let limit = self.limits.file_bytes as u64;
        if size > limit {
            return Err(error!(
                TooLarge,
                "{shown}: {size} bytes is past the limit of {limit} for changing a file (limits.file_bytes)."
            ));
        }
        Ok(())
    }

    fn open_regular(&self, place: &Place) -> Result<(File, Metadata)> {
        let require_file = |kind: Kind| match kind {
            Kind::File => Ok(()),
            Kind::Dir => Err(error!(InvalidArguments, "{} is a folder, not a file. `tree` lists it.", place.shown)),
            _ => Err(error!(Unsupported, "{} is not a regular file.", place.shown)),
        };
        // Merely opening a device can have effects, so the kind is checked before as well as after.
        require_file(place.kind.ok_or_else(|| self.missing(place))?)?;
        let open = || {
            let file = File::from(sys::open(&place.path, OFlags::RDONLY)?);
            let metadata = Metadata::from(rustix::fs::fstat(&file)?);
            Ok((file, metadata))
        };
        let (file, metadata) = open().map_err(|error: io::Error| failure(&error, &place.shown))?;
        require_file(metadata.kind)?;
        Ok((file, metadata))
    }
}

/// The first 128 bits of BLAKE3, in hex.
pub(crate) fn hash(bytes: &[u8]) -> String {
    short(blake3::hash(bytes))
}

fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].to_owned()
}

/// Works out the [`hash`] of what is read through it.
pub(crate) struct Hashing<R> {
    source: R,
    hasher: blake3::Hasher,
    is_at_end: bool,
}

impl<R: Read> Hashing<R> {
    pub(crate) fn new(source: R) -> Self {
        Self { source, hasher: blake3::Hasher::new(), is_at_end: false }
    }

    /// Reads whatever is left.
    pub(crate) fn finish(mut self) -> io::Result<String> {
        if !self.is_at_end {
            self.hasher.update_reader(self.source)?;
        }
        Ok(short(self.hasher.finalize()))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(into)?;
        self.hasher.update(&into[..read]);
        self.is_at_end = read == 0 && !into.is_empty();
        Ok(read)
    }
}

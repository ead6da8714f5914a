//! The contents of a snapshot's files, each kept once, under its hash.
//!
//! Creating a file costs far more than appending to one, so small contents lie one after another in `pack.N`. A large
//! one is the file `large/HASH`, which shares its blocks with the original where the file system allows that.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use super::listing::Listing;
use crate::os::fs::{FileExt, reflink};
use crate::os::user;
use crate::workspace::hash::Digest;
use crate::workspace::record::Record;
use crate::workspace::{HashingReader, own_entries};

/// A content of this size or more has a file of its own.
pub(super) const LARGE: u64 = 256 * 1024;
const BUFFER_BYTES: usize = 256 * 1024;

/// Where a content lies in the pack.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) offset: u64,
    pub(super) length: u64,
}

pub(in crate::workspace) struct Contents {
    folder: PathBuf,
    /// This counts up with each new pack, so that the old one is whole until the log names the new one.
    pub(super) pack_number: u64,
    pack: File,
    /// How much of the pack is on disk.
    written_bytes: u64,
    /// The rest of the pack. It stays here until it has been written, so a full disk loses nothing.
    buffer: Vec<u8>,
    packed: HashMap<Digest, Extent>,
    /// The size of each large content.
    large: HashMap<Digest, u64>,
    large_bytes: u64,
}

impl Contents {
    /// Starts with no contents, whatever `folder` holds.
    pub(super) fn create(folder: &Path, pack_number: u64) -> io::Result<Self> {
        user::create_private_folder(&folder.join("large"))?;
        let mut options = user::private_file_options();
        let pack = options.read(true).write(true).create(true).truncate(true).open(pack_path(folder, pack_number))?;
        Self::with_pack(folder, pack_number, pack)
    }

    /// Opens the contents in `folder`. Those in the pack are known only once [`Self::locate`] has been told of them.
    pub(super) fn open(folder: &Path, pack_number: u64) -> io::Result<Self> {
        let pack = File::options().read(true).write(true).open(pack_path(folder, pack_number))?;
        let mut contents = Self::with_pack(folder, pack_number, pack)?;
        for file in fs::read_dir(folder.join("large"))? {
            let file = file?;
            if let Some(hash) = file.file_name().to_str().and_then(Digest::parse) {
                contents.note_large(hash, file.metadata()?.len());
            }
        }
        Ok(contents)
    }

    fn with_pack(folder: &Path, pack_number: u64, pack: File) -> io::Result<Self> {
        let written_bytes = pack.metadata()?.len();
        let (buffer, packed, large, large_bytes) = Default::default();
        Ok(Self { folder: folder.into(), pack_number, pack, written_bytes, buffer, packed, large, large_bytes })
    }

    /// Notes where a content lies in the pack, unless the pack has been cut short before its end.
    pub(super) fn locate(&mut self, hash: Digest, extent: Extent) {
        if extent.offset.saturating_add(extent.length) <= self.written_bytes {
            self.packed.insert(hash, extent);
        }
    }

    pub(super) fn extent_of(&self, hash: Digest) -> Option<Extent> {
        self.packed.get(&hash).copied()
    }

    pub(super) fn has(&self, hash: Digest) -> bool {
        self.packed.contains_key(&hash) || self.large.contains_key(&hash)
    }

    pub(in crate::workspace) fn size_of(&self, hash: Digest) -> u64 {
        match self.packed.get(&hash) {
            Some(extent) => extent.length,
            None => self.large.get(&hash).copied().unwrap_or(0),
        }
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        self.written_bytes + self.large_bytes
    }

    /// Adds a content to the pack.
    pub(super) fn add(&mut self, content: &[u8]) -> io::Result<Digest> {
        let hash = Digest::of(content);
        if self.has(hash) {
            return Ok(hash);
        }
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        let offset = self.written_bytes + self.buffer.len() as u64;
        self.packed.insert(hash, Extent { offset, length: content.len() as u64 });
        self.buffer.extend_from_slice(content);
        Ok(hash)
    }

    /// Adds the content of `source`, which is expected to have `size` bytes, as a file of its own.
    pub(super) fn add_large(&mut self, source: &File, size: u64) -> io::Result<Digest> {
        let staged = self.folder.join("staged");
        let _ = fs::remove_file(&staged);
        let result = copy_and_hash(source, size, &staged).and_then(|hash| {
            if !self.has(hash) {
                let size = staged.metadata()?.len();
                fs::rename(&staged, self.large_path(hash))?;
                self.note_large(hash, size);
            }
            Ok(hash)
        });
        let _ = fs::remove_file(&staged);
        result
    }

    fn note_large(&mut self, hash: Digest, size: u64) {
        if self.large.insert(hash, size).is_none() {
            self.large_bytes += size;
        }
    }

    fn large_path(&self, hash: Digest) -> PathBuf {
        self.folder.join("large").join(hash.to_string())
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.pack.write_all_at(&self.buffer, self.written_bytes)?;
        self.written_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Returns a content that lies in the pack.
    pub(super) fn read(&self, hash: Digest) -> io::Result<Vec<u8>> {
        let Extent { offset, length } = self.extent_of(hash).ok_or(io::ErrorKind::NotFound)?;
        if let Some(start) = offset.checked_sub(self.written_bytes) {
            return Ok(self.buffer[start as usize..][..length as usize].to_vec());
        }
        let mut content = vec![0; length as usize];
        self.pack.read_exact_at(&mut content, offset)?;
        Ok(content)
    }

    /// Whether the content `whole` starts with the content `start`, as far as both can be read.
    pub(in crate::workspace) fn starts_with(&self, whole: Digest, start: Digest) -> bool {
        let length = self.size_of(start);
        let digest = if self.large.contains_key(&whole) {
            File::open(self.large_path(whole)).and_then(|file| HashingReader::new(file.take(length)).digest())
        } else {
            self.read(whole).and_then(|content| HashingReader::new(content.as_slice().take(length)).digest())
        };
        digest.is_ok_and(|digest| digest == start)
    }

    pub(in crate::workspace) fn is_large(&self, hash: Digest) -> bool {
        self.large.contains_key(&hash)
    }

    /// Adds a content to `record`. It does nothing if that content is not here.
    pub(in crate::workspace) fn copy_into(&self, record: &mut Record, hash: Digest) -> io::Result<()> {
        if self.packed.contains_key(&hash) {
            record.save_by_hash(hash, &self.read(hash)?)?;
        } else if self.large.contains_key(&hash) {
            record.link_by_hash(hash, &self.large_path(hash))?;
        }
        Ok(())
    }

    /// Returns the contents that `listing` has, with a new pack beside this one.
    pub(super) fn copy_listed(&self, listing: &Listing) -> io::Result<Self> {
        let mut copy = Self::create(&self.folder, self.pack_number + 1)?;
        for hash in listing.contents() {
            match self.large.get(&hash) {
                Some(size) => copy.note_large(hash, *size),
                None => _ = copy.add(&self.read(hash)?)?,
            }
        }
        copy.flush()?;
        Ok(copy)
    }

    /// Deletes the packs and the large files that are no part of these contents.
    pub(super) fn remove_strays(&self) {
        let paths_in = |folder: &Path| own_entries(folder).map(|file| file.path());
        for path in paths_in(&self.folder) {
            if path.file_stem().is_some_and(|stem| stem == "pack") && path != pack_path(&self.folder, self.pack_number)
            {
                let _ = fs::remove_file(path);
            }
        }
        for path in paths_in(&self.folder.join("large")) {
            let hash = path.file_name().and_then(|name| Digest::parse(name.to_str()?));
            if !hash.is_some_and(|hash| self.large.contains_key(&hash)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn pack_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("pack.{number}"))
}

/// Copies `source` to the new file `copy`, and returns the hash of the copy, since the source may still be changing.
fn copy_and_hash(source: &File, size: u64, copy: &Path) -> io::Result<Digest> {
    if reflink(source, copy).is_ok() {
        return HashingReader::new(File::open(copy)?).digest();
    }
    let mut file = user::private_file_options().write(true).create(true).truncate(true).open(copy)?;
    let mut content = HashingReader::new(source.take(size));
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, &mut content), &mut file)?;
    content.digest()
}

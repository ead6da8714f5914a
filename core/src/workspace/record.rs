//! The undo data of one change, as one file: the old contents, then the steps as JSON, then the
//! JSON's length as 8 bytes, little-endian.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::staging::Attributes;
use super::sys::Metadata;

const VERSION: u32 = 1;

/// What a change did, with what it takes to check and reverse it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(super) enum Step {
    MadeDir {
        path: StoredPath,
        /// Made only to hold something else, so undo leaves it if it has come to hold more.
        implied: bool,
    },
    Wrote {
        path: StoredPath,
        before: Option<Saved>,
        hash: String,
        /// The mode was left as it was, so undo leaves it too: it may have been changed since.
        #[serde(default)]
        keeps_mode: bool,
    },
    Moved {
        from: StoredPath,
        to: StoredPath,
        /// Of a file's content.
        hash: Option<String>,
    },
    RemovedFile {
        path: StoredPath,
        before: Saved,
    },
    RemovedLink {
        path: StoredPath,
        target: StoredPath,
    },
    RemovedDir {
        path: StoredPath,
        rights: Rights,
    },
}

impl Step {
    /// For a move, the source.
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::MadeDir { path, .. } | Self::Wrote { path, .. } | Self::Moved { from: path, .. } => &path.0,
            Self::RemovedFile { path, .. } | Self::RemovedLink { path, .. } | Self::RemovedDir { path, .. } => &path.0,
        }
    }

    /// For a move, the source and the destination.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let destination = match self {
            Self::Moved { to, .. } => Some(to.0.as_path()),
            _ => None,
        };
        std::iter::once(self.path()).chain(destination)
    }
}

/// A file as it was. Its content lies in the record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Saved {
    offset: u64,
    length: u64,
    pub(super) hash: String,
    /// Absent for a state in the middle of a change, which an earlier step goes on to replace.
    pub(super) rights: Option<Rights>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Rights {
    pub(super) mode: u32,
    owner: (u32, u32),
}

impl From<Metadata> for Rights {
    fn from(metadata: Metadata) -> Self {
        Self { mode: metadata.mode, owner: metadata.owner }
    }
}

impl From<Rights> for Attributes {
    fn from(rights: Rights) -> Self {
        Self { mode: Some(rights.mode), owner: Some(rights.owner) }
    }
}

/// A path in JSON, percent-encoded because a name need not be Unicode.
#[derive(Clone, Debug)]
pub(super) struct StoredPath(pub(super) PathBuf);

impl From<&Path> for StoredPath {
    fn from(path: &Path) -> Self {
        Self(path.into())
    }
}

impl Serialize for StoredPath {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        output.collect_str(&percent_encode(self.0.as_os_str().as_encoded_bytes(), ESCAPED))
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(OsString::from_vec(percent_decode_str(&String::deserialize(input)?).collect()).into()))
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    steps: Vec<Step>,
}

pub(super) struct Record {
    file: File,
    pub(super) steps: Vec<Step>,
}

impl Record {
    pub(super) fn new(file: File) -> Self {
        Self { file, steps: Vec::new() }
    }

    pub(super) fn save(&mut self, content: impl Read, metadata: Option<Metadata>) -> io::Result<Saved> {
        let mut content = super::Hashing::new(content);
        let offset = self.file.stream_position()?;
        let length = io::copy(&mut io::BufReader::with_capacity(256 * 1024, &mut content), &mut self.file)?;
        Ok(Saved { offset, length, hash: content.finish()?, rights: metadata.map(Into::into) })
    }

    /// Completes the file, and returns its size.
    pub(super) fn seal(&mut self) -> io::Result<u64> {
        let mut tail = serde_json::to_vec(&Manifest { version: VERSION, steps: std::mem::take(&mut self.steps) })?;
        tail.extend((tail.len() as u64).to_le_bytes());
        self.file.write_all(&tail)?;
        self.file.stream_position()
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let damaged =
            || io::Error::new(io::ErrorKind::InvalidData, "the undo data is damaged, or from a newer Toolhaft");
        let file = File::open(path)?;
        let mut length = [0; 8];
        let end = file.metadata()?.len().checked_sub(8).ok_or_else(damaged)?;
        file.read_exact_at(&mut length, end)?;
        let start = end.checked_sub(u64::from_le_bytes(length)).ok_or_else(damaged)?;
        let mut json = vec![0; (end - start) as usize];
        file.read_exact_at(&mut json, start)?;
        let manifest = serde_json::from_slice::<Manifest>(&json).ok().filter(|manifest| manifest.version == VERSION);
        Ok(Self { file, steps: manifest.ok_or_else(damaged)?.steps })
    }

    /// Checked against its hash first, so that damaged data never replaces a file.
    pub(super) fn content(&self, saved: &Saved) -> io::Result<impl Read> {
        let reader = || (&self.file).seek(SeekFrom::Start(saved.offset)).map(|_| (&self.file).take(saved.length));
        if super::Hashing::new(reader()?).finish()? != saved.hash {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the undo data is damaged"));
        }
        reader()
    }
}

//! The undo data of one change, as one file.
//!
//! The file holds contents, then a manifest as JSON, and then the JSON's length as 8 bytes, little-endian. An edit's
//! manifest has steps, and a command's has differences. Later versions must be able to read both, so the serialised
//! names of these types must not change.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::hash::Digest;
use super::state::{Difference, Move, Reason};
use super::{HashingReader, own_entries};
use crate::os::fs::{self, Attributes, FileExt, Metadata};
use crate::os::user::{self, path_bytes, path_from_bytes};

/// An edit needs nothing that the first version lacks, so it is written as that, and earlier releases can undo it.
const EDIT_VERSION: u32 = 1;
const COMMAND_VERSION: u32 = 2;

/// The extension of the folder beside a record that has its large contents, each under its hash.
pub(super) const CONTENTS: &str = "contents";

/// One thing that a change did, with what it takes to check and reverse it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(super) enum Step {
    MadeDir {
        path: StoredPath,
        /// Whether it was made only to hold something else. Undo leaves such a folder if it has come to hold more.
        implied: bool,
    },
    Wrote {
        path: StoredPath,
        /// This is `None` if the file was created.
        before: Option<SavedFile>,
        /// The hash of what was written.
        hash: String,
        /// Whether the change left the mode alone. Undo then does too, since someone may have set it since.
        #[serde(default)]
        keeps_mode: bool,
        /// Whether what was written is executable. The first release did not record that.
        #[serde(default)]
        executable: Option<bool>,
    },
    Moved {
        from: StoredPath,
        to: StoredPath,
        /// The hash of the content, for a file that could be read.
        hash: Option<String>,
    },
    RemovedFile {
        path: StoredPath,
        before: SavedFile,
    },
    RemovedLink {
        path: StoredPath,
        target: StoredPath,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_folder_link: bool,
    },
    RemovedDir {
        path: StoredPath,
        #[serde(rename = "rights")]
        attributes: SavedAttributes,
    },
}

impl Step {
    /// Returns the path that the step acted on. For a move, that is the source.
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::MadeDir { path, .. }
            | Self::Wrote { path, .. }
            | Self::Moved { from: path, .. }
            | Self::RemovedFile { path, .. }
            | Self::RemovedLink { path, .. }
            | Self::RemovedDir { path, .. } => &path.0,
        }
    }

    /// Returns [`Self::path`] and, for a move, the destination.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let destination = match self {
            Self::Moved { to, .. } => Some(to.0.as_path()),
            _ => None,
        };
        std::iter::once(self.path()).chain(destination)
    }
}

/// A file as it was. Its content lies in the record, at `offset`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SavedFile {
    offset: u64,
    length: u64,
    pub(super) hash: String,
    /// This is `None` for content that an earlier step of the same change wrote. Undoing that step sets them.
    #[serde(rename = "rights")]
    pub(super) attributes: Option<SavedAttributes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SavedAttributes {
    pub(super) mode: u32,
    pub(super) owner: (u32, u32),
}

impl From<Metadata> for SavedAttributes {
    fn from(metadata: Metadata) -> Self {
        Self { mode: metadata.mode, owner: metadata.owner }
    }
}

impl From<SavedAttributes> for Attributes {
    fn from(saved: SavedAttributes) -> Self {
        Self { mode: Some(saved.mode), owner: Some(saved.owner) }
    }
}

/// A path in JSON. It is percent-encoded, because a name need not be Unicode.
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
        output.collect_str(&percent_encode(path_bytes(&self.0), ESCAPED))
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let encoded = String::deserialize(input)?;
        Ok(Self(path_from_bytes(percent_decode_str(&encoded).collect())))
    }
}

/// What changed while a command ran.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CommandChange {
    /// These are in path order, so a folder comes before its entries.
    pub(super) differences: Vec<Difference>,
    /// What is not covered and has been renamed. The differences at its new path are not undone one by one.
    pub(super) moves: Vec<Move>,
    /// What else an undo must say that it has left.
    pub(super) left: Vec<(StoredPath, Reason)>,
    /// The old contents that are not saved, because a new one starts with them: each with that one, and its own length.
    pub(super) prefixes: HashMap<Digest, (Digest, u64)>,
    /// Those of the contents that a denied file has had too.
    pub(super) secrets: Vec<Digest>,
    /// The ids of the records of what changed earlier in the same command, oldest first.
    pub(super) parts: Vec<String>,
    /// Whether another command ran at the same time.
    pub(super) overlapped: bool,
    /// Whether the command's host died, so that the differences were found only later.
    pub(super) recovered: bool,
    /// If this is set, the record is no command's. It warns that an undo has begun to change these paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) undoing: Vec<StoredPath>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u32,
    pub(super) steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) command: Option<CommandChange>,
    /// The offset and the length of each content that no step locates, by its hash.
    #[serde(default, skip_serializing_if = "HashMap::is_empty")]
    contents: HashMap<Digest, (u64, u64)>,
}

impl Manifest {
    /// Returns the path of each step or difference. For a move, that is the source.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let differences = self.command.iter().flat_map(|command| &command.differences);
        self.steps.iter().map(Step::path).chain(differences.map(Difference::path))
    }

    /// Returns [`Self::paths`] and both ends of each move. Some paths come twice.
    pub(super) fn all_paths(&self) -> impl Iterator<Item = &Path> {
        let moves = self.command.iter().flat_map(|command| &command.moves);
        let moved = moves.flat_map(|moved| [moved.from.0.as_path(), &moved.to.0]);
        self.paths().chain(self.steps.iter().flat_map(Step::paths)).chain(moved)
    }
}

/// An open file of undo data, which is either being written or being read.
pub(super) struct Record {
    file: File,
    /// Where the file was when it was opened.
    path: PathBuf,
    /// The size of the large contents that have been added.
    large_bytes: u64,
    pub(super) manifest: Manifest,
}

impl Record {
    /// Starts a record in the new file `path`.
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        let file = user::private_file_options().write(true).create_new(true).open(&path)?;
        Ok(Self { file, path, large_bytes: 0, manifest: Manifest::default() })
    }

    /// Appends a file's old content.
    pub(super) fn save(&mut self, content: impl Read, metadata: Option<Metadata>) -> io::Result<SavedFile> {
        let mut content = HashingReader::new(content);
        let offset = self.file.stream_position()?;
        let length = io::copy(&mut BufReader::with_capacity(256 * 1024, &mut content), &mut self.file)?;
        Ok(SavedFile { offset, length, hash: content.finish()?, attributes: metadata.map(Into::into) })
    }

    /// Appends a content that is later asked for by its `hash`, unless the record has it already.
    pub(super) fn save_by_hash(&mut self, hash: Digest, content: &[u8]) -> io::Result<()> {
        if !self.manifest.contents.contains_key(&hash) {
            let offset = self.file.stream_position()?;
            self.file.write_all(content)?;
            self.manifest.contents.insert(hash, (offset, content.len() as u64));
        }
        Ok(())
    }

    /// Like [`Self::save_by_hash`] for the private file `source`, which never changes and so need not be copied.
    pub(super) fn link_by_hash(&mut self, hash: Digest, source: &Path) -> io::Result<()> {
        let link = self.contents_folder().join(hash.to_string());
        if link.exists() {
            return Ok(());
        }
        user::create_private_folder(&self.contents_folder())?;
        if std::fs::hard_link(source, &link).is_err() {
            std::fs::copy(source, &link)?;
        }
        self.large_bytes += link.metadata()?.len();
        Ok(())
    }

    /// Appends the manifest, which completes the file. Returns the size of all that the record holds.
    pub(super) fn finish(&mut self) -> io::Result<u64> {
        let mut manifest = std::mem::take(&mut self.manifest);
        manifest.version = if manifest.command.is_some() { COMMAND_VERSION } else { EDIT_VERSION };
        let mut tail = serde_json::to_vec(&manifest)?;
        tail.extend((tail.len() as u64).to_le_bytes());
        self.file.write_all(&tail)?;
        Ok(self.file.stream_position()? + self.large_bytes)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        fs::sync(&self.file)
    }

    /// Opens a complete record, and reads its manifest.
    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        let damaged =
            || io::Error::new(io::ErrorKind::InvalidData, "the undo data is damaged, or from a newer Toolhaft");
        // Windows syncs a file only through a handle that may write to it.
        let file = File::options().read(true).write(true).open(&path)?;
        let json_end = file.metadata()?.len().checked_sub(8).ok_or_else(damaged)?;
        let mut json_length = [0; 8];
        file.read_exact_at(&mut json_length, json_end)?;
        let json_start = json_end.checked_sub(u64::from_le_bytes(json_length)).ok_or_else(damaged)?;
        let mut json = vec![0; (json_end - json_start) as usize];
        file.read_exact_at(&mut json, json_start)?;
        match serde_json::from_slice(&json) {
            Ok(manifest @ Manifest { version: EDIT_VERSION | COMMAND_VERSION, .. }) => {
                Ok(Self { file, path, large_bytes: 0, manifest })
            }
            _ => Err(damaged()),
        }
    }

    /// Returns a reader of a file's old content. Its hash is checked first, so damaged data never replaces a file.
    pub(super) fn content(&self, saved: &SavedFile) -> io::Result<impl Read> {
        checked(&self.file, saved.offset, saved.length, &saved.hash)
    }

    /// Like [`Self::content`], for a content that was saved by its `hash`.
    pub(super) fn content_by_hash(&self, hash: Digest) -> io::Result<io::Take<File>> {
        if let Some((offset, length)) = self.manifest.contents.get(&hash) {
            return checked(self.file.try_clone()?, *offset, *length, &hash.to_string());
        }
        match Location::whole(self.contents_folder().join(hash.to_string())).open(hash) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(damaged_content()),
            result => result,
        }
    }

    /// Returns where each of the record's contents lies. That holds until its stage changes.
    pub(super) fn locations(&self) -> Vec<(Digest, Location)> {
        let path = Arc::<Path>::from(self.path.as_path());
        let inside = |offset, length| Location { path: path.clone(), offset, length };
        let mut locations = Vec::new();
        for step in &self.manifest.steps {
            if let Step::Wrote { before: Some(saved), .. } | Step::RemovedFile { before: saved, .. } = step {
                locations.extend(Digest::parse(&saved.hash).map(|hash| (hash, inside(saved.offset, saved.length))));
            }
        }
        for (hash, (offset, length)) in &self.manifest.contents {
            locations.push((*hash, inside(*offset, *length)));
        }
        for file in own_entries(&self.contents_folder()) {
            let hash = file.file_name().to_str().and_then(Digest::parse);
            locations.extend(hash.map(|hash| (hash, Location::whole(file.path()))));
        }
        locations
    }

    fn contents_folder(&self) -> PathBuf {
        self.path.with_extension(CONTENTS)
    }
}

/// A part of a file of undo data.
pub(super) struct Location {
    path: Arc<Path>,
    offset: u64,
    length: u64,
}

impl Location {
    fn whole(path: PathBuf) -> Self {
        Self { path: path.into(), offset: 0, length: u64::MAX }
    }

    /// Returns a reader of the part, if its content has that `hash`.
    pub(super) fn open(&self, hash: Digest) -> io::Result<io::Take<File>> {
        checked(File::open(&self.path)?, self.offset, self.length, &hash.to_string())
    }
}

fn damaged_content() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the undo data is damaged")
}

/// Returns a reader of that part of `file`, if its content has that `hash`.
fn checked<F: Read + Seek>(mut file: F, offset: u64, length: u64, hash: &str) -> io::Result<io::Take<F>> {
    file.seek(SeekFrom::Start(offset))?;
    if HashingReader::new(file.by_ref().take(length)).finish()? != hash {
        return Err(damaged_content());
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(file.take(length))
}

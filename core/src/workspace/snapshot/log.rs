//! Keeps a snapshot's listing on disk, in the file `listing`.
//!
//! Each line is JSON, and says what has changed since the lines before it. A [`Line::Saved`] ends each batch, and what
//! follows the last one is dropped. So after a crash, the listing is as it was last saved.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::contents::{Contents, Extent};
use super::listing::{Entry, Item, Listing, Node};
use crate::os::user;
use crate::workspace::record::{SavedAttributes, StoredPath};

const NAME: &str = "listing";
/// A listing of another version is not read, and the snapshot is taken anew.
const VERSION: u32 = 1;
/// This is more than an entry takes, unless its name is very long.
const BYTES_PER_ENTRY: u64 = 400;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Start { version: u32, pack: u64 },
    Folder { path: StoredPath, removed: Vec<StoredPath>, entries: Vec<Row> },
    Forget(StoredPath),
    Saved(u64),
}

/// An entry: its name, the fields of its [`Node`] in their order, and its content's size and offset in the pack.
#[derive(Serialize, Deserialize)]
struct Row(StoredPath, Item, u32, (u32, u32), u64, u64, u32, bool, u64, Option<u64>);

pub(super) struct Log {
    file: File,
    /// Where the last whole batch ends.
    length: u64,
}

pub(super) struct Loaded {
    pub(super) log: Log,
    pub(super) listing: Listing,
    pub(super) contents: Contents,
    pub(super) saved_at: u64,
}

impl Log {
    /// Replaces the log in `folder`, in one step, with one that has all of `listing`.
    pub(super) fn replace(folder: &Path, listing: &Listing, contents: &Contents, time: u64) -> io::Result<Self> {
        let staged = folder.join(NAME).with_extension("new");
        let file = user::private_file_options().write(true).create(true).truncate(true).open(&staged)?;
        let start = Line::Start { version: VERSION, pack: contents.pack_number };
        let folders =
            listing.folders().iter().map(|(path, entries)| folder_line(path, &BTreeSet::new(), entries, contents));
        let mut log = Self { file, length: 0 };
        log.write_batch(std::iter::once(start).chain(folders), time)?;
        fs::rename(staged, folder.join(NAME))?;
        Ok(log)
    }

    /// Adds what has changed in `listing` since it was last saved.
    pub(super) fn append(&mut self, listing: &mut Listing, contents: &Contents, time: u64) -> io::Result<()> {
        let lines = listing.unsaved.iter().map(|(path, removed)| match listing.folders().get(path) {
            Some(entries) => folder_line(path, removed, entries.iter().filter(|entry| !entry.is_saved), contents),
            None => Line::Forget(path.as_path().into()),
        });
        self.write_batch(lines, time)?;
        listing.mark_saved();
        Ok(())
    }

    fn write_batch(&mut self, lines: impl Iterator<Item = Line>, time: u64) -> io::Result<()> {
        // An earlier batch may have failed half way.
        if self.file.seek(SeekFrom::End(0))? != self.length {
            self.file.set_len(self.length)?;
            self.file.seek(SeekFrom::End(0))?;
        }
        let mut output = BufWriter::with_capacity(64 * 1024, &self.file);
        for line in lines.chain([Line::Saved(time)]) {
            serde_json::to_writer(&mut output, &line)?;
            output.write_all(b"\n")?;
        }
        self.length = output.stream_position()?;
        Ok(())
    }

    /// Estimates how much of the log later lines have made needless.
    pub(super) fn waste(&self, listing: &Listing) -> u64 {
        self.length.saturating_sub(listing.entry_count as u64 * BYTES_PER_ENTRY)
    }
}

fn folder_line<'a>(
    path: &Path,
    removed: &BTreeSet<OsString>,
    entries: impl IntoIterator<Item = &'a Entry>,
    contents: &Contents,
) -> Line {
    let row = |entry: &Entry| {
        let Node { item, attributes, inode, stamp, birth, is_doubtful } = entry.node;
        let SavedAttributes { mode, owner } = attributes;
        let size = item.content().map_or(0, |hash| contents.size_of(hash));
        let offset = item.content().and_then(|hash| Some(contents.extent_of(hash)?.offset));
        Row(Path::new(&entry.name).into(), item, mode, owner, inode, stamp, birth, is_doubtful, size, offset)
    };
    let removed = removed.iter().map(|name| Path::new(name).into()).collect();
    Line::Folder { path: path.into(), removed, entries: entries.into_iter().map(row).collect() }
}

/// Starts a snapshot with nothing in it, in place of whatever `folder` holds.
pub(super) fn start_empty(folder: &Path) -> io::Result<Loaded> {
    let _ = fs::remove_file(folder.join(NAME));
    let listing = Listing::default();
    let contents = Contents::create(folder, 0)?;
    contents.remove_strays();
    let log = Log::replace(folder, &listing, &contents, 0)?;
    Ok(Loaded { log, listing, contents, saved_at: 0 })
}

/// Loads the snapshot in `folder`. It fails with `InvalidData` if any part of it is damaged.
pub(super) fn load(folder: &Path) -> io::Result<Loaded> {
    let file = File::options().read(true).write(true).open(folder.join(NAME))?;
    let length = saved_length(&file)?;
    (&file).rewind()?;
    let mut lines = BufReader::new(&file).take(length).lines().map(|line| parse(&line?));
    let Some(Line::Start { version: VERSION, pack }) = lines.next().transpose()? else { return Err(damaged()) };

    let mut contents = Contents::open(folder, pack)?;
    let mut listing = Listing::default();
    let mut saved_at = 0;
    for line in lines {
        match line? {
            Line::Folder { path, removed, entries } => apply(&mut listing, &mut contents, &path.0, removed, entries)?,
            Line::Forget(path) => _ = listing.remove_folder(&path.0),
            Line::Saved(time) => saved_at = time,
            Line::Start { .. } => return Err(damaged()),
        }
    }
    listing.mark_saved();
    listing.content_bytes = listing.contents().map(|hash| contents.size_of(hash)).sum();
    contents.remove_strays();
    Ok(Loaded { log: Log { file, length }, listing, contents, saved_at })
}

/// Loads the snapshot in `folder` and writes its log anew. Returns how many entries it has.
#[cfg(fuzzing)]
pub(crate) fn rewrite_log(folder: &Path) -> io::Result<usize> {
    let Loaded { listing, contents, saved_at, .. } = load(folder)?;
    Log::replace(folder, &listing, &contents, saved_at)?;
    Ok(listing.entry_count)
}

/// Returns where the last whole batch in `file` ends.
fn saved_length(file: &File) -> io::Result<u64> {
    let mut input = BufReader::new(file);
    let mut line = Vec::new();
    let (mut position, mut length) = (0, 0);
    while input.read_until(b'\n', &mut line)? > 0 {
        position += line.len() as u64;
        if line.starts_with(br#"{"saved":"#) && line.ends_with(b"\n") {
            length = position;
        }
        line.clear();
    }
    Ok(length)
}

fn apply(
    listing: &mut Listing,
    contents: &mut Contents,
    path: &Path,
    removed: Vec<StoredPath>,
    rows: Vec<Row>,
) -> io::Result<()> {
    let mut folder = listing.take(path);
    for name in removed.iter().rev() {
        folder.set(name.0.as_os_str(), None);
    }
    for Row(name, item, mode, owner, inode, stamp, birth, is_doubtful, size, offset) in rows {
        if let Some(hash) = item.content() {
            if let Some(offset) = offset {
                contents.locate(hash, Extent { offset, length: size });
            }
            // Nothing is synced, so after a power cut a content may be missing or cut short.
            if !contents.has(hash) || contents.size_of(hash) != size {
                return Err(damaged());
            }
        }
        let attributes = SavedAttributes { mode, owner };
        folder.set(name.0.as_os_str(), Some(Node { item, attributes, inode, stamp, birth, is_doubtful }));
    }
    listing.put_back(folder);
    Ok(())
}

fn parse(line: &str) -> io::Result<Line> {
    serde_json::from_str(line).map_err(|_| damaged())
}

fn damaged() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

//! What is known about a file, in the same types on every platform.

/// The type of a folder's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Dir,
    Symlink,
    /// A FIFO, socket or device.
    Special,
}

impl From<std::fs::FileType> for Kind {
    fn from(file_type: std::fs::FileType) -> Self {
        if file_type.is_file() {
            Self::File
        } else if file_type.is_dir() {
            Self::Dir
        } else if file_type.is_symlink() {
            Self::Symlink
        } else {
            Self::Special
        }
    }
}

/// The metadata of one entry. For a symlink, it describes the link itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Metadata {
    pub(crate) kind: Kind,
    /// Whether this is the kind of symlink that only Windows has, which is made for a folder and cannot lead to a file.
    pub(crate) is_folder_link: bool,
    pub(crate) size: u64,
    /// The number of hard links.
    pub(crate) links: u64,
    /// The permission bits, as Unix numbers them. Undo data stores them in this form.
    pub(crate) mode: u32,
    /// The ids of the user and the group.
    pub(crate) owner: (u32, u32),
    /// The file's number within its file system.
    pub(crate) inode: u64,
    /// When the content was last written, in seconds and nanoseconds.
    pub(crate) modified: (i64, i64),
    /// When the content or the metadata last changed. A program that sets `modified` back moves this one forward.
    pub(crate) changed: (i64, i64),
}

impl Metadata {
    /// Whether both describe the same file, with no write in between.
    pub(crate) fn is_same_version(&self, other: &Self) -> bool {
        self.inode == other.inode && self.modified == other.modified
    }
}

/// The mode and the owner to give a file. `None` leaves that one as it is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attributes {
    pub(crate) mode: Option<u32>,
    #[cfg_attr(windows, allow(dead_code, reason = "a file there keeps the owner that it gets"))]
    pub(crate) owner: Option<(u32, u32)>,
}

impl From<Metadata> for Attributes {
    fn from(metadata: Metadata) -> Self {
        Self { mode: Some(metadata.mode), owner: Some(metadata.owner) }
    }
}

/// Names a folder that a [`Watcher`](super::Watcher) watches. Two paths to one folder have the same id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct WatchId(pub(super) i32);

/// What a watcher reports.
pub(crate) struct Notice {
    pub(crate) watch: WatchId,
    /// The entry that has changed. `None` means that the watch has ended, as when its folder is deleted.
    pub(crate) name: Option<std::ffi::OsString>,
}

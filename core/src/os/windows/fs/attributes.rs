//! Reads and sets what a file has besides its content: its type, attributes, access list and streams.
//!
//! Undo data keeps a Unix mode. Here the write bits stand for the read-only attribute, and the bits above a Unix
//! mode's for the attributes in [`KEPT`].

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use std::time::SystemTime;

use windows_sys::Win32::Foundation::{ERROR_SUCCESS, FILETIME, INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::Win32::Security::Authorization::{GetSecurityInfo, SE_FILE_OBJECT, SetSecurityInfo};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetSecurityDescriptorControl, PROTECTED_DACL_SECURITY_INFORMATION, SE_DACL_PROTECTED,
    UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_HIDDEN, FILE_ATTRIBUTE_NORMAL,
    FILE_ATTRIBUTE_READONLY, FILE_ATTRIBUTE_REPARSE_POINT, FILE_ATTRIBUTE_SYSTEM, FILE_ATTRIBUTE_TAG_INFO,
    FILE_BASIC_INFO, FILE_READ_ATTRIBUTES, FILE_WRITE_ATTRIBUTES, FileAttributeTagInfo, FileBasicInfo, FindClose,
    FindFirstStreamW, FindNextStreamW, FindStreamInfoStandard, GetFileInformationByHandle,
    GetFileInformationByHandleEx, READ_CONTROL, SetFileInformationByHandle, WIN32_FIND_STREAM_DATA, WRITE_DAC,
};

use super::open::{open_entry, path_of};
use super::{Attributes, Kind, Metadata, is_missing};
use crate::os::windows::path::verbatim;
use crate::os::windows::{check, from_wide, wide};

/// The attributes that an edit keeps and that undo restores, besides read-only.
const KEPT: u32 = FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM;
const KEPT_SHIFT: u32 = 16;

/// Returns the metadata of `path`, or `None` if nothing is there.
pub(crate) fn metadata(path: &Path) -> io::Result<Option<Metadata>> {
    match open_entry(path, FILE_READ_ATTRIBUTES) {
        Ok(file) => metadata_of(&file).map(Some),
        Err(error) if is_missing(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(crate) fn metadata_of(file: &File) -> io::Result<Metadata> {
    let information = information_on(file)?;
    let attributes = information.dwFileAttributes;
    let mut reparse = FILE_ATTRIBUTE_TAG_INFO::default();
    if attributes & FILE_ATTRIBUTE_REPARSE_POINT != 0 {
        let (buffer, size) = ((&raw mut reparse).cast(), size_of::<FILE_ATTRIBUTE_TAG_INFO>() as u32);
        // SAFETY: the handle is open, and the buffer is the structure of this class.
        check(unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileAttributeTagInfo, buffer, size) })?;
    }
    let kind = kind_of(attributes, reparse.ReparseTag);
    // On a folder, the read-only attribute only says that Explorer has settings for it.
    let permissions = match kind {
        Kind::File if attributes & FILE_ATTRIBUTE_READONLY != 0 => 0o444,
        Kind::File => 0o644,
        _ => 0o755,
    };
    Ok(Metadata {
        kind,
        is_folder_link: kind == Kind::Symlink && attributes & FILE_ATTRIBUTE_DIRECTORY != 0,
        size: joined(information.nFileSizeHigh, information.nFileSizeLow),
        links: information.nNumberOfLinks.into(),
        mode: permissions | (attributes & KEPT) << KEPT_SHIFT,
        owner: (0, 0),
        inode: joined(information.nFileIndexHigh, information.nFileIndexLow),
        modified: since_1970(information.ftLastWriteTime),
        changed: changed_at(file)?,
    })
}

fn changed_at(file: &File) -> io::Result<(i64, i64)> {
    let mut basic = FILE_BASIC_INFO::default();
    let (buffer, size) = ((&raw mut basic).cast(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: the handle is open, and the buffer is the structure of this class.
    check(unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, buffer, size) })?;
    let ticks = basic.ChangeTime;
    Ok(since_1970(FILETIME { dwHighDateTime: (ticks >> 32) as u32, dwLowDateTime: ticks as u32 }))
}

pub(super) fn kind_of(attributes: u32, reparse_tag: u32) -> Kind {
    /// The bit of a tag that says that the entry stands for another name. OneDrive's files are reparse points too.
    const NAME_SURROGATE: u32 = 0x2000_0000;
    // A reparse point whose tag is not given could be anything.
    if attributes & FILE_ATTRIBUTE_REPARSE_POINT != 0 && (reparse_tag & NAME_SURROGATE != 0 || reparse_tag == 0) {
        Kind::Symlink
    } else if attributes & FILE_ATTRIBUTE_DIRECTORY != 0 {
        Kind::Dir
    } else {
        Kind::File
    }
}

/// Returns what tells an open file from every other on the machine.
pub(super) fn identity_of(file: &File) -> io::Result<(u64, u64)> {
    let information = information_on(file)?;
    Ok((information.dwVolumeSerialNumber.into(), joined(information.nFileIndexHigh, information.nFileIndexLow)))
}

/// Returns what tells the file that `path` leads to from every other on the machine. It differs once the file has been
/// replaced.
#[cfg(feature = "store")]
pub(crate) fn identity(path: &Path) -> io::Result<(u64, u64)> {
    identity_of(&File::open(path)?)
}

/// Returns when a file last changed, in seconds and nanoseconds.
#[cfg(feature = "store")]
pub(crate) fn change_time(metadata: &std::fs::Metadata) -> (i64, i64) {
    let ticks = std::os::windows::fs::MetadataExt::last_write_time(metadata);
    since_1970(FILETIME { dwHighDateTime: (ticks >> 32) as u32, dwLowDateTime: ticks as u32 })
}

/// Gives `file` the attributes that a mode stands for. Its owner stays as it is.
pub(crate) fn set_attributes(file: &File, attributes: Attributes) -> io::Result<()> {
    let Some(mode) = attributes.mode else { return Ok(()) };
    let current = information_on(file)?.dwFileAttributes;
    let mut wanted = (current & !KEPT) | (mode >> KEPT_SHIFT & KEPT);
    if current & FILE_ATTRIBUTE_DIRECTORY == 0 {
        wanted &= !FILE_ATTRIBUTE_READONLY;
        if mode & 0o222 == 0 {
            wanted |= FILE_ATTRIBUTE_READONLY;
        }
    }
    if wanted == current { Ok(()) } else { set_file_attributes(&path_of(file)?, wanted) }
}

/// Gives the entry `path` just these `FILE_ATTRIBUTE_` flags.
pub(super) fn set_file_attributes(path: &Path, flags: u32) -> io::Result<()> {
    // Zero would mean no change, as it does for the times.
    let basic = FILE_BASIC_INFO { FileAttributes: flags | FILE_ATTRIBUTE_NORMAL, ..Default::default() };
    let file = open_entry(path, FILE_WRITE_ATTRIBUTES)?;
    let size = size_of::<FILE_BASIC_INFO>() as u32;
    // SAFETY: the handle is open, and the buffer is the structure of this class.
    check(unsafe { SetFileInformationByHandle(file.as_raw_handle(), FileBasicInfo, (&raw const basic).cast(), size) })
}

pub(crate) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    open_entry(path, FILE_WRITE_ATTRIBUTES)?.set_modified(time)
}

/// Copies the access list and the named streams from the file `source` to `target`. A stream says, for one, that a
/// file was downloaded. What this user may not read or set is left out.
pub(crate) fn copy_extended_attributes(source: &Path, target: &File) -> io::Result<()> {
    let target = path_of(target)?;
    let _ = copy_streams(&verbatim(source)?, &verbatim(&target)?);
    let _ = copy_access_list(source, &target);
    Ok(())
}

fn copy_streams(source: &Path, target: &Path) -> io::Result<()> {
    let mut names = Vec::new();
    let mut found = WIN32_FIND_STREAM_DATA::default();
    let path = wide(source)?;
    // SAFETY: the path ends in a NUL, `found` is the structure that both calls fill in, and the search is closed once.
    unsafe {
        let search = FindFirstStreamW(path.as_ptr(), FindStreamInfoStandard, (&raw mut found).cast(), 0);
        if search == INVALID_HANDLE_VALUE {
            return Ok(());
        }
        names.push(from_wide(&found.cStreamName));
        while FindNextStreamW(search, (&raw mut found).cast()) != 0 {
            names.push(from_wide(&found.cStreamName));
        }
        FindClose(search);
    }
    // The stream with no name is the file's content.
    for name in names.iter().filter(|name| *name != "::$DATA") {
        let [from, to] = [source, target].map(|file| [file.as_os_str(), name].join("".as_ref()));
        io::copy(&mut File::open(from)?, &mut File::create(to)?)?;
    }
    Ok(())
}

fn copy_access_list(source: &Path, target: &Path) -> io::Result<()> {
    let source = open_entry(source, READ_CONTROL)?;
    let target = open_entry(target, READ_CONTROL | WRITE_DAC)?;
    let (source, target) = (source.as_raw_handle(), target.as_raw_handle());
    let (mut list, mut descriptor, mut control, mut revision) = (null_mut(), null_mut(), 0, 0);
    let (kind, part) = (SE_FILE_OBJECT, DACL_SECURITY_INFORMATION);
    // SAFETY: the handles are open. The list lies inside the descriptor, which is freed once, after its last use.
    unsafe {
        let status =
            GetSecurityInfo(source, kind, part, null_mut(), null_mut(), &mut list, null_mut(), &mut descriptor);
        if status != ERROR_SUCCESS {
            return Err(io::Error::from_raw_os_error(status as i32));
        }
        GetSecurityDescriptorControl(descriptor, &mut control, &mut revision);
        // A protected list is one that takes no entries from its folder.
        let inheritance = match control & SE_DACL_PROTECTED {
            0 => UNPROTECTED_DACL_SECURITY_INFORMATION,
            _ => PROTECTED_DACL_SECURITY_INFORMATION,
        };
        // A volume that has no access lists gives none, and setting that would let everyone in.
        if !list.is_null() {
            SetSecurityInfo(target, kind, part | inheritance, null_mut(), null_mut(), list, null_mut());
        }
        LocalFree(descriptor);
    }
    Ok(())
}

fn information_on(file: &File) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut information = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut information) })?;
    Ok(information)
}

fn joined(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Converts ticks of 100 ns since 1601 to seconds and nanoseconds since 1970.
fn since_1970(time: FILETIME) -> (i64, i64) {
    const TICKS_PER_SECOND: i64 = 10_000_000;
    const SECONDS_BEFORE_1970: i64 = 11_644_473_600;
    let ticks = joined(time.dwHighDateTime, time.dwLowDateTime) as i64;
    (ticks / TICKS_PER_SECOND - SECONDS_BEFORE_1970, ticks % TICKS_PER_SECOND * 100)
}

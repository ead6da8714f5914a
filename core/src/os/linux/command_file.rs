//! Describes a command to a keeper, in the file that `protocol::COMMAND` stands for.

use std::fs::File;
use std::io;
use std::path::Path;

use super::{memory_file, protocol};
use crate::os::process::{Command, Quota};

/// What a keeper is told besides the command itself. The fields are as in `protocol::Options`.
#[derive(Default)]
pub(super) struct Options<'a> {
    pub(super) flags: u64,
    pub(super) cgroups: usize,
    pub(super) quota: Quota,
    pub(super) filter: &'a [u64],
    pub(super) folder: Option<&'a Path>,
}

pub(super) fn command_file(command: &Command<'_>, options: &Options<'_>) -> io::Result<File> {
    let Options { flags, cgroups, quota, filter, folder } = *options;
    assert!(filter.len() <= protocol::MAX_FILTER);
    let fields = [
        flags,
        command.words.len() as u64,
        command.variables.len() as u64,
        cgroups as u64,
        quota.tasks,
        quota.memory_bytes,
        rustix::param::page_size() as u64,
        filter.len() as u64,
    ];
    let mut bytes: Vec<u8> = fields.iter().chain(filter).flat_map(|word| word.to_ne_bytes()).collect();
    bytes.resize(size_of::<protocol::Options>(), 0);

    push_string(&mut bytes, &[folder.unwrap_or(Path::new("")).as_os_str().as_encoded_bytes()])?;
    for word in command.words {
        push_string(&mut bytes, &[word.as_encoded_bytes()])?;
    }
    for (name, value) in &command.variables {
        push_string(&mut bytes, &[name.as_encoded_bytes(), b"=", value.as_encoded_bytes()])?;
    }
    memory_file(&bytes)
}

/// Appends `parts` as one string that ends in a NUL.
fn push_string(bytes: &mut Vec<u8>, parts: &[&[u8]]) -> io::Result<()> {
    for part in parts {
        if part.contains(&0) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "an argument or a variable holds a NUL"));
        }
        bytes.extend_from_slice(part);
    }
    bytes.push(0);
    Ok(())
}

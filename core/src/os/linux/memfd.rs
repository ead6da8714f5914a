//! Files that live in memory and have no name.

use std::fs::File;
use std::io::{self, Seek, Write};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::Errno;

/// Makes a file that holds `content`, ready to be read from its start.
pub(in crate::os) fn memory_file(content: &[u8]) -> io::Result<File> {
    create(content, MemfdFlags::NOEXEC_SEAL)
}

/// Makes a program that can be run, and that nobody can change.
pub(super) fn sealed_program(content: &[u8]) -> io::Result<File> {
    let file = create(content, MemfdFlags::EXEC)?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
    Ok(file)
}

fn create(content: &[u8], exec_flag: MemfdFlags) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let descriptor = match memfd_create("toolhaft", flags | exec_flag) {
        // Kernels before 6.3 know neither `EXEC` nor `NOEXEC_SEAL`.
        Err(Errno::INVAL) => memfd_create("toolhaft", flags)?,
        Err(Errno::ACCESS) => {
            return Err(io::Error::other("this machine forbids running a program from memory (vm.memfd_noexec is 2)"));
        }
        result => result?,
    };
    let mut file = File::from(descriptor);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

//! What every Unix shares.

pub(crate) mod fork;
pub(crate) mod signals;
pub(super) mod wakeup;

use std::io;

use rustix::io::Errno;

/// Whether the process or the system is out of descriptors. That passes, and says nothing about the file at hand.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

//! What every Unix shares.

pub(crate) mod fork;
pub(crate) mod fs;
#[allow(dead_code)]
pub(super) mod host;
pub(crate) mod signals;
pub(crate) mod user;
pub(super) mod wakeup;

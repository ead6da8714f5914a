//! What the library and the keeper agree on. Both compile this file.
//!
//! The keeper's arguments are the program's path, and then the program's own arguments from its name
//! on. Descriptors 0 to 2 are the command's.

/// A stream socket. The library sends [`Options`], and later single bytes: a signal for the whole tree,
/// to be followed by KILL after [`GRACE_MILLISECONDS`]. The keeper sends reports, and exits once the
/// tree is gone.
pub const CONTROL: i32 = 3;
/// A pidfd of the host.
pub const HOST: i32 = 4;
/// The folder to start in.
pub const FOLDER: i32 = 5;
/// A Landlock ruleset.
pub const RULESET: i32 = 6;
/// Every descriptor from here on is closed.
pub const FIRST_UNUSED: i32 = 7;

/// Starts each variable that is the command's. Under its own name, one like `LD_PRELOAD` would act on
/// bubblewrap, outside the sandbox. It is a letter, since `bwrap` may be a script, whose shell drops odd names.
pub const VARIABLE_PREFIX: u8 = b'x';

pub const GRACE_MILLISECONDS: i64 = 2000;
pub const MAX_FILTER: usize = 128;

#[repr(C)]
pub struct Options {
    pub flags: u64,
    /// For the whole tree. If not 0, the filter reports every new process and thread to the keeper.
    pub max_tasks: u64,
    pub max_memory_bytes: u64,
    pub filter_length: u64,
    /// A seccomp program.
    pub filter: [u64; MAX_FILTER],
}

/// Descriptor 0 is a terminal, and becomes the command's own.
pub const TERMINAL: u64 = 1;
/// Each of these three says that its descriptor is in use.
pub const HAS_HOST: u64 = 2;
pub const HAS_FOLDER: u64 = 4;
pub const HAS_RULESET: u64 = 8;
/// The command gains no privileges, and keeps none of root's that could undo a sandbox.
pub const CONFINED: u64 = 16;

/// A report is two native 32-bit numbers: one of these, and a value.
pub const STARTED: i32 = 1;
/// The value is an errno.
pub const FAILED: i32 = 2;
/// The value is an exit code, or 128 plus a signal. Other processes of the tree live on.
pub const EXITED: i32 = 3;
/// Likewise, and the tree is gone.
pub const EXITED_LAST: i32 = 4;
/// The tree is being killed for passing its memory limit.
pub const OUT_OF_MEMORY: i32 = 5;

//! What the library and the keeper agree on. Both compile this file.
//!
//! A keeper takes no arguments and no variables. Under its own name, a variable like `LD_PRELOAD` would act on
//! bubblewrap, outside the sandbox, and `pkill -f` would find the keeper by its command's arguments. All that it needs
//! comes as descriptors, of which 0 to 2 are the command's.

/// A stream socket. The library sends single bytes: a signal for the whole tree, to be followed by KILL after
/// [`GRACE_MILLISECONDS`]. The keeper sends reports, and exits once the tree is gone.
pub const CONTROL: i32 = 3;
/// A file with the [`Options`], followed by strings that each end in a NUL: the path of the folder to start in, which
/// may be empty; the program's path; its arguments from its name on; and its variables.
pub const COMMAND: i32 = 4;
/// The keeper only keeps this open. If it is locked, any process can tell from that whether the tree is gone.
#[allow(dead_code, reason = "the keeper never uses it, and the library passes it by its position")]
pub const HELD: i32 = 5;
/// Files through which the command joins its cgroups. [`Options::cgroups`] says how many are in use.
pub const CGROUPS: [i32; 2] = [6, 7];
/// A pidfd of the host.
pub const HOST: i32 = 8;
/// The folder to start in.
pub const FOLDER: i32 = 9;
/// A Landlock ruleset.
pub const RULESET: i32 = 10;
/// A packet socket. With it, the keeper starts no command but a server, which takes the requests below.
pub const REQUESTS: i32 = 11;
/// Every descriptor from here on is closed.
pub const FIRST_UNUSED: i32 = 12;

pub const GRACE_MILLISECONDS: i64 = 2000;
/// The most instructions that a seccomp program may have.
pub const MAX_FILTER: usize = 128;

/// How to run the command.
#[repr(C)]
pub struct Options {
    pub flags: u64,
    /// How many strings are the program's path and its arguments.
    pub words: u64,
    pub variables: u64,
    pub cgroups: u64,
    /// The most processes and threads in the whole tree, or 0 for no limit.
    pub max_tasks: u64,
    /// The most memory in the whole tree, or 0 for no limit.
    pub max_memory_bytes: u64,
    pub page_bytes: u64,
    pub filter_length: u64,
    /// A seccomp program.
    pub filter: [u64; MAX_FILTER],
}

// The bits of `Options::flags`.

/// Descriptor 0 is a terminal, and becomes the command's own.
pub const TERMINAL: u64 = 1;
/// Each of these four says that its descriptor is in use.
pub const HAS_HOST: u64 = 2;
pub const HAS_FOLDER: u64 = 4;
pub const HAS_RULESET: u64 = 8;
pub const HAS_REQUESTS: u64 = 16;
/// The command gains no privileges, and keeps none of root's that could undo a sandbox.
pub const CONFINED: u64 = 32;
/// The filter holds some calls until they are answered: a command's new tasks, or a server's connections.
pub const FILTER_ASKS: u64 = 64;
/// The memory limit also binds each process and each file, and a task past the limit is refused and ends nothing.
pub const UNTRUSTED: u64 = 128;

// The kinds of report. A report is two native 32-bit numbers: its kind, and a value.

/// The value is the command's process id.
pub const STARTED: i32 = 1;
/// The command could not be started. The value is an errno.
pub const FAILED: i32 = 2;
/// The command has exited, and other processes of the tree live on. The value is its exit code, or 128 plus a signal.
pub const EXITED: i32 = 3;
/// The command has exited, and was the tree's last process. The value is as for [`EXITED`].
pub const EXITED_LAST: i32 = 4;
/// The tree is being killed for passing its memory limit.
pub const OUT_OF_MEMORY: i32 = 5;
/// The tree is being killed for passing its limit on processes and threads.
pub const TOO_MANY_TASKS: i32 = 6;

// A server's packets. Each is one byte, with descriptors attached.

/// The server's first packet. It has the sandbox's table of mounts, and then the filter's listener if it has one.
pub const READY: u8 = 1;
/// Starts a keeper in the sandbox, which gets the descriptors under the numbers from 0 on.
pub const LAUNCH: u8 = 2;
/// Each of these has one descriptor, on which the server answers with a TCP socket of the sandbox's network.
pub const SOCKET_V4: u8 = 3;
pub const SOCKET_V6: u8 = 4;
/// The most descriptors in one packet.
pub const MAX_DESCRIPTORS: usize = 8;

/// The capabilities that root keeps in a sandbox, since builds and installers use them: ownership, file modes, signals,
/// user ids and low ports.
pub const KEPT_CAPABILITIES: u32 = 0b100_1111_1011;

//! Applies the sandbox's restrictions in the child, just before it runs the command.

use crate::check;
use crate::protocol::{CONFINED, FILTER_ASKS, HAS_RULESET, KEPT_CAPABILITIES, Options, RULESET, UNTRUSTED};
use crate::sys::{self, CAPGET, CAPSET, CLOSE, DUP3, LANDLOCK_RESTRICT_SELF, PRCTL, PRLIMIT, SECCOMP};

/// The descriptor on which the filter reports the calls that it holds. A command opens it for its keeper, which it can
/// because the two share their descriptors until the command runs.
pub const LISTENER: i32 = 20;

pub fn apply(options: &Options) {
    const NO_NEW_PRIVILEGES: i32 = 38;
    if options.flags & CONFINED == 0 && options.filter_length == 0 {
        return;
    }
    check(sys::int_call(PRCTL, [NO_NEW_PRIVILEGES, 1]));
    if options.flags & UNTRUSTED != 0 {
        const FILE_SIZE: usize = 1;
        const DATA: usize = 2;
        const CORE: usize = 4;
        for (resource, bytes) in [(FILE_SIZE, options.max_memory_bytes), (DATA, options.max_memory_bytes), (CORE, 0)] {
            let limit = [bytes; 2];
            // SAFETY: `limit` has the layout of an rlimit64. It fails only if a lower limit is in force.
            unsafe { sys::call(PRLIMIT, [0, resource, limit.as_ptr() as usize]) };
        }
    }
    if options.flags & CONFINED != 0 {
        drop_capabilities();
    }
    if options.flags & HAS_RULESET != 0 {
        check(sys::int_call(LANDLOCK_RESTRICT_SELF, [RULESET]));
    }
    if options.filter_length > 0 {
        install_filter(options);
    }
}

/// Drops the capabilities that could undo a sandbox.
fn drop_capabilities() {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // These are the effective, permitted and inheritable sets, for the low and then the high capabilities.
    let mut sets = [0u32; 6];
    // SAFETY: the arrays have the layouts that version 3 of these calls takes.
    unsafe {
        check(sys::call(CAPGET, [header.as_mut_ptr() as usize, sets.as_mut_ptr() as usize]));
        let kept = [sets[0] & KEPT_CAPABILITIES, sets[1] & KEPT_CAPABILITIES, 0, 0, 0, 0];
        check(sys::call(CAPSET, [header.as_mut_ptr() as usize, kept.as_ptr() as usize]));
    }
}

fn install_filter(options: &Options) {
    const SET_FILTER: usize = 1;
    const NEW_LISTENER: usize = 8;
    const CLOSE_ON_EXEC: i32 = 0o2000000;
    let program = [options.filter_length as usize, options.filter.as_ptr() as usize];
    let asks = options.flags & FILTER_ASKS != 0;
    let flags = if asks { NEW_LISTENER } else { 0 };
    // SAFETY: on a little-endian machine, `program` has the layout of a sock_fprog.
    let listener = check(unsafe { sys::call(SECCOMP, [SET_FILTER, flags, program.as_ptr() as usize]) });
    if asks {
        check(sys::int_call(DUP3, [listener, LISTENER, CLOSE_ON_EXEC]));
        sys::int_call(CLOSE, [listener]);
    }
}

//! The system call filters, as classic BPF.
//!
//! They are written out here because the keeper must be told of new processes, and the seccompiler crate does not
//! offer that action.

use libc::*;

use crate::os::sandbox::{Backend, Network, Policy};

const THIS_ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };
const FIRST_X32_CALL: u32 = 0x4000_0000;

// Where a filter finds the call's number, the architecture, and the low halves of the first two arguments.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const FIRST_ARGUMENT_OFFSET: u32 = 16;
const SECOND_ARGUMENT_OFFSET: u32 = 24;

/// The calls that untrusted code may never make.
const FORBIDDEN_CALLS: &[c_long] = &[
    SYS_socket,
    SYS_memfd_create,
    SYS_memfd_secret,
    SYS_shmget,
    SYS_shmat,
    SYS_msgget,
    SYS_semget,
    SYS_mq_open,
    SYS_add_key,
    SYS_request_key,
    SYS_keyctl,
    SYS_bpf,
    SYS_perf_event_open,
    SYS_userfaultfd,
    SYS_unshare,
    SYS_setns,
    SYS_setpriority,
];

/// The calls that change a file's metadata. Landlock lets them reach any file.
const METADATA_CALLS: &[c_long] = &[
    SYS_fchmod,
    SYS_fchmodat,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    452, // fchmodat2
    463, // setxattrat
    466, // removexattrat
    469, // file_setattr
    #[cfg(target_arch = "x86_64")]
    SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    SYS_chown,
    #[cfg(target_arch = "x86_64")]
    SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    SYS_utime,
    #[cfg(target_arch = "x86_64")]
    SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    SYS_futimesat,
];

/// The calls that start a process or a thread.
const NEW_TASK_CALLS: &[c_long] = &[
    SYS_clone,
    SYS_clone3,
    #[cfg(target_arch = "x86_64")]
    SYS_fork,
    #[cfg(target_arch = "x86_64")]
    SYS_vfork,
];

/// The filter for the shell tools' commands, which is empty if `policy` needs none. With `has_broker`, every connection
/// waits for the broker.
pub(super) fn for_commands(policy: &Policy, backend: Backend, has_broker: bool) -> Vec<u64> {
    // Bubblewrap has a network namespace, in which the command's own loopback still works.
    let is_offline = backend == Backend::Landlock && policy.network != Network::On;
    let is_proxied = matches!(policy.network, Network::Proxy { .. });
    if !is_offline && !is_proxied && !has_broker {
        return Vec::new();
    }
    let mut program = preamble();
    if has_broker {
        program.extend(on_calls(&[SYS_connect], SECCOMP_RET_USER_NOTIF));
        program.extend(refuse_unix_datagrams());
    }
    if is_offline {
        program.extend(require_first_argument(SYS_socket, &[AF_UNIX], fail_with(ENETUNREACH)));
    } else if is_proxied {
        // Other families, such as a virtual machine's line to its host, are not held in by a network namespace.
        let families = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];
        program.extend(require_first_argument(SYS_socket, &families, fail_with(EAFNOSUPPORT)));
    }
    program.push(ret(SECCOMP_RET_ALLOW));
    program
}

/// A filter under which each new process or thread waits for the keeper.
pub(in crate::os::linux) fn counting_filter() -> Vec<u64> {
    let mut program = preamble();
    program.extend(on_calls(NEW_TASK_CALLS, SECCOMP_RET_USER_NOTIF));
    program.push(ret(SECCOMP_RET_ALLOW));
    program
}

/// The filter for untrusted code. It allows no socket, no memory that is not counted as a process's own, and no new
/// process or thread unless the keeper agrees.
pub(super) fn untrusted(backend: Backend) -> Vec<u64> {
    let mut program = preamble();
    program.extend(on_calls(FORBIDDEN_CALLS, fail_with(EPERM)));
    if backend == Backend::Landlock {
        program.extend(on_calls(METADATA_CALLS, fail_with(EPERM)));
    }
    program.extend(on_calls(NEW_TASK_CALLS, SECCOMP_RET_USER_NOTIF));
    // The code may lower its own limits, but not those of another process, such as the host.
    program.extend(require_first_argument(SYS_prlimit64, &[0], fail_with(EPERM)));
    program.push(ret(SECCOMP_RET_ALLOW));
    program
}

/// Refuses the ways to make a call that a filter would not recognise, and leaves the call's number loaded.
fn preamble() -> Vec<u64> {
    let mut program = vec![
        load(ARCHITECTURE_OFFSET),
        jump(BPF_JEQ, THIS_ARCHITECTURE, 1, 0),
        ret(fail_with(ENOSYS)),
        load(NUMBER_OFFSET),
        jump(BPF_JGE, FIRST_X32_CALL, 0, 1),
        ret(fail_with(ENOSYS)),
    ];
    // What io_uring does for a program never passes through the filter.
    program.extend(on_calls(&[SYS_io_uring_setup], fail_with(ENOSYS)));
    program
}

/// Returns `action` for any of `calls`, and goes on for the others.
fn on_calls(calls: &[c_long], action: u32) -> Vec<u64> {
    let mut program = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        // A match skips the remaining tests. If the last test fails too, it skips the return.
        let remaining = (calls.len() - 1 - index) as u8;
        program.push(jump(BPF_JEQ, *call as u32, remaining, u8::from(remaining == 0)));
    }
    program.push(ret(action));
    program
}

/// Allows `call` if its first argument is one of `values`, and otherwise returns `action`. It goes on for other calls.
fn require_first_argument(call: c_long, values: &[c_int], action: u32) -> Vec<u64> {
    let count = values.len() as u8;
    let mut program = vec![jump(BPF_JEQ, call as u32, 0, count + 3), load(FIRST_ARGUMENT_OFFSET)];
    for (value, remaining) in values.iter().zip((0..count).rev()) {
        program.push(jump(BPF_JEQ, *value as u32, remaining + 1, 0));
    }
    program.extend([ret(action), ret(SECCOMP_RET_ALLOW)]);
    program
}

/// Refuses Unix datagram sockets and pairs of them, since those can send to any path without connecting. It leaves the
/// call's number loaded.
fn refuse_unix_datagrams() -> [u64; 10] {
    const TYPE_MASK: u32 = 0xf;
    [
        jump(BPF_JEQ, SYS_socket as u32, 1, 0),
        jump(BPF_JEQ, SYS_socketpair as u32, 0, 7),
        load(FIRST_ARGUMENT_OFFSET),
        jump(BPF_JEQ, AF_UNIX as u32, 0, 5),
        load(SECOND_ARGUMENT_OFFSET),
        instruction(BPF_ALU | BPF_AND | BPF_K, 0, 0, TYPE_MASK),
        jump(BPF_JEQ, SOCK_STREAM as u32, 2, 0),
        jump(BPF_JEQ, SOCK_SEQPACKET as u32, 1, 0),
        ret(fail_with(EACCES)),
        load(NUMBER_OFFSET),
    ]
}

fn fail_with(errno: c_int) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

fn load(offset: u32) -> u64 {
    instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset)
}

/// Compares what is loaded with `operand`, and skips `if_true` or `if_false` instructions.
fn jump(test: u32, operand: u32, if_true: u8, if_false: u8) -> u64 {
    instruction(BPF_JMP | test | BPF_K, if_true, if_false, operand)
}

fn ret(action: u32) -> u64 {
    instruction(BPF_RET | BPF_K, 0, 0, action)
}

/// Packs a `sock_filter` as a little-endian machine lays it out.
fn instruction(code: u32, if_true: u8, if_false: u8, operand: u32) -> u64 {
    u64::from(code) | u64::from(if_true) << 16 | u64::from(if_false) << 24 | u64::from(operand) << 32
}

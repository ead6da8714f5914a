//! Linux system calls, and the few symbols that a program with no C library must bring along.

use core::arch::{asm, naked_asm};

/// Defines each system call's number, as `NAME = on x86-64 | on ARM64`.
macro_rules! numbers {
    ($($name:ident = $x86_64:literal | $aarch64:literal,)+) => {
        $(pub const $name: usize = if cfg!(target_arch = "x86_64") { $x86_64 } else { $aarch64 };)+
    };
}

numbers! {
    READ = 0 | 63,
    WRITE = 1 | 64,
    CLOSE = 3 | 57,
    LSEEK = 8 | 62,
    MMAP = 9 | 222,
    SIGPROCMASK = 14 | 135,
    IOCTL = 16 | 29,
    GETPID = 39 | 172,
    SOCKET = 41 | 198,
    SENDMSG = 46 | 211,
    RECVMSG = 47 | 212,
    CLONE = 56 | 220,
    EXECVE = 59 | 221,
    WAIT4 = 61 | 260,
    KILL = 62 | 129,
    FCNTL = 72 | 25,
    CHDIR = 80 | 49,
    FCHDIR = 81 | 50,
    SETSID = 112 | 157,
    CAPGET = 125 | 90,
    CAPSET = 126 | 91,
    PRCTL = 157 | 167,
    GETDENTS = 217 | 61,
    CLOCK_GETTIME = 228 | 113,
    EXIT = 231 | 94,
    OPENAT = 257 | 56,
    PPOLL = 271 | 73,
    SIGNALFD = 289 | 74,
    DUP3 = 292 | 24,
    PRLIMIT = 302 | 261,
    SECCOMP = 317 | 277,
    CLOSE_RANGE = 436 | 436,
    LANDLOCK_RESTRICT_SELF = 446 | 446,
}

/// Makes a system call. A negative result is an errno.
///
/// # Safety
/// Every argument that the call takes as an address must be valid for what the call does with it.
pub unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: these are the kernel's calling conventions, and the caller vouches for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") argument(0), in("rsi") argument(1),
            in("rdx") argument(2), in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") argument(0) => result, in("x1") argument(1),
            in("x2") argument(2), in("x3") argument(3), in("x4") argument(4), in("x5") argument(5), options(nostack));
    }
    result
}

/// Makes a system call that takes only integers, and no address.
pub fn int_call<const N: usize>(number: usize, arguments: [i32; N]) -> isize {
    // SAFETY: no argument is an address.
    unsafe { call(number, arguments.map(|argument| argument as usize)) }
}

pub fn read(descriptor: i32, into: &mut [u8]) -> isize {
    // SAFETY: the address and length are a slice's.
    unsafe { call(READ, [descriptor as usize, into.as_mut_ptr() as usize, into.len()]) }
}

pub fn write(descriptor: i32, bytes: &[u8]) -> isize {
    // SAFETY: the address and length are a slice's.
    unsafe { call(WRITE, [descriptor as usize, bytes.as_ptr() as usize, bytes.len()]) }
}

/// Opens `name`, which ends in a NUL, for reading. A relative name starts at the descriptor `folder`.
pub fn open(folder: i32, name: &[u8]) -> i32 {
    const CLOSE_ON_EXEC: usize = 0o2000000;
    // SAFETY: the kernel reads up to the NUL.
    unsafe { call(OPENAT, [folder as usize, name.as_ptr() as usize, CLOSE_ON_EXEC]) as i32 }
}

/// Maps zeroed memory that is never given back, and returns its address. A negative result is an errno.
pub fn allocate(bytes: usize) -> isize {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS: usize = 0x22;
    // SAFETY: with no address given, the kernel picks one that is not in use.
    unsafe { call(MMAP, [0, bytes, READ_WRITE, PRIVATE_ANONYMOUS, usize::MAX]) }
}

/// Maps the first `bytes` of a file for reading, and returns their address. A negative result is an errno.
pub fn map(file: i32, bytes: usize) -> isize {
    const READ_ONLY: usize = 1;
    const PRIVATE: usize = 2;
    // SAFETY: with no address given, the kernel picks one that is not in use.
    unsafe { call(MMAP, [0, bytes, READ_ONLY, PRIVATE, file as usize]) }
}

/// The time on the monotonic clock.
pub fn milliseconds() -> i64 {
    const MONOTONIC: usize = 1;
    let mut time = [0i64; 2];
    // SAFETY: `time` has the layout of a timespec.
    unsafe { call(CLOCK_GETTIME, [MONOTONIC, time.as_mut_ptr() as usize]) };
    time[0] * 1000 + time[1] / 1_000_000
}

pub fn set_blocked_signals(signals: u64) {
    const SET: usize = 2;
    // SAFETY: the kernel's signal set is 8 bytes.
    unsafe { call(SIGPROCMASK, [SET, &raw const signals as usize, 0, 8]) };
}

/// Waits until a descriptor can be read or is closed, and returns which are. Negative descriptors are ignored.
pub fn poll<const N: usize>(descriptors: [i32; N], milliseconds: Option<i64>) -> [bool; N] {
    #[repr(C)]
    struct PollFd {
        descriptor: i32,
        wanted: i16,
        ready: i16,
    }
    const READABLE: i16 = 1;
    const INTERRUPTED: isize = -4;
    let mut watched = descriptors.map(|descriptor| PollFd { descriptor, wanted: READABLE, ready: 0 });
    let mut timeout = milliseconds.map(|time| [time / 1000, time % 1000 * 1_000_000]);
    let timeout_address = match &mut timeout {
        Some(timeout) => timeout.as_mut_ptr() as usize,
        None => 0,
    };
    // SAFETY: `PollFd` has the layout of a pollfd, and the timeout that of a timespec.
    let result = unsafe { call(PPOLL, [watched.as_mut_ptr() as usize, N, timeout_address]) };
    if result < 0 && result != INTERRUPTED {
        give_up();
    }
    watched.map(|entry| entry.ready != 0)
}

/// What has become of a child.
#[derive(Clone, Copy)]
pub struct Status(i32);

impl Status {
    pub fn is_stopped(self) -> bool {
        self.0 & 0xff == 0x7f
    }

    /// The exit code, as a shell reports it.
    pub fn exit_code(self) -> i32 {
        let signal = self.0 & 0x7f;
        if signal == 0 { (self.0 >> 8) & 0xff } else { 128 + signal }
    }
}

pub struct NoChildren;

/// Reaps one child that has exited, or with `stops` also finds one that has been stopped. It does not wait.
pub fn wait(stops: bool) -> Result<Option<(i32, Status)>, NoChildren> {
    const ANY_CHILD: usize = usize::MAX;
    const NO_HANG: usize = 1;
    const STOPPED: usize = 2;
    const ALL_KINDS: usize = 0x4000_0000;
    let flags = NO_HANG | ALL_KINDS | if stops { STOPPED } else { 0 };
    let mut status = 0i32;
    // SAFETY: `status` is an int, as the call expects.
    match unsafe { call(WAIT4, [ANY_CHILD, &raw mut status as usize, flags]) } {
        ..0 => Err(NoChildren),
        0 => Ok(None),
        child => Ok(Some((child as i32, Status(status)))),
    }
}

/// Returns 0 in the child, and the child's id in the parent. A negative result is an errno.
pub fn fork() -> isize {
    int_call(CLONE, [crate::SIGCHLD])
}

/// Starts a child that shares this process's memory and descriptors, and waits until it has run another
/// program or exited. It is cheaper than a fork, which copies page tables.
pub fn vfork<T>(run: extern "C" fn(&T) -> !, argument: &T) -> isize {
    const CLONE_VM: usize = 0x100;
    const CLONE_FILES: usize = 0x400;
    const CLONE_VFORK: usize = 0x4000;
    const FLAGS: usize = CLONE_VM | CLONE_FILES | CLONE_VFORK | crate::SIGCHLD as usize;
    let mut stack = core::mem::MaybeUninit::<[u128; 128]>::uninit();
    let top = stack.as_mut_ptr().wrapping_add(1);
    let result;
    // SAFETY: the child runs on a stack of its own, never returns, and only reads what it shares. This
    // process sleeps meanwhile.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", "test rax, rax", "jnz 2f", "mov rdi, r13", "call r12", "2:", inlateout("rax") CLONE => result,
            in("rdi") FLAGS, in("rsi") top, in("r12") run, in("r13") argument, lateout("rcx") _, lateout("r11") _);
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", "cbnz x0, 2f", "mov x0, x10", "blr x9", "2:", in("x8") CLONE,
            inlateout("x0") FLAGS => result, in("x1") top, in("x9") run, in("x10") argument);
    }
    result
}

pub fn exit(code: i32) -> ! {
    loop {
        int_call(EXIT, [code]);
    }
}

/// Ends a process that can no longer do its work, as when a command has lowered its limits. In a sandbox, the process
/// above it then ends its tree.
pub fn give_up() -> ! {
    exit(125)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("and rsp, -16", "call {}", sym crate::main);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("bl {}", sym crate::main);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    give_up()
}

// The compiler emits calls to these two. Volatile access keeps it from turning them into calls to themselves.

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, length: usize) -> *mut u8 {
    for at in 0..length {
        // SAFETY: the caller gives `length` writable bytes.
        unsafe { to.add(at).write_volatile(byte as u8) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    for at in 0..length {
        // SAFETY: the caller gives `length` readable and `length` writable bytes.
        unsafe { to.add(at).write_volatile(from.add(at).read()) };
    }
    to
}

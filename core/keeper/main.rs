//! The keeper: one small process above each command, which sees to it that nothing outlives a kill
//! or the host.
//!
//! It links no C library. It starts before every command, and loading one would cost a large share
//! of what the shell itself does.

#![no_std]
#![no_main]

mod confine;
mod launch;
mod protocol;
mod quota;
mod sys;
mod tree;

use launch::Command;
use protocol::{
    CONTROL, EXITED, EXITED_LAST, FAILED, GRACE_MILLISECONDS, HAS_HOST, HOST, MAX_FILTER, OUT_OF_MEMORY, Options,
    STARTED,
};
use quota::Quota;
use sys::{KILL, PRCTL, READ, SIGNALFD, WAIT4, WRITE};
use tree::Tree;

const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;
const SIGCHLD: i32 = 17;
const SIGCONT: i32 = 18;

/// # Safety
/// `stack` is the stack pointer that the kernel started the process with.
unsafe extern "C" fn main(stack: *mut usize) -> ! {
    const SET_DUMPABLE: i32 = 4;
    const SET_NAME: usize = 15;
    const SET_CHILD_SUBREAPER: i32 = 36;
    const CLOSE_ON_EXEC: usize = 0o2000000;
    sys::set_blocked_signals(!0);
    sys::plain(PRCTL, [SET_CHILD_SUBREAPER, 1]);
    let mut options = Options { flags: 0, max_tasks: 0, max_memory_bytes: 0, filter_length: 0, filter: [0; MAX_FILTER] };
    let child_signal = 1u64 << (SIGCHLD - 1);
    // SAFETY: the caller vouches for `stack`, the name ends in a NUL, any bytes are valid `Options`, and
    // a signal set is 8 bytes.
    let (command, deaths) = unsafe {
        sys::call(PRCTL, [SET_NAME, c"toolhaft-keeper".as_ptr() as usize]);
        if sys::call(READ, [CONTROL as usize, &raw mut options as usize, size_of::<Options>()])
            != size_of::<Options>() as isize
        {
            sys::exit(2);
        }
        (
            Command::from_stack(stack),
            require(sys::call(SIGNALFD, [usize::MAX, &raw const child_signal as usize, 8, CLOSE_ON_EXEC])),
        )
    };
    // The command may then neither trace the keeper nor borrow its descriptors.
    sys::plain(PRCTL, [SET_DUMPABLE, 0]);
    let (quota, host) = (Quota::new(&options, command.page_bytes), if options.flags & HAS_HOST != 0 { HOST } else { -1 });
    let shell = command.launch(&options);
    report(STARTED, shell);
    Keeper { shell, deaths, control: CONTROL, host, kill_at: None, tree: None, quota }.run()
}

fn report(kind: i32, value: i32) {
    let message = [kind, value];
    // SAFETY: the address and length are the message's.
    unsafe { sys::call(WRITE, [CONTROL as usize, message.as_ptr() as usize, size_of_val(&message)]) };
}

/// Passes a system call's result through, or reports its failure and exits.
fn require(result: isize) -> i32 {
    if result < 0 {
        report(FAILED, -result as i32);
        sys::exit(127);
    }
    result as i32
}

struct Keeper {
    /// 0 once it has been reaped.
    shell: i32,
    deaths: i32,
    /// Each of these is -1 once its other end is gone.
    control: i32,
    host: i32,
    kill_at: Option<i64>,
    tree: Option<Tree>,
    quota: Option<Quota>,
}

impl Keeper {
    fn run(mut self) -> ! {
        loop {
            let due = self.kill_at.into_iter().chain(self.quota.as_ref().map(|quota| quota.next_measure)).min();
            let listener = if self.quota.is_some() { confine::LISTENER } else { -1 };
            let timeout = due.map(|due| (due - sys::milliseconds()).max(0));
            let [died, asked, orphaned, forked] = sys::wait([self.deaths, self.control, self.host, listener], timeout);
            if died {
                sys::read(self.deaths, &mut [0; 128]);
                self.reap();
            }
            self.enforce_quota(forked);
            let mut signal = [SIGTERM as u8];
            if orphaned || (asked && sys::read(self.control, &mut signal) <= 0) {
                (self.control, self.host) = (-1, -1);
            }
            if asked || orphaned {
                self.signal(signal[0].into());
                // A stopped process would not act on the signal.
                self.signal(SIGCONT);
                let grace = if i32::from(signal[0]) == SIGKILL { 0 } else { GRACE_MILLISECONDS };
                self.kill_at = Some((sys::milliseconds() + grace).min(self.kill_at.unwrap_or(i64::MAX)));
            }
            if self.kill_at.is_some_and(|at| sys::milliseconds() >= at) {
                // Again and again, for whatever was being forked during the last round.
                self.signal(SIGKILL);
                self.kill_at = Some(sys::milliseconds() + 20);
            }
        }
    }

    fn enforce_quota(&mut self, forked: bool) {
        let Some(quota) = &mut self.quota else { return };
        let tree = self.tree.get_or_insert_with(Tree::open);
        if forked {
            quota.answer(tree);
        }
        if quota.is_out_of_memory(tree) && self.kill_at.is_none() {
            report(OUT_OF_MEMORY, 0);
            self.kill_at = Some(0);
        }
    }

    fn signal(&mut self, signal: i32) {
        // One call reaches the whole group at once, however fast it forks.
        if signal == SIGKILL && self.shell > 0 {
            sys::plain(KILL, [-self.shell, signal]);
        }
        self.tree.get_or_insert_with(Tree::open).signal(signal);
    }

    fn reap(&mut self) {
        const NO_HANG_ANY_KIND: usize = 1 | 0x4000_0000;
        let mut code = None;
        let is_alone = loop {
            let mut status = 0i32;
            // SAFETY: `status` is an int, as the call expects.
            match unsafe { sys::call(WAIT4, [usize::MAX, &raw mut status as usize, NO_HANG_ANY_KIND]) } as i32 {
                ended if ended <= 0 => break ended < 0,
                ended if ended == self.shell => {
                    self.shell = 0;
                    code = Some(if status & 0x7f == 0 { status >> 8 & 0xff } else { 128 + (status & 0x7f) });
                }
                _ => {}
            }
        };
        if let Some(code) = code {
            report(if is_alone { EXITED_LAST } else { EXITED }, code);
        }
        if is_alone {
            sys::exit(0);
        }
    }
}

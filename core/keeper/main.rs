//! The keeper: one small process above each command, which makes sure that nothing outlives a kill or the host.
//!
//! It links no C library. It starts before every command, and loading one would cost a large share of what the shell
//! itself does. `protocol` says how the library talks to it.
//!
//! In a kept sandbox, one keeper holds the whole sandbox. Its child is the `server`, which forks the commands' keepers.

#![no_std]
#![no_main]

mod confine;
mod launch;
mod packet;
mod protocol;
mod quota;
mod server;
mod sys;
mod tree;

use launch::Command;
use protocol::{CONTROL, EXITED, EXITED_LAST, FAILED, GRACE_MILLISECONDS, HAS_HOST, HAS_REQUESTS, HOST, STARTED};
use quota::Quota;
use sys::{KILL, PRCTL, SIGNALFD};
use tree::Tree;

const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;
const SIGCHLD: i32 = 17;
const SIGCONT: i32 = 18;

/// Stands for a descriptor that is not to be watched.
const NONE: i32 = -1;
/// KILL is sent again this often, for whatever was being forked during the last round.
const KILL_INTERVAL_MILLISECONDS: i64 = 20;

extern "C" fn main() -> ! {
    const SET_DUMPABLE: i32 = 4;
    const SET_NAME: usize = 15;
    sys::set_blocked_signals(!0);
    // SAFETY: the name ends in a NUL.
    unsafe { sys::call(PRCTL, [SET_NAME, c"toolhaft-keeper".as_ptr() as usize]) };
    // The command may then neither trace the keeper nor borrow its descriptors.
    sys::int_call(PRCTL, [SET_DUMPABLE, 0]);
    keep()
}

/// Starts the command that this process's descriptors describe, and keeps its tree.
fn keep() -> ! {
    become_subreaper();
    launch::close_inherited_descriptors();
    let command = Command::load();
    let options = command.options;
    let child = command.launch();
    // This comes later than the child, so that a server does not inherit it. A signal that has come is still pending.
    let child_exits = watch_child_exits();
    report(STARTED, child);
    let host = if options.flags & HAS_HOST != 0 { HOST } else { NONE };
    let has_server = options.flags & HAS_REQUESTS != 0;
    let quota = Quota::new(options);
    Keeper { child, has_server, child_exits, control: CONTROL, host, kill_at: None, tree: None, quota }.run()
}

/// Makes this process the parent of every orphan below it.
fn become_subreaper() {
    const SET_CHILD_SUBREAPER: i32 = 36;
    sys::int_call(PRCTL, [SET_CHILD_SUBREAPER, 1]);
}

/// Opens a descriptor that is readable when a child has exited.
fn watch_child_exits() -> i32 {
    const NEW_DESCRIPTOR: usize = usize::MAX;
    const CLOSE_ON_EXEC: usize = 0o2000000;
    let signals = 1u64 << (SIGCHLD - 1);
    // SAFETY: the kernel's signal set is 8 bytes.
    check(unsafe { sys::call(SIGNALFD, [NEW_DESCRIPTOR, &raw const signals as usize, 8, CLOSE_ON_EXEC]) })
}

fn report(kind: i32, value: i32) {
    report_to(CONTROL, kind, value);
}

fn report_to(control: i32, kind: i32, value: i32) {
    sys::write(control, [kind.to_ne_bytes(), value.to_ne_bytes()].as_flattened());
}

/// Passes a system call's result through, or reports its failure and exits.
fn check(result: isize) -> i32 {
    if result < 0 {
        report(FAILED, -result as i32);
        sys::exit(127);
    }
    result as i32
}

struct Keeper {
    /// The command's own process, or 0 once it has been reaped.
    child: i32,
    /// The child is a server, without which nothing else in the tree may go on.
    has_server: bool,
    child_exits: i32,
    // These two become `NONE` once the host is gone.
    control: i32,
    host: i32,
    /// When to send KILL to the tree.
    kill_at: Option<i64>,
    /// Most commands end by themselves, so this is opened only when it is needed.
    tree: Option<Tree>,
    quota: Option<Quota>,
}

impl Keeper {
    /// Watches the tree, and exits when its last process has.
    fn run(mut self) -> ! {
        loop {
            let next_measure = self.quota.as_ref().map(|quota| quota.next_measure);
            let deadline = self.kill_at.into_iter().chain(next_measure).min();
            let timeout = deadline.map(|deadline| (deadline - sys::milliseconds()).max(0));
            let listener = if self.quota.as_ref().is_some_and(Quota::is_asked) { confine::LISTENER } else { NONE };
            let [child_exited, has_request, host_died, wants_task] =
                sys::poll([self.child_exits, self.control, self.host, listener], timeout);

            if child_exited {
                sys::read(self.child_exits, &mut [0; 128]);
                self.reap();
            }
            self.enforce_quota(wants_task);
            if host_died || has_request {
                let mut signal = [0];
                if !host_died && sys::read(self.control, &mut signal) > 0 {
                    self.end_tree(signal[0].into());
                } else {
                    // The host has died, or has closed its end of the socket.
                    self.control = NONE;
                    self.host = NONE;
                    self.end_tree(SIGTERM);
                }
            }
            if self.kill_at.is_some_and(|time| sys::milliseconds() >= time) {
                self.signal(SIGKILL);
                self.kill_at = Some(sys::milliseconds() + KILL_INTERVAL_MILLISECONDS);
            }
        }
    }

    fn enforce_quota(&mut self, wants_task: bool) {
        let Some(quota) = &mut self.quota else { return };
        let tree = self.tree.get_or_insert_with(Tree::open);
        if let Some(limit) = quota.enforce(tree, wants_task)
            && self.kill_at.is_none()
        {
            report(limit, 0);
            self.kill_at = Some(0);
        }
    }

    /// Sends `signal` to the tree, and schedules KILL for the end of the grace period.
    fn end_tree(&mut self, signal: i32) {
        self.signal(signal);
        // A stopped process would not act on the signal.
        self.signal(SIGCONT);
        let grace = if signal == SIGKILL { 0 } else { GRACE_MILLISECONDS };
        let earlier = self.kill_at.unwrap_or(i64::MAX);
        self.kill_at = Some(earlier.min(sys::milliseconds() + grace));
    }

    fn signal(&mut self, signal: i32) {
        // One call reaches the whole group at once, however fast it forks.
        if signal == SIGKILL && self.child > 0 {
            sys::int_call(KILL, [-self.child, signal]);
        }
        self.tree.get_or_insert_with(Tree::open).signal(signal);
    }

    /// Reaps every child that has exited, and reports the command's own exit. The keeper exits if no child is left.
    fn reap(&mut self) {
        let mut code = None;
        let has_children = loop {
            let (reaped, status) = match sys::wait(self.has_server) {
                Ok(Some(changed)) => changed,
                Ok(None) => break true,
                Err(sys::NoChildren) => break false,
            };
            if reaped != self.child {
                continue;
            }
            if self.has_server {
                self.kill_at = Some(0);
            }
            if !status.is_stopped() {
                self.child = 0;
                code = Some(status.exit_code());
            }
        };
        if let Some(code) = code {
            report(if has_children { EXITED } else { EXITED_LAST }, code);
        }
        if !has_children {
            sys::exit(0);
        }
    }
}

//! Signals belong to the host. Our threads take none, and a fatal one is only ever put off.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use super::fork::Inherited;

/// The signals by which people and programs ask a process to end.
const ENDING: [c_int; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// The id of the process that is putting signals off, or 0. A forked child has another id, and so puts none off.
static DEFERRING: AtomicI32 = AtomicI32::new(0);
/// The signal that has been put off, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);

static STATE: Inherited<State> = Inherited::new(State { deferrals: 0, replaced: Vec::new() });

struct State {
    deferrals: usize,
    /// The actions that [`note`] stands in for.
    replaced: Vec<(c_int, libc::sigaction)>,
}

impl State {
    fn catch(&mut self) {
        PENDING.store(0, SeqCst);
        DEFERRING.store(process_id(), SeqCst);
        for signal in ENDING {
            if is_fatal(&action_of(signal)) {
                let old = replace_action(signal, &our_action(), is_fatal);
                self.replaced.push((signal, old));
            }
        }
    }

    fn restore(&mut self) {
        for (signal, old) in self.replaced.drain(..) {
            if is_ours(&action_of(signal)) {
                replace_action(signal, &old, is_ours);
            }
        }
        DEFERRING.store(0, SeqCst);
    }
}

/// While one lives, a signal that would end the process waits. It is sent again when the last one is dropped.
///
/// Blocking the signals would not do, since any of the host's threads may take them. A signal that the host handles
/// or ignores is left alone.
pub(crate) struct Deferral(());

impl Deferral {
    /// `None` if a signal is waiting already, which must not be kept waiting for ever.
    pub(crate) fn begin() -> Option<Self> {
        STATE.with(|state| {
            if state.deferrals == 0 {
                state.catch();
            } else if PENDING.load(SeqCst) != 0 {
                return None;
            }
            state.deferrals += 1;
            Some(Self(()))
        })
    }

    pub(crate) fn has_signal(&self) -> bool {
        PENDING.load(SeqCst) != 0
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        STATE.with(|state| {
            state.deferrals -= 1;
            if state.deferrals == 0 {
                state.restore();
                send_pending();
            }
        });
    }
}

/// The threads that were putting signals off are not in a forked child.
pub(super) fn restore_in_child() {
    STATE.with(|state| {
        state.deferrals = 0;
        state.restore();
    });
}

fn is_fatal(action: &libc::sigaction) -> bool {
    // Node's default is a handler that runs once, to reset the terminal and raise the signal again.
    let runs_once = action.sa_flags & libc::SA_RESETHAND != 0 && action.sa_sigaction != libc::SIG_IGN;
    action.sa_sigaction == libc::SIG_DFL || runs_once
}

fn our_action() -> libc::sigaction {
    // SAFETY: all zeroes are a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = note as *const () as usize;
    action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
    action
}

/// The handler. It uses only atomics, and calls that are safe in one.
extern "C" fn note(signal: c_int) {
    PENDING.store(signal, SeqCst);
    if DEFERRING.load(SeqCst) == process_id() {
        return;
    }
    // The deferral is over, or this is a child that has only just been forked.
    if is_ours(&action_of(signal)) {
        // SAFETY: the default action is valid for every signal that can be caught.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    send_pending();
}

fn send_pending() {
    let signal = PENDING.swap(0, SeqCst);
    if signal != 0 {
        // SAFETY: it takes no pointer.
        unsafe { libc::kill(process_id(), signal) };
    }
}

fn process_id() -> i32 {
    rustix::process::getpid().as_raw_nonzero().get()
}

fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == note as *const () as usize
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

/// Returns the old action. If that is not as `expected`, the host has set it in this very instant, and it is put back.
fn replace_action(signal: c_int, new: &libc::sigaction, expected: fn(&libc::sigaction) -> bool) -> libc::sigaction {
    let mut old = *new;
    // SAFETY: each action is either ours, or one that the process had for this signal.
    unsafe {
        libc::sigaction(signal, new, &mut old);
        if !expected(&old) {
            libc::sigaction(signal, &old, std::ptr::null_mut());
        }
    }
    old
}

/// The host's signals then reach only its own threads. A write to a closed pipe, or past a file size
/// limit, fails with an error here instead of killing a host that left SIGPIPE or SIGXFSZ at their defaults.
pub(crate) fn block_on_this_thread() {
    // SAFETY: the set is initialised by `sigfillset` before any other use, and outlives the calls.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGPROF] {
            libc::sigdelset(&mut signals, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
    }
}

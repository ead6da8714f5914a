//! Leaves signals to the host. Our threads block them, and a fatal one is at most delayed while files are changed.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use super::fork::Inherited;

/// The signals by which people and programs ask a process to end.
const TERMINATION_SIGNALS: [c_int; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// The id of the process that is deferring signals, or 0. A forked child has another id, and so defers none.
static DEFERRING: AtomicI32 = AtomicI32::new(0);
/// The signal that has been deferred, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);

static STATE: Inherited<State> = Inherited::new(State { deferrals: 0, replaced: Vec::new() });

struct State {
    /// How many [`Deferral`]s are alive.
    deferrals: usize,
    /// The actions that [`defer_signal`] has replaced.
    replaced: Vec<(c_int, libc::sigaction)>,
}

impl State {
    /// Installs our handler for each termination signal that would end the process.
    fn install(&mut self) {
        PENDING.store(0, SeqCst);
        DEFERRING.store(process_id(), SeqCst);
        for signal in TERMINATION_SIGNALS {
            if is_fatal(&action_of(signal)) {
                let old = replace_action(signal, &our_action(), is_fatal);
                self.replaced.push((signal, old));
            }
        }
    }

    /// Puts the replaced actions back, except where the host has set a new one meanwhile.
    fn restore(&mut self) {
        for (signal, old) in self.replaced.drain(..) {
            if is_ours(&action_of(signal)) {
                replace_action(signal, &old, is_ours);
            }
        }
        DEFERRING.store(0, SeqCst);
    }
}

/// While one of these lives, a signal that would end the process waits. It is sent again when the last one is dropped.
///
/// Blocking the signals would not do, since any of the host's threads may take them. A signal that the host handles
/// or ignores is left alone.
pub(crate) struct Deferral(());

impl Deferral {
    /// Starts to defer signals. It returns `None` if one is waiting already, or new deferrals could hold it for ever.
    pub(crate) fn begin() -> Option<Self> {
        STATE.with(|state| {
            if state.deferrals == 0 {
                state.install();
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

/// Ends every deferral in a forked child, which does not have the threads that would end them.
pub(super) fn restore_in_child() {
    STATE.with(|state| {
        state.deferrals = 0;
        state.restore();
    });
}

/// Whether a termination signal with this action ends the process.
fn is_fatal(action: &libc::sigaction) -> bool {
    // Node's default is a handler that runs once, to reset the terminal and raise the signal again.
    let runs_once = action.sa_flags & libc::SA_RESETHAND != 0 && action.sa_sigaction != libc::SIG_IGN;
    action.sa_sigaction == libc::SIG_DFL || runs_once
}

fn our_action() -> libc::sigaction {
    // SAFETY: all zeroes are a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = defer_signal as *const () as usize;
    action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
    action
}

/// The signal handler. It uses only atomics and async-signal-safe calls.
extern "C" fn defer_signal(signal: c_int) {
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
        // SAFETY: the call takes no pointer.
        unsafe { libc::kill(process_id(), signal) };
    }
}

fn process_id() -> i32 {
    rustix::process::getpid().as_raw_nonzero().get()
}

fn is_ours(action: &libc::sigaction) -> bool {
    action.sa_sigaction == defer_signal as *const () as usize
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

/// Sets a signal's action, and returns the old one.
///
/// If the old one is not as `expected`, the host has set it since we looked, so it is put back.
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

/// Blocks every signal on this thread, except for faults and the profiler's.
///
/// The host's signals then reach only its own threads. A write to a closed pipe, or past a file size limit, fails with
/// an error on this thread, and does not kill a host that left SIGPIPE or SIGXFSZ at their defaults.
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

/// The descriptor to which [`report_termination`] writes.
#[cfg(feature = "cli")]
static TERMINATION_PIPE: AtomicI32 = AtomicI32::new(-1);

/// Has the first SIGTERM run `react` on a thread, and not end the process. A second one ends it.
///
/// Only the `toolhaft` command may use this, and only once. If its app handles the signal, that stays so.
#[cfg(feature = "cli")]
pub(crate) fn on_termination(react: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    use std::io::Read;
    use std::os::fd::IntoRawFd;

    if !is_fatal(&action_of(libc::SIGTERM)) {
        return Ok(());
    }
    let (mut reader, writer) = std::io::pipe()?;
    TERMINATION_PIPE.store(writer.into_raw_fd(), SeqCst);
    TERMINATING_PROCESS.store(process_id(), SeqCst);
    crate::os::spawn_thread("toolhaft-signal", move || {
        if reader.read_exact(&mut [0]).is_ok() {
            react();
        }
    })?;
    let action = libc::sigaction { sa_sigaction: report_termination as *const () as usize, ..our_action() };
    replace_action(libc::SIGTERM, &action, is_fatal);
    Ok(())
}

/// The id of the process that has called [`on_termination`].
#[cfg(feature = "cli")]
static TERMINATING_PROCESS: AtomicI32 = AtomicI32::new(0);

/// The signal handler. It uses only atomics and async-signal-safe calls.
#[cfg(feature = "cli")]
extern "C" fn report_termination(signal: c_int) {
    // SAFETY: the default action is valid for this signal, and the byte outlives the call that writes it.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        if TERMINATING_PROCESS.load(SeqCst) == process_id() {
            libc::write(TERMINATION_PIPE.load(SeqCst), [0_u8].as_ptr().cast(), 1);
        } else {
            // A child that an app has forked inherits the handler, but the signal is meant to end that child.
            libc::raise(signal);
        }
    }
}

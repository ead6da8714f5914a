//! Leaves Ctrl-C to the host, but holds it back while files are changed. The same goes for closing the console.

use std::sync::{Condvar, Mutex, Once};

use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::core::BOOL;

use crate::os::lock;

static STATE: Mutex<State> = Mutex::new(State { deferrals: 0, waiting: 0 });
static DEFERRAL_ENDED: Condvar = Condvar::new();

struct State {
    /// How many [`Deferral`]s are alive.
    deferrals: usize,
    /// How many of the console's events wait for them.
    waiting: usize,
}

/// While one of these lives, an event that may end the process waits. It goes on when the last one is dropped.
pub(crate) struct Deferral(());

impl Deferral {
    /// Starts to defer events. It returns `None` if one is waiting already, or new deferrals could hold it for ever.
    pub(crate) fn begin() -> Option<Self> {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            stay_loaded();
            // SAFETY: the handler is valid for as long as the process lives.
            unsafe { SetConsoleCtrlHandler(Some(wait_for_deferrals), 1) };
        });
        let mut state = lock(&STATE);
        if state.waiting > 0 {
            return None;
        }
        state.deferrals += 1;
        Some(Self(()))
    }

    pub(crate) fn has_signal(&self) -> bool {
        lock(&STATE).waiting > 0
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        lock(&STATE).deferrals -= 1;
        DEFERRAL_ENDED.notify_all();
    }
}

/// Windows calls this on a thread of its own. By returning 0 it passes the event on, to the host or to the default.
extern "system" fn wait_for_deferrals(_event: u32) -> BOOL {
    let mut state = lock(&STATE);
    state.waiting += 1;
    if let Ok(mut state) = DEFERRAL_ENDED.wait_while(state, |state| state.deferrals > 0) {
        state.waiting -= 1;
    }
    0
}

/// Windows has no SIGTERM, so `react` never runs.
#[cfg(feature = "cli")]
pub(crate) fn on_termination(_react: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    Ok(())
}

/// Windows sends a thread no signal. But the thread outlives any kit, so its code must not be unloaded under it.
pub(crate) fn block_on_this_thread() {
    stay_loaded();
}

/// Keeps `FreeLibrary` from unloading the DLL that this code is in.
fn stay_loaded() {
    static PIN: Once = Once::new();
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    PIN.call_once(|| {
        // SAFETY: with the first flag, the name is any address in the module, and is not read.
        unsafe { GetModuleHandleExW(flags, (&raw const PIN).cast(), &mut std::ptr::null_mut()) };
    });
}

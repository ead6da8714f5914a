//! Limits the tasks (processes and threads) and the memory of a whole tree.
//!
//! The kernel's own limits will not do: they count by user or by process, and `RLIMIT_NPROC` does not bind root at all.

use crate::confine::LISTENER;
use crate::protocol::Options;
use crate::sys::{self, IOCTL};
use crate::tree::Tree;

/// How often memory is measured, and how long a task that was let through may take to appear.
const INTERVAL_MILLISECONDS: i64 = 20;

pub struct Quota {
    max_tasks: u64,
    max_memory_bytes: u64,
    page_bytes: u64,
    /// The last count, plus every task let through since. It is never less than the real number.
    tasks: u64,
    last_grant: i64,
    pub next_measure: i64,
}

impl Quota {
    /// Returns `None` if the options set no limits.
    pub fn new(options: &Options, page_bytes: u64) -> Option<Self> {
        let Options { max_tasks, max_memory_bytes, .. } = *options;
        if max_tasks == 0 {
            return None;
        }
        Some(Self { max_tasks, max_memory_bytes, page_bytes, tasks: 1, last_grant: 0, next_measure: 0 })
    }

    /// Answers one attempt to start a process or a thread.
    pub fn answer(&mut self, tree: &Tree) {
        const RECEIVE: usize = 0xC050_2100;
        const SEND: usize = 0xC018_2101;
        const CONTINUE: u64 = 1 << 32;
        const TRY_AGAIN: u64 = -11i32 as u32 as u64;
        let mut request = [0u64; 10];
        // SAFETY: `request` is a zeroed seccomp_notif.
        if unsafe { sys::call(IOCTL, [LISTENER as usize, RECEIVE, request.as_mut_ptr() as usize]) } < 0 {
            return;
        }
        if self.tasks >= self.max_tasks {
            // Some tasks may have ended, so they are counted again, once the last one has had time to appear.
            let delay = self.last_grant + INTERVAL_MILLISECONDS - sys::milliseconds();
            sys::poll([], Some(delay.max(0)));
            self.tasks = tree.usage().tasks;
        }
        let is_granted = self.tasks < self.max_tasks;
        if is_granted {
            self.tasks += 1;
            self.last_grant = sys::milliseconds();
        }
        let response = [request[0], 0, if is_granted { CONTINUE } else { TRY_AGAIN }];
        // SAFETY: on a little-endian machine, `response` has the layout of a seccomp_notif_resp.
        unsafe { sys::call(IOCTL, [LISTENER as usize, SEND, response.as_ptr() as usize]) };
    }

    /// Measures the tree's memory if that is due, and returns whether it was over the limit.
    pub fn is_out_of_memory(&mut self, tree: &Tree) -> bool {
        if sys::milliseconds() < self.next_measure {
            return false;
        }
        let bytes = tree.usage().pages.saturating_mul(self.page_bytes);
        self.next_measure = sys::milliseconds() + INTERVAL_MILLISECONDS;
        bytes > self.max_memory_bytes
    }
}

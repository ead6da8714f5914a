//! Limits the tasks (processes and threads) and the memory of a whole tree, where no cgroup does.
//!
//! The kernel's other limits will not do: they count by user or by process, and `RLIMIT_NPROC` does not bind root at
//! all.

use crate::confine::LISTENER;
use crate::protocol::{FILTER_ASKS, OUT_OF_MEMORY, Options, TOO_MANY_TASKS, UNTRUSTED};
use crate::sys::{self, IOCTL};
use crate::tree::Tree;

/// How often the tree is measured, and how long a task that was let through may take to appear.
const INTERVAL_MILLISECONDS: i64 = 20;

pub struct Quota {
    options: &'static Options,
    /// The last count, plus every task let through since. It is never less than the real number.
    tasks: u64,
    last_grant: i64,
    pub next_measure: i64,
}

impl Quota {
    /// Returns `None` if the options set no limits.
    pub fn new(options: &'static Options) -> Option<Self> {
        if options.max_tasks == 0 && options.max_memory_bytes == 0 {
            return None;
        }
        Some(Self { options, tasks: 1, last_grant: 0, next_measure: 0 })
    }

    /// Whether each new task waits for [`Self::enforce`].
    pub fn is_asked(&self) -> bool {
        self.options.flags & FILTER_ASKS != 0
    }

    /// Returns the report of a limit for which the tree must be killed, if there is one.
    pub fn enforce(&mut self, tree: &Tree, wants_task: bool) -> Option<i32> {
        let was_refused = wants_task && !self.answer(tree);
        if was_refused && self.options.flags & UNTRUSTED == 0 {
            return Some(TOO_MANY_TASKS);
        }
        if sys::milliseconds() < self.next_measure {
            return None;
        }
        let passed = self.measure(tree);
        self.next_measure = sys::milliseconds() + INTERVAL_MILLISECONDS;
        passed
    }

    /// Answers one attempt to start a process or a thread, and returns false if it was refused.
    fn answer(&mut self, tree: &Tree) -> bool {
        const RECEIVE: usize = 0xC050_2100;
        const SEND: usize = 0xC018_2101;
        const CONTINUE: u64 = 1 << 32;
        const TRY_AGAIN: u64 = -11i32 as u32 as u64;
        let mut request = [0u64; 10];
        // SAFETY: `request` is a zeroed seccomp_notif.
        if unsafe { sys::call(IOCTL, [LISTENER as usize, RECEIVE, request.as_mut_ptr() as usize]) } < 0 {
            return true;
        }
        if self.tasks >= self.options.max_tasks {
            // Some tasks may have ended, so they are counted again, once the last one has had time to appear.
            let delay = self.last_grant + INTERVAL_MILLISECONDS - sys::milliseconds();
            sys::poll([], Some(delay.max(0)));
            self.tasks = tree.usage().tasks;
        }
        let is_granted = self.tasks < self.options.max_tasks;
        if is_granted {
            self.tasks += 1;
            self.last_grant = sys::milliseconds();
        }
        let response = [request[0], 0, if is_granted { CONTINUE } else { TRY_AGAIN }];
        // SAFETY: on a little-endian machine, `response` has the layout of a seccomp_notif_resp.
        unsafe { sys::call(IOCTL, [LISTENER as usize, SEND, response.as_ptr() as usize]) };
        is_granted
    }

    fn measure(&self, tree: &Tree) -> Option<i32> {
        let Options { max_tasks, max_memory_bytes, page_bytes, flags, .. } = *self.options;
        let usage = tree.usage();
        if max_tasks > 0 && !self.is_asked() && usage.tasks > max_tasks {
            return Some(TOO_MANY_TASKS);
        }
        if max_memory_bytes == 0 || usage.pages.saturating_mul(page_bytes) <= max_memory_bytes {
            return None;
        }
        // That count has a page once for each process that shares it. The exact one is slow, so it only confirms.
        let is_over = flags & UNTRUSTED != 0 || tree.proportional_bytes(page_bytes) > max_memory_bytes;
        if is_over { Some(OUT_OF_MEMORY) } else { None }
    }
}

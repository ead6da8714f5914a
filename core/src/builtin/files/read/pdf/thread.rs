//! Runs the PDF parser on a thread of its own, since it needs a large stack and cannot always be interrupted.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use crate::os::{PerProcess, lock};
use crate::outcome::{Result, ToolError, error};
use crate::runtime;
use crate::text::Check;
use crate::tool::ToolContext;

const STACK_BYTES: usize = 128 * 1024 * 1024;
const TIME_LIMIT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// While this many threads are still stuck in the parser, no further PDF is read.
const MAX_ABANDONED: usize = 4;

/// Gives the result of `work`, unless the call is cancelled or takes too long. Its check fails from then on.
pub(super) fn run<T: Send + 'static>(
    context: &ToolContext,
    work: impl FnOnce(Check<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    static ABANDONED: PerProcess<Mutex<Vec<JoinHandle<()>>>> = PerProcess::new();
    let mut abandoned = lock(ABANDONED.get());
    abandoned.retain(|thread| !thread.is_finished());
    if abandoned.len() >= MAX_ABANDONED {
        return Err(error!(
            Failed,
            "earlier PDFs are still being parsed. Try again later, or convert it with a program."
        ));
    }
    drop(abandoned);

    let waiting = Arc::new(());
    let caller = Arc::downgrade(&waiting);
    let (sender, receiver) = channel();
    let body = move || {
        let check = || if Weak::strong_count(&caller) > 0 { Ok(()) } else { Err(too_slow()) };
        let _ = sender.send(runtime::catch_panic(|| work(&check)));
    };
    let thread = Builder::new().name("toolhaft-pdf".into()).stack_size(STACK_BYTES).spawn(body);
    let thread = thread.map_err(|error| error!(Failed, "no thread could be started for it: {error}. Try again."))?;

    let deadline = Instant::now() + TIME_LIMIT;
    let error = loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
            Err(_) => break too_slow(),
        }
        if let Err(cancelled) = context.check() {
            break cancelled;
        }
    };
    lock(ABANDONED.get()).push(thread);
    Err(error)
}

fn too_slow() -> ToolError {
    error!(Timeout, "reading it took more than {TIME_LIMIT:?}. Give fewer `pages`, or convert it with a program.")
}

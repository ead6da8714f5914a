//! The async runtime, and a pool for work that blocks.
//!
//! No thread starts until a call needs one, and none of them takes the host's signals. A forked child starts its own.

mod panic;
mod pool;

use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

pub(crate) use panic::{catch_panic, panic_error, task_result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

pub use crate::os::spawn_thread;
use crate::os::{PerProcess, lock, signals};
use crate::outcome::{Result, ToolError, error};

const MAX_WORKERS: usize = 4;
/// A thread that tokio starts for its own blocking work ends after this long with nothing to do.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

static STATE: PerProcess<State> = PerProcess::new();

#[derive(Default)]
struct State {
    runtime: OnceLock<Runtime>,
    /// See [`on_one_worker`].
    #[cfg(feature = "mcp")]
    one_worker: OnceLock<Runtime>,
    /// Whoever is trying to start the runtime holds this lock.
    starting: Mutex<()>,
    started: Notify,
}

/// Starts the runtime, unless it runs already. After a failure, the next call tries again.
pub(crate) fn start() -> Result<&'static Handle> {
    let workers = || std::thread::available_parallelism().map(usize::from).unwrap_or(1).min(MAX_WORKERS);
    start_once(&STATE.get().runtime, workers)
}

/// Wraps `work`, so that the tasks which it spawns share one thread, in a runtime of their own.
///
/// That suits tasks which only pass messages to each other. With several workers, each step would wake another one for
/// nothing, which costs a call over a pipe a fifth of its time.
#[cfg(feature = "mcp")]
pub(crate) fn on_one_worker<F: Future>(work: F) -> Result<impl Future<Output = F::Output>> {
    let runtime = start_once(&STATE.get().one_worker, || 1)?;
    let mut work = Box::pin(work);
    Ok(std::future::poll_fn(move |context| {
        let _entered = runtime.enter();
        work.as_mut().poll(context)
    }))
}

fn start_once(slot: &'static OnceLock<Runtime>, workers: fn() -> usize) -> Result<&'static Handle> {
    if let Some(runtime) = slot.get() {
        return Ok(runtime.handle());
    }
    let state = STATE.get();
    let _starting = lock(&state.starting);
    if let Some(runtime) = slot.get() {
        return Ok(runtime.handle());
    }
    let built = build_outside_runtime(workers()).map_err(cannot_start_thread)?;
    let runtime = slot.get_or_init(|| built);
    state.started.notify_waiters();
    Ok(runtime.handle())
}

/// Tokio drops a runtime that it could not start, and that panics inside a host's own runtime. So there, ours is built
/// on another thread.
fn build_outside_runtime(workers: usize) -> io::Result<Runtime> {
    if Handle::try_current().is_err() {
        return build(workers);
    }
    let thread = std::thread::Builder::new().spawn(move || build(workers))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn build(workers: usize) -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_name("toolhaft")
        .thread_keep_alive(IDLE_TIMEOUT)
        .on_thread_start(signals::block_on_this_thread)
        .enable_all()
        .build()
}

/// The runtime, for code that is reached only after [`start`] has succeeded, such as a server's or a connection's.
pub(crate) fn handle() -> &'static Handle {
    start().expect("the runtime has been started")
}

fn cannot_start_thread(cause: io::Error) -> ToolError {
    error!(
        Failed,
        "the process is short of threads or file descriptors, so a thread could not be started: {cause}. Try again."
    )
}

fn abandoned() -> ToolError {
    error!(Cancelled, "the work was given up.")
}

/// Runs work that may block on a pool thread. If no thread can be had, this fails and the work never runs.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let runtime = start()?;
    let (sender, receiver) = oneshot::channel();
    let task = move || {
        let _entered = runtime.enter();
        let _ = sender.send(catch_panic(work));
    };
    pool::run(task).map_err(cannot_start_thread)?;
    receiver.await.unwrap_or_else(|_| Err(abandoned()))
}

/// Starts `work` on the runtime at once, and returns a future for its result. Dropping that future stops the work.
pub(crate) fn spawn_abortable<T: Send + 'static, F>(work: F) -> impl Future<Output = Result<T>> + use<T, F>
where
    F: Future<Output = Result<T>> + Send + 'static,
{
    let stop = CancellationToken::new();
    let stop_on_drop = stop.clone().drop_guard();
    let task = start().map(|runtime| runtime.spawn(stop.run_until_cancelled_owned(work)));
    async move {
        let _stop_on_drop = stop_on_drop;
        let finished = task?.await;
        task_result(finished.map(|result| result.unwrap_or_else(|| Err(abandoned()))))
    }
}

/// Waits until `deadline`, or for ever if that is `None`. Any executor can poll it.
///
/// There is no timer while the runtime cannot be started. A caller that has nothing else to wait for should call
/// [`start`] first, to get an error in place of a long wait.
pub(crate) async fn sleep_until(deadline: Option<Instant>) {
    let Some(deadline) = deadline else { return std::future::pending().await };
    // The rare paths are boxed, so that they do not enlarge every future that sleeps.
    let runtime = match start() {
        Ok(runtime) => runtime,
        Err(_) => Box::pin(wait_for_start()).await,
    };
    // A C host's exit handlers run after its thread-local storage has gone, and entering the runtime needs that.
    if Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
        let sleep = spawn_abortable(async move {
            tokio::time::sleep_until(deadline.into()).await;
            Ok(())
        });
        let _ = Box::pin(sleep).await;
        return;
    }
    let sleep = {
        let _entered = runtime.enter();
        tokio::time::sleep_until(deadline.into())
    };
    sleep.await;
}

/// Waits until some other call has managed to start the runtime.
async fn wait_for_start() -> &'static Handle {
    loop {
        let started = STATE.get().started.notified();
        if let Ok(runtime) = start() {
            return runtime;
        }
        started.await;
    }
}

/// Polls `future` inside our runtime if its caller has none, so that a Rust tool can always use tokio.
pub(crate) fn with_tokio<T>(mut future: impl Future<Output = Result<T>> + Unpin) -> impl Future<Output = Result<T>> {
    std::future::poll_fn(move |context| {
        let _entered = if Handle::try_current().is_ok() { None } else { Some(start()?.enter()) };
        Pin::new(&mut future).poll(context)
    })
}

/// Runs `future` to its end on this thread. Unlike tokio's own, this may be used on any thread, and starts none.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => woken.wait(),
        }
    }
}

/// Takes the place of parking the thread, which on macOS uses a semaphore that a forked child no longer has.
#[derive(Default)]
struct Woken {
    is_set: Mutex<bool>,
    was_set: Condvar,
}

impl Woken {
    fn wait(&self) {
        let waited = self.was_set.wait_while(lock(&self.is_set), |is_set| !*is_set);
        *waited.unwrap_or_else(PoisonError::into_inner) = false;
    }
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        *lock(&self.is_set) = true;
        self.was_set.notify_one();
    }
}

/// Gives freed memory back to the system every second, and never ends. Only a process that is all ours may do this.
///
/// Without it, a server with many clients would seem to grow although it holds no more.
#[cfg(feature = "cli")]
pub(crate) async fn keep_returning_memory() {
    loop {
        sleep_until(Some(Instant::now() + Duration::from_secs(1))).await;
        crate::os::release_free_memory();
    }
}

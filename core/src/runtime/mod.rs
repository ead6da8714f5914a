//! Toolhaft's threads. None starts until a call needs one, and none takes the host's signals.

mod pool;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Notify, oneshot};

pub use crate::os::spawn_thread;
use crate::os::{PerProcess, lock, signals};
use crate::outcome::{Result, ToolError, error};

static THREADS: PerProcess<Threads> = PerProcess::new();

#[derive(Default)]
struct Threads {
    runtime: OnceLock<Runtime>,
    /// Held by whoever is trying to start the runtime.
    starting: Mutex<()>,
    started: Notify,
}

/// Starts the runtime, unless it runs already. After a failure, the next use tries again.
pub(crate) fn start() -> Result<&'static Handle> {
    let threads = THREADS.get();
    if let Some(runtime) = threads.runtime.get() {
        return Ok(runtime.handle());
    }
    let _starting = lock(&threads.starting);
    if let Some(runtime) = threads.runtime.get() {
        return Ok(runtime.handle());
    }
    let built = build().map_err(unstarted)?;
    let runtime = threads.runtime.get_or_init(|| built);
    threads.started.notify_waiters();
    Ok(runtime.handle())
}

fn build() -> io::Result<Runtime> {
    let build = || {
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(workers).thread_name("toolhaft").thread_keep_alive(Duration::from_secs(2));
        builder.on_thread_start(signals::block_on_this_thread).enable_all().build()
    };
    if Handle::try_current().is_err() {
        return build();
    }
    // tokio drops a runtime that it could not start, and that panics inside a host's own runtime.
    let builder = std::thread::Builder::new().spawn(build)?;
    builder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// For code that is reached only after [`start`] has succeeded, such as a server's or a connection's.
pub(crate) fn handle() -> &'static Handle {
    start().expect("the runtime has been started")
}

fn unstarted(cause: io::Error) -> ToolError {
    error!(
        Failed,
        "the process is short of threads or file descriptors, so a thread could not be started: {cause}. Try again."
    )
}

/// Starts work that may block on a pool thread. After an error, it never runs.
fn spawn_blocking(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let runtime = start()?;
    let inside_runtime = move || {
        let _inside = runtime.enter();
        work();
    };
    pool::run(inside_runtime).map_err(unstarted)
}

/// Runs work that may block on a pool thread.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (done, result) = oneshot::channel();
    spawn_blocking(move || drop(done.send(without_panic(work))))?;
    result.await.unwrap_or_else(|_| Err(given_up()))
}

pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panicked(&*panic)))
}

fn given_up() -> ToolError {
    error!(Cancelled, "the work was given up.")
}

/// Starts work that needs the runtime. Dropping the result stops it.
pub(crate) fn on_our_threads<T: Send + 'static, F>(work: F) -> impl Future<Output = Result<T>> + use<T, F>
where
    F: Future<Output = Result<T>> + Send + 'static,
{
    let stop = tokio_util::sync::CancellationToken::new();
    let wanted = stop.clone().drop_guard();
    let task = start().map(|runtime| runtime.spawn(stop.run_until_cancelled_owned(work)));
    async move {
        let _wanted = wanted;
        joined(task?.await.map(|ended| ended.unwrap_or_else(|| Err(given_up()))))
    }
}

pub(crate) fn joined<T>(finished: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    finished.unwrap_or_else(|failure| {
        Err(failure.try_into_panic().map_or_else(|other| error!(Failed, "{other}."), |panic| panicked(&*panic)))
    })
}

pub(crate) fn panicked(panic: &(dyn std::any::Any + Send)) -> ToolError {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    error!(Failed, "internal error, which is a bug: {}.", message.unwrap_or("a panic"))
}

/// Never ends if `deadline` is `None`. Any executor can poll it.
///
/// There is no timer while the runtime cannot be started. Whoever has nothing else to wait for calls [`start`] first.
pub(crate) async fn sleep_until(deadline: Option<Instant>) {
    let Some(deadline) = deadline else { return std::future::pending().await };
    let runtime = match start() {
        Ok(runtime) => runtime,
        Err(_) => Box::pin(once_started()).await,
    };
    // A C host's exit handlers run after its thread-local storage has gone, and entering the runtime needs that.
    if Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
        let slept = on_our_threads(async move {
            tokio::time::sleep_until(deadline.into()).await;
            Ok(())
        });
        return drop(Box::pin(slept).await);
    }
    let timer = {
        let _inside = runtime.enter();
        tokio::time::sleep_until(deadline.into())
    };
    timer.await;
}

async fn once_started() -> &'static Handle {
    loop {
        let started = THREADS.get().started.notified();
        if let Ok(runtime) = start() {
            return runtime;
        }
        started.await;
    }
}

/// Lets a Rust tool use tokio even when its caller has no runtime.
pub(crate) fn with_tokio<T>(mut future: impl Future<Output = Result<T>> + Unpin) -> impl Future<Output = Result<T>> {
    std::future::poll_fn(move |context| {
        let _inside = if Handle::try_current().is_ok() { None } else { Some(start()?.enter()) };
        Pin::new(&mut future).poll(context)
    })
}

/// Unlike tokio's own, this may be used on any thread, and starts none.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = std::pin::pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}

/// For a long-lived program that is all ours. glibc keeps what each thread has freed, so under many
/// clients the process would seem to grow although it holds no more.
#[cfg(feature = "cli")]
pub(crate) async fn keep_returning_memory() {
    loop {
        sleep_until(Some(Instant::now() + Duration::from_secs(1))).await;
        crate::os::release_free_memory();
    }
}

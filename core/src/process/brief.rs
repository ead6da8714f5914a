//! Runs blocking work that usually takes microseconds. A thread for each piece would cost more than the work.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{PerProcess, lock, runtime};
use crate::outcome::Result;

/// Work that takes longer than this is slow, and more threads join in.
const PATIENCE: Duration = Duration::from_millis(2);

/// Waking the runtime for each result would cost a tenth of a `read`. So while more work waits, this many go together.
const BATCH: usize = 16;

static QUEUE: PerProcess<Mutex<Queue>> = PerProcess::new();

/// Hands a result to whoever waits for it.
type Delivery = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Box<dyn FnOnce() -> Delivery + Send>>,
    finished: Vec<Delivery>,
    /// How many pieces have been started.
    started: usize,
    threads: usize,
    /// Threads that have been called, and are not yet at work.
    coming: usize,
    is_watched: bool,
}

/// Like [`runtime::blocking`], but shares a thread with other such work, unless that turns out to be slow.
pub(crate) async fn brief<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (threads, (done, result)) = (runtime::start()?, oneshot::channel());
    let piece = || -> Delivery {
        let ended = runtime::without_panic(work);
        Box::new(move || drop(done.send(ended)))
    };
    {
        let mut queue = lock(QUEUE.get());
        if queue.threads == 0 {
            queue.add_thread()?;
        } else if !std::mem::replace(&mut queue.is_watched, true) {
            threads.spawn(watch(queue.started));
        }
        queue.waiting.push_back(Box::new(piece));
    }
    result.await.unwrap_or_else(|_| Err(runtime::given_up()))
}

impl Queue {
    fn add_thread(&mut self) -> Result<()> {
        runtime::spawn_blocking(drain)?;
        self.threads += 1;
        self.coming += 1;
        Ok(())
    }
}

fn drain() {
    let mut queue = lock(QUEUE.get());
    queue.coming -= 1;
    loop {
        let work = queue.waiting.pop_front();
        match work {
            Some(_) => queue.started += 1,
            None => queue.threads -= 1,
        }
        match queue.waiting.is_empty() || queue.finished.len() >= BATCH {
            true => deliver(queue),
            false => drop(queue),
        }
        let Some(delivery) = work.map(|work| work()) else { return };
        queue = lock(QUEUE.get());
        queue.finished.push(delivery);
    }
}

fn deliver(mut queue: MutexGuard<'_, Queue>) {
    let finished = std::mem::take(&mut queue.finished);
    drop(queue);
    finished.into_iter().for_each(|delivery| delivery());
}

/// Nothing waits for long behind a large file, or a disk that does not answer.
async fn watch(mut started: usize) {
    loop {
        runtime::sleep_until(Some(Instant::now() + PATIENCE)).await;
        let mut queue = lock(QUEUE.get());
        if queue.waiting.is_empty() {
            queue.is_watched = false;
            return;
        }
        let progress = queue.started - std::mem::replace(&mut started, queue.started);
        // While threads are still coming, it is the processor that is short.
        if progress <= queue.threads && queue.coming == 0 {
            // If no more can be started, those that are at work get to all of it in the end.
            let _ = (0..queue.threads.min(queue.waiting.len())).try_for_each(|_| queue.add_thread());
        }
        deliver(queue);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[test]
    fn work_that_blocks_holds_up_no_other_and_a_panic_fails_only_its_own() {
        let everyone = Arc::new(Barrier::new(20));
        let pieces: Vec<_> = (0..20)
            .map(|number| {
                let everyone = everyone.clone();
                runtime::handle().spawn(brief(move || {
                    everyone.wait();
                    assert_ne!(number, 7);
                    Ok(number)
                }))
            })
            .collect();
        let ended: Vec<_> = pieces.into_iter().map(|piece| runtime::block_on(piece).unwrap().ok()).collect();
        assert_eq!(ended, (0..20).map(|number| (number != 7).then_some(number)).collect::<Vec<_>>());
    }

    #[test]
    fn a_result_does_not_wait_for_the_work_after_it() {
        let everyone = Arc::new(Barrier::new(6));
        let meet = |everyone: Arc<Barrier>| runtime::handle().spawn(brief(move || Ok(everyone.wait())));
        let quick = runtime::handle().spawn(brief(|| Ok(1)));
        let stuck: Vec<_> = std::iter::repeat_n(everyone.clone(), 5).map(meet).collect();
        assert_eq!(runtime::block_on(quick).unwrap().unwrap(), 1);
        everyone.wait();
        assert!(stuck.into_iter().all(|piece| runtime::block_on(piece).unwrap().is_ok()));
    }
}

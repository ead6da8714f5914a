//! Searches all the files below a folder, in parallel and yet in path order.
//!
//! Threads take batches of files from one sorted walk, and stop taking them once enough matches are known. Every batch
//! that was taken is finished, so the results have no gaps.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::multiline::MAX_TEXT_BYTES;
use super::scan::{FileMatches, MatchLimits, Pattern, Scanner};
use crate::builtin::files::glob::Glob;
use crate::builtin::files::listing::{Skipped, git_note, may_lead_to_folder, walk_notes};
use crate::os::{is_shortage, lock};
use crate::outcome::Result;
use crate::text::count;
use crate::tool::ToolContext;
use crate::workspace::{Entry, Kind, ResolvedPath, Walk, Workspace};

const BATCH_SIZE: usize = 32;
const MAX_THREADS: usize = 12;

/// How many results a search needs before it may stop.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    Matches(usize),
    Files(usize),
}

/// What the threads of one search share.
pub(super) struct FolderSearch<'a> {
    workspace: &'a Workspace,
    context: &'a ToolContext,
    walk: Mutex<Walk<'a>>,
    glob: Option<Glob<'a>>,
    /// The limits for each file.
    limits: MatchLimits,
    goal: Goal,
    batches_taken: AtomicUsize,
    match_count: AtomicUsize,
    matching_files: AtomicUsize,
    unreadable_files: AtomicUsize,
    /// Whether the glob let any file through.
    has_searched_file: AtomicBool,
    binaries: Mutex<Skipped>,
    links: Mutex<Skipped>,
    too_large: Mutex<Skipped>,
}

/// Some consecutive entries of the walk. Batches are numbered in the walk's order.
struct Batch {
    number: usize,
    entries: Vec<Entry>,
}

/// A file that matches, with the number of its batch.
type MatchingFile = (usize, PathBuf, FileMatches);

impl<'a> FolderSearch<'a> {
    pub(super) fn new(
        workspace: &'a Workspace,
        context: &'a ToolContext,
        walk: Walk<'a>,
        glob: Option<Glob<'a>>,
        limits: MatchLimits,
        goal: Goal,
    ) -> Self {
        Self {
            workspace,
            context,
            walk: Mutex::new(walk),
            glob,
            limits,
            goal,
            batches_taken: 0.into(),
            match_count: 0.into(),
            matching_files: 0.into(),
            unreadable_files: 0.into(),
            has_searched_file: false.into(),
            binaries: Mutex::default(),
            links: Mutex::default(),
            too_large: Mutex::default(),
        }
    }

    /// Returns the files that match, in path order.
    pub(super) fn run(&self, pattern: &Pattern, context_lines: usize) -> Result<Vec<(PathBuf, FileMatches)>> {
        let work = |first| self.search_batches(Scanner::new(pattern.clone(), context_lines, self.context), first);
        let first = self.next_batch();
        // A tree that fits in one batch is not worth a thread.
        let mut threads = 1;
        if first.as_ref().is_some_and(|batch| batch.entries.len() == BATCH_SIZE) {
            threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        }
        let mut files = thread::scope(|scope| {
            let mut workers = Vec::new();
            for _ in 1..threads {
                // If a thread cannot be started, the others do its share.
                if let Ok(worker) = thread::Builder::new().spawn_scoped(scope, || work(self.next_batch())) {
                    workers.push(worker);
                }
            }
            let mut files = work(first);
            for worker in workers {
                files.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            files
        });
        self.context.check()?;
        lock(&self.walk).finish()?;
        files.sort_by_key(|(batch, ..)| *batch);
        Ok(files.into_iter().map(|(_, path, matches)| (path, matches)).collect())
    }

    fn next_batch(&self) -> Option<Batch> {
        let mut walk = lock(&self.walk);
        let has_enough = match self.goal {
            Goal::Matches(wanted) => self.match_count.load(Relaxed) >= wanted,
            Goal::Files(wanted) => self.matching_files.load(Relaxed) >= wanted,
        };
        if has_enough || self.context.is_cancelled() {
            return None;
        }
        let entries: Vec<_> = walk.by_ref().take(BATCH_SIZE).collect();
        if entries.is_empty() {
            return None;
        }
        // The number is taken while the walk is still locked, so that the numbers follow its order.
        Some(Batch { number: self.batches_taken.fetch_add(1, Relaxed), entries })
    }

    /// Does one thread's work. It searches `first`, and then takes more batches until there are none.
    fn search_batches(&self, mut scanner: Scanner<'_>, first: Option<Batch>) -> Vec<MatchingFile> {
        let mut files = Vec::new();
        let mut next = first;
        while let Some(batch) = next {
            let mut limits = self.limits;
            for entry in batch.entries {
                if limits.max_count == 0 {
                    break;
                }
                if let Some(matches) = self.search_entry(&mut scanner, &entry, limits) {
                    if let Goal::Matches(_) = self.goal {
                        limits.max_count -= matches.count;
                    }
                    files.push((batch.number, entry.path, matches));
                }
            }
            next = self.next_batch();
        }
        files
    }

    /// Returns the matches in `entry`, if it has any. What cannot be searched is remembered for the notes.
    fn search_entry(&self, scanner: &mut Scanner<'_>, entry: &Entry, limits: MatchLimits) -> Option<FileMatches> {
        let is_covered = || self.glob.as_ref().is_none_or(|glob| glob.covers(&entry.path));
        // Symlinks are mentioned only if nothing matches, and only those that might have led to a match.
        if entry.kind == Kind::Symlink
            && self.match_count.load(Relaxed) == 0
            && (is_covered() || may_lead_to_folder(self.workspace, &entry.path))
        {
            lock(&self.links).add(entry.path.clone());
        }
        if entry.kind != Kind::File || !is_covered() {
            return None;
        }
        self.has_searched_file.store(true, Relaxed);
        match entry.open().and_then(|file| scanner.scan(file, limits)) {
            Ok(matches) if matches.count > 0 => {
                self.match_count.fetch_add(matches.count, Relaxed);
                self.matching_files.fetch_add(1, Relaxed);
                return Some(matches);
            }
            Ok(matches) if matches.is_binary => lock(&self.binaries).add(entry.path.clone()),
            Ok(matches) if matches.is_too_large => lock(&self.too_large).add(entry.path.clone()),
            Ok(_) => {}
            Err(error) if is_shortage(&error) => lock(&self.walk).abort(error),
            Err(_) => {
                self.unreadable_files.fetch_add(1, Relaxed);
            }
        }
        None
    }

    /// Says what was not looked at, for a search that found nothing.
    pub(super) fn reasons_for_no_match(&self, start: &ResolvedPath, glob_text: &str) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(glob) = &self.glob
            && !self.has_searched_file.load(Relaxed)
        {
            notes.push("`glob` matches no file, so nothing was searched.".into());
            notes.extend(glob.advice(&start.shown));
        }
        notes.extend(git_note(&lock(&self.walk), glob_text));
        notes.extend(lock(&self.binaries).binary_note(self.workspace));
        notes.extend(lock(&self.links).link_note(self.workspace));
        notes
    }

    /// Says what the walk skipped, and how many files could not be read.
    pub(super) fn notes(&self, found_nothing: bool) -> Vec<String> {
        let mut notes = walk_notes(&lock(&self.walk), found_nothing);
        if let Some(names) = lock(&self.too_large).names(self.workspace) {
            notes.push(format!("Not searched, as past the {MAX_TEXT_BYTES} bytes that `multiline` takes: {names}."));
        }
        let unreadable = self.unreadable_files.load(Relaxed);
        if unreadable > 0 {
            notes.push(format!("{} could not be searched.", count(unreadable, "file")));
        }
        notes
    }
}

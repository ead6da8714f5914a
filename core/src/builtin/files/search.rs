//! `search`: finds lines in files, in parallel and yet in path order.
//!
//! Threads take batches of files from one sorted walk, and stop taking once enough matches are
//! known. Every batch that was taken is finished, so the results have no gaps.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use grep_regex::RegexMatcher;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Files;
use super::glob::Glob;
use super::listing::{
    Page, Skipped, filter, git_note, include_ignored_schema, may_lead_to_folder, nothing, offset_schema, start,
    walk_notes,
};
use super::scan::{Found, Scanner, Wanted, matcher};
use crate::builtin::{default, object};
use crate::os::is_shortage;
use crate::os::lock;
use crate::outcome::{Output, Result};
use crate::text::count;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Entry, Kind, Place, Walk, Workspace, failure};

const BATCH: usize = 32;
const MAX_THREADS: usize = 12;

pub(super) fn tool(files: &Arc<Files>) -> Tool {
    let properties = json!({
        "pattern": {"type": "string", "description": "A regular expression (ripgrep's syntax), matched within a line."},
        "path": {"type": "string", "description": "A file or folder."},
        "glob": {"type": "string", "description": "Only these files, such as *.{ts,tsx}. A leading ! excludes them."},
        "literal": {"type": "boolean", "description": "The pattern is plain text."},
        "ignore_case": {"type": "boolean"},
        "context": {"type": "integer", "minimum": 0, "maximum": 1000, "description": "Lines to show around each match."},
        "include_ignored": include_ignored_schema(),
        "offset": offset_schema(),
        "limit": {"type": "integer", "minimum": 1, "description": "Default 100."},
    });
    files.reading(
        ToolSpec::new(
            "search",
            "Search the text of files. Gives path:line:text, in path order.",
            object(&["pattern"], properties),
        ),
        run,
    )
}

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    include_ignored: bool,
    #[serde(default)]
    offset: usize,
    #[serde(default = "default::<100>")]
    limit: usize,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let matcher = matcher(&arguments.pattern, arguments.literal, arguments.ignore_case)?;
    let start = start(workspace, arguments.path.as_deref())?;
    let budget = workspace.limits.content_bytes();
    // One past the page tells whether there is more. No page can hold more matches than this.
    let most = arguments.offset.saturating_add(arguments.limit.min(budget / 32 + 1) + 1);
    let mut scanner = Scanner::new(matcher.clone(), arguments.context, context);
    let mut scan = |place: &Place, skip: usize, most: usize| {
        scanner
            .scan(workspace.open_file(place)?.0, Wanted { skip, most, bytes: budget })
            .map_err(|error| failure(&error, &place.shown))
    };

    let mut page = Page::new(arguments.limit, budget);
    let mut notes = Vec::new();
    if start.kind == Some(Kind::Dir) {
        let glob = arguments
            .glob
            .as_deref()
            .filter(|glob| !glob.is_empty())
            .map(|glob| Glob::new(glob, &start.path))
            .transpose()?;
        let walk = workspace.walk(&start, filter(arguments.include_ignored), usize::MAX)?;
        // For a later page, the threads only count. Its few files are then searched again for their text.
        let wanted = Wanted { skip: 0, most, bytes: if arguments.offset == 0 { budget } else { 0 } };
        let sweep = Sweep {
            walk: Mutex::new((walk, 0)),
            glob,
            wanted,
            matches: 0.into(),
            unread: 0.into(),
            has_covered_file: false.into(),
            binaries: Mutex::default(),
            links: Mutex::default(),
            workspace,
            context,
        };
        let files = sweep.run(&matcher, arguments.context)?;
        if files.is_empty() {
            notes = sweep.reasons_for_nothing(&start, arguments.glob.as_deref().unwrap_or_default());
        }
        notes.extend(sweep.notes(files.is_empty()));
        let mut before = 0;
        for (path, found) in files {
            let skip = arguments.offset.saturating_sub(before);
            let (count, place) = (found.count, Place { shown: workspace.show(&path), path, kind: Some(Kind::File) });
            if count > skip {
                let found =
                    if arguments.offset == 0 { found } else { scan(&place, skip, most - before.min(most - 1))? };
                if !add_matches(&mut page, &place.shown, &found, skip, arguments.context) {
                    break;
                }
            }
            before += count;
        }
    } else {
        let found = scan(&start, arguments.offset, most)?;
        add_matches(&mut page, &start.shown, &found, arguments.offset, arguments.context);
        notes.extend(found.is_binary.then(|| format!("{} is a binary file, so it was not searched.", start.shown)));
    }
    let notes = page.next_page_note(arguments.offset).into_iter().chain(notes);
    let text = if page.items.is_empty() { nothing("matches", arguments.offset) } else { page.text };
    Ok(Output::new(json!({"matches": page.items, "has_more": page.has_more})).with_text(text).with_notes(notes))
}

/// Whether the page has room for more.
fn add_matches(page: &mut Page, path: &str, found: &Found, skip: usize, around: usize) -> bool {
    let mut shown = 0;
    for (index, &number) in found.kept.iter().enumerate() {
        // The text shows each line once, as grep does, so a match's context stops short of the next match.
        let next = found.kept.get(index + 1).copied().unwrap_or(u64::MAX);
        let near = |reach: u64| found.lines.range(number.saturating_sub(reach)..=number + reach);
        let mut reach = around as u64;
        // A page's first match always gets in, so it gives up context until it fits.
        let size = |reach| item(path, found, number, reach).to_string().len() + near(reach).count() * (path.len() + 8);
        while page.items.is_empty() && reach > 0 && !page.fits(size(reach)) {
            reach = reach * 3 / 4;
        }
        let mut lines = Vec::new();
        for (&at, line) in near(reach).filter(|(at, _)| **at < next) {
            if at > shown {
                let is_apart = around > 0 && (shown == 0 || at > shown + 1) && !page.items.is_empty();
                let mark = if at == number { ':' } else { '-' };
                lines.extend((is_apart && lines.is_empty()).then(|| "--".to_owned()));
                lines.push(format!("{path}{mark}{at}{mark}{line}"));
                shown = at;
            }
        }
        let (item, text) = (item(path, found, number, reach), lines.join("\n"));
        let overhead = item.to_string().len().saturating_sub(text.len()) + 1;
        if !page.push(item, &text, overhead) {
            return false;
        }
    }
    page.has_more = skip + found.kept.len() < found.count;
    !page.has_more
}

/// The match at line `number`, with `reach` lines on each side.
fn item(path: &str, found: &Found, number: u64, reach: u64) -> Value {
    let side = |range| found.lines.range(range).map(|(_, line)| line.as_str()).collect::<Vec<_>>();
    let (before, after) = (side(number.saturating_sub(reach)..number), side(number + 1..number + 1 + reach));
    json!({"path": path, "line": number, "text": found.lines[&number], "before": before, "after": after})
}

struct Sweep<'a> {
    /// With the number of batches taken from it.
    walk: Mutex<(Walk<'a>, usize)>,
    glob: Option<Glob<'a>>,
    wanted: Wanted,
    matches: AtomicUsize,
    unread: AtomicUsize,
    /// Whether the glob let any file through.
    has_covered_file: AtomicBool,
    binaries: Mutex<Skipped>,
    links: Mutex<Skipped>,
    workspace: &'a Workspace,
    context: &'a ToolContext,
}

impl Sweep<'_> {
    /// The files that match, in path order.
    fn run(&self, matcher: &RegexMatcher, around: usize) -> Result<Vec<(PathBuf, Found)>> {
        let work = |first| self.work(Scanner::new(matcher.clone(), around, self.context), first);
        let mut files = std::thread::scope(|scope| {
            let first = self.next_batch();
            let is_small = first.as_ref().is_none_or(|(_, entries)| entries.len() < BATCH);
            let threads = if is_small {
                1
            } else {
                std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
            };
            let helpers: Vec<_> = (1..threads)
                .filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, || work(self.next_batch())).ok())
                .collect();
            let mut files = work(first);
            for helper in helpers {
                files.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            files
        });
        self.context.check()?;
        lock(&self.walk).0.finish()?;
        files.sort_by_key(|(batch, ..)| *batch);
        Ok(files.into_iter().map(|(_, path, found)| (path, found)).collect())
    }

    fn next_batch(&self) -> Option<(usize, Vec<Entry>)> {
        let (walk, taken) = &mut *lock(&self.walk);
        if self.matches.load(Relaxed) >= self.wanted.most || self.context.is_cancelled() {
            return None;
        }
        let entries: Vec<_> = walk.take(BATCH).collect();
        *taken += 1;
        (!entries.is_empty()).then_some((*taken, entries))
    }

    fn work(&self, mut scanner: Scanner<'_>, first: Option<(usize, Vec<Entry>)>) -> Vec<(usize, PathBuf, Found)> {
        let mut files = Vec::new();
        for (batch, entries) in first.into_iter().chain(std::iter::from_fn(|| self.next_batch())) {
            let mut wanted = self.wanted;
            for entry in entries {
                if wanted.most == 0 || !self.admit(&entry) {
                    continue;
                }
                match entry.open().and_then(|file| scanner.scan(file, wanted)) {
                    Ok(found) if found.count > 0 => {
                        self.matches.fetch_add(found.count, Relaxed);
                        wanted.most -= found.count;
                        files.push((batch, entry.path, found));
                    }
                    Ok(found) if found.is_binary => lock(&self.binaries).add(entry.path),
                    Ok(_) => {}
                    Err(error) if is_shortage(&error) => lock(&self.walk).0.abort(error),
                    Err(_) => drop(self.unread.fetch_add(1, Relaxed)),
                }
            }
        }
        files
    }

    /// Whether to search `entry`. A symlink that might have led to a match is remembered.
    fn admit(&self, entry: &Entry) -> bool {
        let is_covered = || self.glob.as_ref().is_none_or(|glob| glob.covers(&entry.path));
        let is_link = entry.kind == Kind::Symlink && self.matches.load(Relaxed) == 0;
        if is_link && (is_covered() || may_lead_to_folder(self.workspace, &entry.path)) {
            lock(&self.links).add(entry.path.clone());
        }
        let is_admitted = entry.kind == Kind::File && is_covered();
        if is_admitted {
            self.has_covered_file.store(true, Relaxed);
        }
        is_admitted
    }

    /// What was not looked at, for a search that found nothing.
    fn reasons_for_nothing(&self, start: &Place, glob_text: &str) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(glob) = self.glob.as_ref().filter(|_| !self.has_covered_file.load(Relaxed)) {
            notes.push("`glob` matches no file, so nothing was searched.".into());
            notes.extend(glob.advice(&start.shown));
        }
        notes.extend(git_note(&lock(&self.walk).0, glob_text));
        notes.extend(lock(&self.binaries).binary_note(self.workspace));
        notes.extend(lock(&self.links).link_note(self.workspace));
        notes
    }

    fn notes(&self, found_nothing: bool) -> Vec<String> {
        let unread = Some(self.unread.load(Relaxed)).filter(|unread| *unread > 0);
        let mut notes = walk_notes(&lock(&self.walk).0, found_nothing);
        notes.extend(unread.map(|unread| format!("{} could not be searched.", count(unread, "file"))));
        notes
    }
}

//! Finds the keeper's descendants in /proc.
//!
//! As a subreaper, the keeper stays the ancestor of every process that its command starts, whatever sessions and groups
//! they make.

use core::mem::MaybeUninit;

use crate::sys::{self, CLOSE, GETDENTS, GETPID, KILL, LSEEK};

/// The most processes that one signal is sent to. Any others are reached in the later rounds of KILL.
const MAX_PROCESSES: usize = 16 * 1024;

pub struct Tree {
    /// The open folder /proc.
    proc: i32,
    keeper: i32,
}

#[derive(Default)]
pub struct Usage {
    /// Processes and threads together.
    pub tasks: u64,
    /// Pages that are in memory.
    pub pages: u64,
}

/// What /proc says about one process.
struct Stat {
    parent: i32,
    usage: Usage,
}

impl Tree {
    pub fn open() -> Self {
        Self { proc: open_or_give_up(-1, b"/proc\0"), keeper: sys::int_call(GETPID, []) as i32 }
    }

    /// Sends `signal` to every descendant.
    pub fn signal(&self, signal: i32) {
        self.signal_branches(signal, &|_| true);
    }

    /// Sends `signal` to each child that `is_wanted`, and to its descendants. Returns how many that were.
    // If this were inlined, its large stack frame would be touched page by page at every start.
    #[inline(never)]
    pub fn signal_branches(&self, signal: i32, is_wanted: &dyn Fn(i32) -> bool) -> usize {
        // All are found before any is signalled, since a death in between would break a chain of parents.
        let mut found = [MaybeUninit::<i32>::uninit(); MAX_PROCESSES];
        let mut count = 0;
        for_each_numbered_entry(self.proc, |process| {
            if let Some(slot) = found.get_mut(count)
                && self.branch_of(process).is_some_and(is_wanted)
            {
                slot.write(process);
                count += 1;
            }
        });
        for process in found.iter().take(count) {
            // SAFETY: the first `count` were written above.
            sys::int_call(KILL, [unsafe { process.assume_init() }, signal]);
        }
        count
    }

    /// What all descendants use together.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        self.for_each_descendant(|_, usage| {
            total.tasks += usage.tasks;
            total.pages += usage.pages;
        });
        total
    }

    /// The memory of all descendants, with each page divided among the processes that share it.
    pub fn proportional_bytes(&self, page_bytes: u64) -> u64 {
        let mut total = 0;
        self.for_each_descendant(|process, usage| {
            // A process can forbid others to read that figure, and then all its pages count.
            total += self.proportional_kilobytes(process).map_or(usage.pages * page_bytes, |size| size * 1024);
        });
        total
    }

    fn for_each_descendant(&self, mut visit: impl FnMut(i32, Usage)) {
        for_each_numbered_entry(self.proc, |process| {
            if let Some(Stat { parent, usage }) = self.stat(process)
                && (parent == self.keeper || self.branch_of(parent).is_some())
            {
                visit(process, usage);
            }
        });
    }

    /// The keeper's child that `process` is or descends from, if there is one.
    fn branch_of(&self, mut process: i32) -> Option<i32> {
        for _ in 0..MAX_PROCESSES {
            match self.stat(process)?.parent {
                parent if parent == self.keeper => return Some(process),
                parent if parent > 1 => process = parent,
                _ => break,
            }
        }
        None
    }

    /// Reads the start of a process's file into `buffer`. `path` is ten zeroes, a slash, the file's name and a NUL.
    fn read<'a>(&self, process: i32, path: &mut [u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // The id's digits are written from right to left, and the path starts at the last one written.
        let (mut start, mut rest) = (10, process);
        while rest > 0 {
            start -= 1;
            *path.get_mut(start)? = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        let file = open_or_give_up(self.proc, path.get(start..)?);
        let length = sys::read(file, buffer);
        sys::int_call(CLOSE, [file]);
        buffer.get(..usize::try_from(length).ok()?)
    }

    fn proportional_kilobytes(&self, process: i32) -> Option<u64> {
        let mut path = *b"0000000000/smaps_rollup\0";
        let mut buffer = [0; 512];
        let text = self.read(process, &mut path, &mut buffer)?;
        // The third line is "Pss:", spaces, a number and "kB".
        let line = text.split(|byte| *byte == b'\n').nth(2)?;
        Some(parse_number(line.rsplit(|byte| *byte == b' ').nth(1)?)? as u64)
    }

    fn stat(&self, process: i32) -> Option<Stat> {
        let mut path = *b"0000000000/stat\0";
        let mut buffer = [0; 512];
        let line = self.read(process, &mut path, &mut buffer)?;

        // The line is "pid (name) state parent ...", and the name may hold anything.
        let after_name = line.rsplit(|byte| *byte == b')').next()?;
        let mut fields = after_name.split(|byte| *byte == b' ');
        // In the numbering of proc(5), these are fields 4, 20 and 24.
        let parent = parse_number(fields.nth(2)?)?;
        let tasks = parse_number(fields.nth(15)?)? as u64;
        let pages = parse_number(fields.nth(3)?)? as u64;
        Some(Stat { parent, usage: Usage { tasks, pages } })
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        sys::int_call(CLOSE, [self.proc]);
    }
}

/// A keeper that may open no more files would find no processes, and take that for an empty tree.
fn open_or_give_up(folder: i32, name: &[u8]) -> i32 {
    const TOO_MANY_OPEN_FILES: i32 = -24;
    match sys::open(folder, name) {
        TOO_MANY_OPEN_FILES => sys::give_up(),
        result => result,
    }
}

/// Visits the entries of an open folder whose names are numbers.
#[inline(never)]
pub fn for_each_numbered_entry(folder: i32, mut visit: impl FnMut(i32)) {
    let mut buffer = [0u8; 4096];
    sys::int_call(LSEEK, [folder, 0, 0]);
    loop {
        // SAFETY: the address and length are the buffer's.
        let length = unsafe { sys::call(GETDENTS, [folder as usize, buffer.as_mut_ptr() as usize, buffer.len()]) };
        if length <= 0 {
            return;
        }
        let mut entries = buffer.get(..length as usize).unwrap_or_default();
        // An entry has its length at byte 16 and its name from byte 19.
        while let Some([low, high, _, name @ ..]) = entries.get(16..) {
            if let Some(number) = name.split(|byte| *byte == 0).next().and_then(parse_number) {
                visit(number);
            }
            let entry_length = u16::from_ne_bytes([*low, *high]);
            entries = entries.get(usize::from(entry_length)..).unwrap_or_default();
        }
    }
}

fn parse_number(digits: &[u8]) -> Option<i32> {
    let mut number = 0i32;
    for digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        number = number.wrapping_mul(10).wrapping_add(i32::from(digit - b'0'));
    }
    Some(number)
}

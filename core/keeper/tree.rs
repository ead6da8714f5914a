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
        Self { proc: sys::open(-1, b"/proc\0"), keeper: sys::int_call(GETPID, []) as i32 }
    }

    /// Sends `signal` to every descendant.
    // If this were inlined, its large stack frame would be touched page by page at every start.
    #[inline(never)]
    pub fn signal(&self, signal: i32) {
        // All are found before any is signalled, since a death in between would break a chain of parents.
        let mut found = [MaybeUninit::<i32>::uninit(); MAX_PROCESSES];
        let mut count = 0;
        for_each_numbered_entry(self.proc, |process| {
            if let Some(slot) = found.get_mut(count)
                && self.contains(process)
            {
                slot.write(process);
                count += 1;
            }
        });
        for process in found.iter().take(count) {
            // SAFETY: the first `count` were written above.
            sys::int_call(KILL, [unsafe { process.assume_init() }, signal]);
        }
    }

    /// What all descendants use together.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        for_each_numbered_entry(self.proc, |process| {
            if let Some(Stat { parent, usage }) = self.stat(process)
                && (parent == self.keeper || self.contains(parent))
            {
                total.tasks += usage.tasks;
                total.pages += usage.pages;
            }
        });
        total
    }

    /// Whether `process` descends from the keeper.
    fn contains(&self, mut process: i32) -> bool {
        for _ in 0..MAX_PROCESSES {
            match self.stat(process).map(|stat| stat.parent) {
                Some(parent) if parent == self.keeper => return true,
                Some(parent) if parent > 1 => process = parent,
                _ => break,
            }
        }
        false
    }

    fn stat(&self, process: i32) -> Option<Stat> {
        // The id's digits are written from right to left, and the path starts at the last one written.
        let mut path = *b"0000000000/stat\0";
        let (mut start, mut rest) = (10, process);
        while rest > 0 {
            start -= 1;
            *path.get_mut(start)? = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        let file = sys::open(self.proc, path.get(start..)?);
        let mut buffer = [0; 512];
        let length = sys::read(file, &mut buffer);
        sys::int_call(CLOSE, [file]);
        let line = buffer.get(..usize::try_from(length).ok()?)?;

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

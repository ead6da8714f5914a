//! Checks that a snapshot's log is refused or survives being written anew, and that a wrong mark is refused.
//!
//! The input is the log, whose pack holds 16 bytes. If it has one line, it is tried as the end of a mark.

#![no_main]

mod support;

use std::fs;
use std::io::ErrorKind;
use std::sync::LazyLock;

use futures_lite::future::block_on;
use serde_json::json;
use toolhaft::{ErrorCode, Settings, Toolkit, fuzzing};

static KIT: LazyLock<Toolkit> = LazyLock::new(|| {
    let settings = json!({"toolsets": ["files"], "roots": [support::folder().join("root")]});
    Toolkit::new(Settings::from_json(settings).unwrap()).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.contains(&b'\n') {
        a_log_is_refused_or_reads_back(input);
    } else if let Ok(text) = str::from_utf8(input) {
        a_mark_gives_no_change_that_was_not_made(text);
    }
});

fn a_log_is_refused_or_reads_back(log: &[u8]) {
    let folder = support::folder().join("snapshot");
    fs::create_dir_all(folder.join("large")).unwrap();
    fs::write(folder.join("pack.0"), [0; 16]).unwrap();
    let file = folder.join("listing");
    fs::write(&file, log).unwrap();
    match fuzzing::rewrite_snapshot_log(&folder) {
        Ok(entries) => {
            let first = fs::read(&file).unwrap();
            // A batch that a crash has cut short counts for nothing.
            fs::write(&file, [&first[..], b"{\"forget\":\"/r\"}\n{\"saved\":"].concat()).unwrap();
            assert_eq!(fuzzing::rewrite_snapshot_log(&folder).unwrap(), entries);
            assert_eq!(fs::read(&file).unwrap(), first);
        }
        Err(error) => assert!(matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::NotFound), "{error}"),
    }
    fs::remove_dir_all(folder).unwrap();
}

fn a_mark_gives_no_change_that_was_not_made(end: &str) {
    let real = KIT.checkpoint();
    let start: String = real.split_inclusive('_').take(2).collect();
    for mark in [end.to_owned(), start + end] {
        match block_on(KIT.changes(Some(&mark))) {
            Ok(changes) => assert!(changes.is_empty() && mark.starts_with("mark_"), "{mark}"),
            Err(error) => assert!(matches!(error.code(), ErrorCode::InvalidArguments | ErrorCode::NotFound), "{error}"),
        }
    }
}

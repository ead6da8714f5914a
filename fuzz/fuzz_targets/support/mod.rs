//! What the targets share. libfuzzer-sys aborts from its panic hook, so a panic that Toolhaft would catch is found too.

use std::path::Path;
use std::sync::OnceLock;

use tempfile::TempDir;

/// This process's own folder, which is also its home. The first call must come before any thread starts.
pub fn folder() -> &'static Path {
    static FOLDER: OnceLock<TempDir> = OnceLock::new();
    extern "C" fn remove() {
        if let Some(folder) = FOLDER.get() {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
    let make = || {
        let folder = TempDir::with_prefix("toolhaft-fuzz-").unwrap();
        std::fs::create_dir(folder.path().join("root")).unwrap();
        // SAFETY: no other thread reads the environment yet, and `remove` only reads a static.
        unsafe {
            for name in ["HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
                std::env::set_var(name, folder.path());
            }
            libc::atexit(remove);
        }
        folder
    };
    FOLDER.get_or_init(make).path()
}

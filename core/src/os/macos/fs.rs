//! What differs about files on macOS.

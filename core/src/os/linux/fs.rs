//! What differs about files on Linux.

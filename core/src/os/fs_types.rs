//! What is known about a file, in the same types on every platform.

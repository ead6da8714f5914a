//! The user on Unix: private folders, finding a program, and the bytes of a path.

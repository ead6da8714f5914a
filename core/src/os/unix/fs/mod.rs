//! Files on Unix: opening without following links, metadata, listing, renaming, linking, creating and locking.

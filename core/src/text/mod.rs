//! Encodings, line endings, matching, diffs and patches. Nothing here opens a file.
//!
//! A change goes bytes → [`Document`] → a new string ([`replace`], [`patch::apply`]) →
//! [`Document::save`], which gives back the old bytes wherever the text did not change.

mod adapt;
mod diff;
mod document;
mod edit;
mod encoding;
mod indent;
mod lines;
mod loose;
mod margin;
pub(crate) mod patch;
mod respell;
mod rewrite;
mod stream;
mod surrogates;
mod terminal;
mod words;

pub(crate) use diff::unified_diff;
pub(crate) use document::Document;
pub(crate) use edit::replace;
pub(crate) use encoding::Format;
pub(crate) use rewrite::{keep_endings, with_endings};
pub(crate) use stream::TextStream;
pub(crate) use surrogates::replace_lone_surrogates;
pub(crate) use terminal::Cleaner;
pub(crate) use words::{clip, count, cut_middle, did_you_mean, fold_name, is_padding, join_ends};

#[cfg(test)]
mod intent;
#[cfg(test)]
mod properties;

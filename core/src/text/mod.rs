//! Encodings, line endings, matching, diffs, patches, notebooks and PDFs. Nothing here opens a file.
//!
//! A change takes three steps. [`Document::open`] decodes a file's bytes, [`replace`] or [`patch::apply()`] makes the
//! new text, and [`Document::save`] encodes it, with the old bytes wherever the text did not change.
//!
//! A model seldom copies a file's lines exactly, so old lines may match *loosely*: apart from indentation, trailing
//! space, typographic punctuation and the Unicode form. Throughout this module, `given` is a line as the caller wrote
//! it and `found` is the same line as the file has it. The parts of a loose change are, in order:
//!
//! 1. [`fold`] reduces a line to the form in which lines are compared.
//! 2. [`loose`] finds an edit's old text, and [`patch`] finds a hunk's.
//! 3. [`indent`] learns how the caller's indentation maps to the file's, after [`margin`] has dealt with an edit that
//!    starts partway along a line.
//! 4. [`adapt`] gives the new lines that indentation and, through [`respell`], the file's punctuation.
//! 5. [`rewrite`] puts them in place with the right line endings.

mod adapt;
mod diff;
mod document;
mod edit;
mod encoding;
mod fold;
mod git_diff;
mod guess;
mod indent;
mod insert;
mod lines;
mod loose;
mod margin;
mod messages;
mod nearest;
mod notebook;
pub(crate) mod patch;
#[cfg(feature = "pdf")]
pub(crate) mod pdf;
mod respell;
mod rewrite;
mod stream;
mod surrogates;
mod terminal;

pub(crate) use diff::unified_diff;
pub(crate) use document::Document;
pub(crate) use edit::{Replaced, occurs, replace};
pub(crate) use encoding::Format;
pub(crate) use fold::{fold_name, is_padding};
pub(crate) use git_diff::{Blob, GitMode, git_diff, git_rename};
pub(crate) use insert::insert_lines;
pub(crate) use messages::{clip, count, cut_middle, did_you_mean, fair_shares, join_ends};
pub(crate) use notebook::Notebook;
pub(crate) use rewrite::{keep_endings, with_endings};
pub(crate) use stream::TextStream;
pub(crate) use surrogates::replace_lone_surrogates;
pub(crate) use terminal::TerminalCleaner;

/// Called now and then during long work, which stops if it fails.
pub(crate) type Check<'a> = &'a dyn Fn() -> crate::outcome::Result<()>;

#[cfg(test)]
mod intent;
#[cfg(test)]
mod properties;

//! Takes the text out of a PDF, one page at a time.
//!
//! `hayro-syntax` parses the file, and `hayro-cmap` the fonts' character maps. The crates that go on to extract text
//! are several times their size, so the last steps are here:
//!
//! 1. [`screen`] and [`stream`] put a limit on everything that is decompressed.
//! 2. [`content`] and [`state`] run a page's drawing operators, to learn where each glyph goes.
//! 3. [`font`] and [`encoding`] say which characters a glyph stands for.
//! 4. [`layout`] puts spaces and line ends between the glyphs, and [`page`] says what may be missing.

mod content;
mod encoding;
mod font;
mod layout;
mod page;
mod screen;
mod state;
mod stream;

use hayro_syntax::{DecryptionError, LoadPdfError};

use super::Check;
use crate::outcome::{Result, ToolError, error};
use content::Interpreter;

pub(crate) struct Pdf(hayro_syntax::Pdf);

impl Pdf {
    /// Parses the file's structure. The parser recurses, so this and [`Self::reader`] need a large stack.
    pub(crate) fn open(mut bytes: Vec<u8>, check: Check<'_>) -> Result<Self> {
        screen::prepare(&mut bytes, check)?;
        match hayro_syntax::Pdf::new(bytes) {
            Ok(pdf) if !pdf.pages().is_empty() => Ok(Self(pdf)),
            Ok(_) | Err(LoadPdfError::Invalid) => Err(error!(
                Unsupported,
                "this PDF is damaged or cut short, and no page of it can be found. Get another copy."
            )),
            Err(LoadPdfError::Decryption(DecryptionError::PasswordProtected)) => {
                Err(error!(Unsupported, "this PDF is encrypted, and needs a password. Ask for a copy without one."))
            }
            Err(LoadPdfError::Decryption(_)) => {
                Err(error!(Unsupported, "this PDF is encrypted in a way that is not known. Ask for a plain copy."))
            }
        }
    }

    pub(crate) fn page_count(&self) -> usize {
        self.0.pages().len()
    }

    /// Returns a function from a page's number, counted from 1, to its lines. It reuses fonts from page to page.
    pub(crate) fn reader<'a>(&'a self, check: Check<'a>) -> impl FnMut(usize) -> Result<String> + 'a {
        let mut interpreter = Interpreter::new(check);
        move |number| {
            let text = interpreter.read_page(&self.0.pages()[number - 1]);
            text.map_err(|error| error.within(format_args!("page {number}")))
        }
    }
}

fn too_large(what: &str, limit: usize) -> ToolError {
    error!(
        TooLarge,
        "{what} would take more than {limit} bytes. Give other `pages`, or convert the PDF with a program."
    )
}

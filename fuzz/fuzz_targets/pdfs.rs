//! Checks that a PDF gives whole lines of text or a clear error, and that no page depends on those read before it.
//!
//! The input is a PDF. Or it is a font's dictionary, a stream that the font may refer to as `6 0 R`, and a page's
//! operators, with the line `====` between them. A valid file is then made around those, so that mutations get further.

#![no_main]

use memchr::memmem;
use toolhaft::{ErrorCode, ToolError, fuzzing};

const DIVIDER: &[u8] = b"\n====\n";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = made_from_parts(input).unwrap_or_else(|| input.into());
    let pages = match fuzzing::pdf_pages(&file, false) {
        Ok(pages) => pages,
        Err(error) => return check_error(&error),
    };
    assert_eq!(format!("{pages:?}"), format!("{:?}", fuzzing::pdf_pages(&file, true).unwrap()));
    for page in pages {
        match page {
            // The lines of all pages are counted together, and a NUL would make them pass for binary data.
            Ok(text) => assert!(text.ends_with('\n') && !text.contains(['\0', '\r']), "{text:?}"),
            Err(error) => check_error(&error),
        }
    }
});

fn check_error(error: &ToolError) {
    assert!(matches!(error.code(), ErrorCode::Unsupported | ErrorCode::TooLarge), "{error}");
}

/// Makes a file of two pages. The second draws the same operators as the first, but through a form.
fn made_from_parts(input: &[u8]) -> Option<Vec<u8>> {
    let (font, rest) = split(input)?;
    let (font_stream, operators) = split(rest)?;
    let objects = [
        b"<</Type/Catalog/Pages 2 0 R>>".to_vec(),
        b"<</Type/Pages/Kids[3 0 R 4 0 R]/Resources<</Font<</F 5 0 R>>/XObject<</X 7 0 R>>>>>>".to_vec(),
        b"<</Type/Page/Parent 2 0 R/Contents 7 0 R>>".to_vec(),
        b"<</Type/Page/Parent 2 0 R/Contents 8 0 R>>".to_vec(),
        font.to_vec(),
        stream(font_stream),
        stream(operators),
        stream(b"/X Do"),
    ];
    let mut file = b"%PDF-1.4\n".to_vec();
    let mut index = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (number, object) in (1..).zip(&objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
    }
    index += &format!("trailer\n<</Size {}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", objects.len() + 1, file.len());
    file.extend(index.bytes());
    Some(file)
}

fn split(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memmem::find(input, DIVIDER)?;
    Some((&input[..at], &input[at + DIVIDER.len()..]))
}

fn stream(data: &[u8]) -> Vec<u8> {
    [format!("<</Length {}>>stream\n", data.len()).as_bytes(), data, b"\nendstream"].concat()
}

//! Inserts whole lines after a numbered line, for the `edit` tool.

use super::encoding::Format;
use super::lines::lines;
use super::messages::count;
use crate::outcome::{Result, error};

/// Puts the lines of `new` after the first `after` lines of `text`. Returns the result, and how many lines it gained.
///
/// An empty `new` is one empty line. Each new line ends like the line before it, or at the top like the first line.
pub(crate) fn insert_lines(text: &str, format: Format, after: usize, new: &str) -> Result<(String, usize)> {
    let mut ending = if new.contains("\r\n") { "\r\n" } else { "\n" };
    let (mut passed, mut offset) = (0, 0);
    let mut lacks_ending = false;
    for line in lines(text, format.cr_lines).take(after.max(1)) {
        if !line.ending.is_empty() {
            ending = line.ending;
        }
        if passed < after {
            passed += 1;
            offset += line.body.len() + line.ending.len();
            lacks_ending = line.ending.is_empty();
        }
    }
    if passed < after {
        return Err(error!(
            InvalidArguments,
            "`insert_line` is past the end of the file, which has {}. Give {passed} to append.",
            count(passed, "line")
        ));
    }

    let mut result = String::with_capacity(text.len() + new.len());
    result.push_str(&text[..offset]);
    if lacks_ending {
        result.push_str(ending);
    }
    let mut inserted = 0;
    for line in lines(if new.is_empty() { "\n" } else { new }, format.cr_lines) {
        result.extend([line.body, ending]);
        inserted += 1;
    }
    result.push_str(&text[offset..]);
    Ok((result, inserted))
}

//! Reads a file's name from a header line of a patch.
//!
//! Diff programs put a suffix after the name, which is a date or a note, and models put decoration around it. All of
//! these name `a/my notes.txt`:
//!
//! ```text
//! --- a/my notes.txt  2024-05-06 07:08:09 +0200
//! --- a/my notes.txt (working copy)
//! --- **`a/my notes.txt`**
//! --- "a/my\040notes.txt"
//! ```
//!
//! A name may itself hold spaces and digits, so a suffix is taken off only if it has a known form.

use crate::text::is_padding;

/// What follows `---` or `+++`.
pub(super) struct Label {
    pub(super) name: String,
    /// The suffix says that there is no such file on this side of the diff.
    pub(super) is_absent: bool,
}

impl Label {
    pub(super) fn read(field: &str) -> Self {
        let field = field.trim_start();
        let (name, suffix) = match field.split_once('\t') {
            // A tab and a date show that a program wrote the line, so the name has no decoration.
            Some((name, suffix)) if suffix.contains(':') => (name.trim_matches(is_padding), suffix),
            Some((name, suffix)) => (strip_decoration(name), suffix),
            None => split_suffix(field),
        };
        let is_quoted = field.starts_with('"') && field.matches('"').count() > 1;
        let name = if is_quoted { unquote(field) } else { name.to_owned() };
        let suffix = suffix.trim();
        Self { name, is_absent: ["(nonexistent)", "(revision 0)"].contains(&suffix) || is_epoch(suffix) }
    }
}

/// The name after a marker such as `*** Add File:`.
pub(crate) fn marked_name(field: &str) -> String {
    split_suffix(field).0.to_owned()
}

/// Whether `name` is read back unchanged if it is written without quotes.
pub(in crate::text) fn is_bare_name(name: &str) -> bool {
    split_suffix(name).0 == name
}

/// Takes off padding, a repeated marker, Markdown's stars and backticks, quotes, and a sentence's punctuation. These
/// may be nested, so it repeats until nothing changes.
pub(super) fn strip_decoration(mut name: &str) -> &str {
    loop {
        let mut bare = name.trim_matches(|c| is_padding(c) || c == '*').trim_end_matches([',', ';', ':']);
        for marker in [" @@", " +++", " ---"] {
            bare = bare.strip_suffix(marker).unwrap_or(bare);
        }
        bare = bare.split(" ***").next().unwrap_or(bare);
        for (open, close) in [('`', '`'), ('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’'), ('<', '>')] {
            bare = bare.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).unwrap_or(bare);
        }
        for unpaired in ['`', '"'] {
            if bare.matches(unpaired).count() == 1 {
                bare = bare.trim_matches(unpaired);
            }
        }
        // Each round is a pass over the name, so one that is longer than any real path gets only one round.
        if bare.len() == name.len() || bare.len() > 4096 {
            return bare;
        }
        name = bare;
    }
}

/// Undoes git's C-style quoting.
pub(super) fn unquote(field: &str) -> String {
    let Some(quoted) = field.strip_prefix('"') else { return field.to_owned() };
    let mut name = Vec::new();
    let mut bytes = quoted.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => break,
            b'\\' => name.push(unescape(&mut bytes)),
            _ => name.push(byte),
        }
    }
    String::from_utf8_lossy(&name).into_owned()
}

/// Reads what follows a backslash, and returns the byte that it stands for.
fn unescape(bytes: &mut impl Iterator<Item = u8>) -> u8 {
    match bytes.next() {
        Some(first @ b'0'..=b'3') => bytes.take(2).fold(first - b'0', |octal, digit| octal * 8 + (digit & 7)),
        Some(b'a') => 0x07,
        Some(b'b') => 0x08,
        Some(b't') => b'\t',
        Some(b'n') => b'\n',
        Some(b'v') => 0x0b,
        Some(b'f') => 0x0c,
        Some(b'r') => b'\r',
        Some(other) => other,
        None => b'\\',
    }
}

/// Splits `field` into a name without its decoration, and a suffix, whose tab may have become spaces.
fn split_suffix(field: &str) -> (&str, &str) {
    const LONGEST_SUFFIX: usize = 80;
    let field = strip_decoration(field);
    for (gap, _) in field.match_indices([' ', '\t']) {
        let (name, suffix) = field.split_at(gap);
        if suffix.len() <= LONGEST_SUFFIX && (is_note(suffix.trim()) || is_date(suffix)) {
            return (strip_decoration(name), suffix);
        }
    }
    (field, "")
}

/// Whether `text` is a note that Subversion, IDEs and models put after a name, in brackets or as a comment.
fn is_note(text: &str) -> bool {
    const NOTES: [&str; 9] =
        ["nonexistent", "working copy", "new", "new file", "added", "deleted", "original", "modified", "updated"];
    let mut forms = [("(", ")"), ("[", "]"), ("# ", ""), ("// ", "")].into_iter();
    let Some(note) = forms.find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close)) else { return false };
    NOTES.contains(&note) || note.starts_with("revision ") || note.starts_with("date ")
}

/// Whether all of `text`, which starts with a space, is a date as some `diff` writes it.
fn is_date(text: &str) -> bool {
    const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    const SHAPES: [&str; 4] = ["0000-00-00", "0000/00/00", "00/00/0000", "00.00.0000"];
    let words: Vec<&str> = text.split_whitespace().collect();
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || "-+:.,/TZ".contains(c));
    let is_abbreviation = |word: &str| word.len() <= 4 && word.chars().all(|c| c.is_ascii_alphabetic());
    let Some(first) = words.first() else { return false };
    let shape: String = first.chars().take(10).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let is_month = |word: &&str| MONTHS.contains(word);
    let starts_with_day_of_month = ["0", "00"].contains(&&*shape) && words.get(1).is_some_and(is_month);
    let starts_as_date = SHAPES.contains(&&*shape)
        || DAYS.contains(&first.trim_end_matches(','))
        || starts_with_day_of_month
        || (is_month(first) && words.len() > 2);
    let is_all_date = words.iter().all(|word| is_number(word) || is_abbreviation(word.trim_end_matches(',')));
    // A name may well end in a day, as in `notes 2024-05-06`. A time or a wider gap sets a date apart.
    starts_as_date && is_all_date && (text.contains(':') || text.starts_with("  ") || text.starts_with('\t'))
}

/// Whether a date is the start of 1970 in UTC. `diff -N` gives a missing file that date, and writes it in local time.
fn is_epoch(suffix: &str) -> bool {
    let words: Vec<&str> = suffix.split_whitespace().collect();
    let (day, time, zone) = match words[..] {
        ["1970-01-01", time, ref zone @ ..] | [_, "Jan", "1" | "01", time, "1970", ref zone @ ..] => (0, time, zone),
        ["1969-12-31", time, ref zone @ ..] | [_, "Dec", "31", time, "1969", ref zone @ ..] => (-1, time, zone),
        _ => return false,
    };
    let (time, fraction) = time.split_once('.').unwrap_or((time, ""));
    let parts: Vec<i64> = time.split(':').map_while(|part| part.parse::<u8>().ok().map(i64::from)).collect();
    let [hours, minutes, seconds] = parts[..] else { return false };
    if fraction.contains(|digit| digit != '0') {
        return false;
    }
    // This is the local time in seconds from midnight on 1 January. At the epoch, it equals the zone's offset.
    let local = ((day * 24 + hours) * 60 + minutes) * 60 + seconds;
    let Some(zone) = zone.first().and_then(|zone| zone.replace(':', "").parse::<i16>().ok()) else {
        // With no offset given, any time will do that the epoch has in some zone.
        return local % (15 * 60) == 0 && local.abs() <= 14 * 3600;
    };
    let offset = i64::from(zone / 100) * 3600 + i64::from(zone % 100) * 60;
    // In 1970 Liberia was 44 minutes and 30 seconds behind, and an offset is written without seconds.
    local == offset || (zone == -44 && local == offset - 30)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_or_a_note_after_spaces_is_no_part_of_a_name() {
        let suffixes = [
            " 2031-02-03 04:05:06 +0100",
            "  2031-02-03",
            " Mon Feb  3 04:05:06 2031",
            " 3 Feb 2031 04:05:06 -0000",
            " Feb 3, 2031 4:05 PM",
            "   03.02.2031",
            " 02/03/2031 04:05",
            " (new file)",
            " # new",
        ];
        for suffix in suffixes {
            assert_eq!(Label::read(&format!("my notes.txt{suffix}")).name, "my notes.txt", "{suffix}");
        }
    }

    #[test]
    fn a_name_may_end_in_a_day_or_a_number() {
        for name in ["notes 2031-02-03", "notes 3 Feb 2031", "minutes of  May", "track # 1.txt", "copy (2)"] {
            assert_eq!(Label::read(name).name, name);
        }
    }
}

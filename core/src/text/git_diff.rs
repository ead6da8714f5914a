//! Writes diffs in git's own format, which also carries modes, links, renames and binary files, byte for byte.

use std::fmt::Write;

use super::diff::hunks;

/// The kinds of file that git knows, with the numbers that it writes in octal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum GitMode {
    File = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
}

/// One side of a diff. A link's content is its target.
#[derive(Clone, Copy)]
pub(crate) struct Blob<'a> {
    pub(crate) mode: GitMode,
    pub(crate) content: &'a [u8],
}

/// Writes the diff of the file `name`. `None` stands for a file that does not exist.
pub(crate) fn git_diff(name: &[u8], old: Option<Blob<'_>>, new: Option<Blob<'_>>) -> String {
    let [old_name, new_name] = ["a/", "b/"].map(|prefix| quoted(prefix, name));
    let mut diff = format!("diff --git {old_name} {new_name}\n");
    let _ = match (old.map(|old| old.mode), new.map(|new| new.mode)) {
        (None, None) => return String::new(),
        (None, Some(mode)) => writeln!(diff, "new file mode {:o}", mode as u32),
        (Some(mode), None) => writeln!(diff, "deleted file mode {:o}", mode as u32),
        // Git has no way to say that a file has become a link, or the reverse.
        (Some(old_mode), Some(new_mode)) if (old_mode == GitMode::Link) != (new_mode == GitMode::Link) => {
            return git_diff(name, old, None) + &git_diff(name, None, new);
        }
        (Some(old), Some(new)) if old != new => writeln!(diff, "old mode {:o}\nnew mode {:o}", old as u32, new as u32),
        _ if content_of(old) == content_of(new) => return String::new(),
        _ => Ok(()),
    };
    if content_of(old) == content_of(new) {
        return diff;
    }
    if let (Some(old_text), Some(new_text)) = (text_of(old), text_of(new)) {
        let old_name = if old.is_some() { &old_name } else { "/dev/null" };
        let new_name = if new.is_some() { &new_name } else { "/dev/null" };
        return format!("{diff}--- {old_name}\n+++ {new_name}\n{}", hunks(old_text, new_text));
    }
    let _ = writeln!(diff, "index {}..{}\nGIT binary patch", object_name(old), object_name(new));
    // The second literal is for `git apply --reverse`.
    push_literal(&mut diff, content_of(new));
    push_literal(&mut diff, content_of(old));
    diff
}

/// Writes the diff of a file that has moved and is otherwise the same.
pub(crate) fn git_rename(from: &[u8], to: &[u8]) -> String {
    let header = format!("diff --git {} {}", quoted("a/", from), quoted("b/", to));
    format!("{header}\nsimilarity index 100%\nrename from {}\nrename to {}\n", quoted("", from), quoted("", to))
}

fn content_of(blob: Option<Blob<'_>>) -> &[u8] {
    blob.map_or(&[], |blob| blob.content)
}

/// Returns a content as text, unless it is binary. So is text in another encoding, since the diff is UTF-8.
fn text_of(blob: Option<Blob<'_>>) -> Option<&str> {
    str::from_utf8(content_of(blob)).ok().filter(|text| !text.contains('\0'))
}

/// Writes a name as git reads it, in quotes and with C's escapes if it holds anything that could be misread.
fn quoted(prefix: &str, name: &[u8]) -> String {
    let mut text = prefix.to_owned();
    let push_octal = |text: &mut String, bytes: &[u8]| text.extend(bytes.iter().map(|byte| format!("\\{byte:03o}")));
    for chunk in name.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control() || letter == '"' || letter == '\\' {
                push_octal(&mut text, letter.to_string().as_bytes());
            } else {
                text.push(letter);
            }
        }
        push_octal(&mut text, chunk.invalid());
    }
    if text.contains([' ', '\\']) { format!("\"{text}\"") } else { text }
}

/// Returns git's name for a content, which it checks before it applies a binary patch.
fn object_name(blob: Option<Blob<'_>>) -> String {
    let Some(Blob { content, .. }) = blob else { return "0".repeat(40) };
    let mut hasher = sha1_smol::Sha1::from(format!("blob {}\0", content.len()));
    hasher.update(content);
    hasher.digest().to_string()
}

/// Adds a whole content to a binary patch: compressed, and in lines that each start with a letter for their length.
fn push_literal(diff: &mut String, content: &[u8]) {
    const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let _ = writeln!(diff, "literal {}", content.len());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(content, 1).chunks(LENGTHS.len()) {
        diff.push(LENGTHS[line.len() - 1].into());
        for group in line.chunks(4) {
            let number = u32::from_be_bytes(std::array::from_fn(|index| group.get(index).copied().unwrap_or(0)));
            diff.extend((0..5).rev().map(|place| char::from(DIGITS[(number / 85_u32.pow(place) % 85) as usize])));
        }
        diff.push('\n');
    }
    diff.push('\n');
}

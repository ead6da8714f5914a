//! Takes out of CSS whatever fetches or runs.
//!
//! The text that is kept is judged as plain characters, inside strings too. So a browser that divides
//! it differently still finds nothing in it that was not seen here.

const FORBIDDEN: [&str; 11] = [
    "@import",
    "src(",
    "image(",
    "image-set(",
    "cross-fade(",
    "expression(",
    "javascript:",
    "vbscript:",
    "-moz-binding",
    "behavior:",
    "progid:",
];

/// Returns a style sheet or attribute without its comments and harmful statements, and how many statements went.
pub(super) fn clean(css: &str) -> (String, usize) {
    let mut kept = String::new();
    let mut removed = 0;
    let mut finish = |statement: &mut String, end: Option<char>| {
        if is_harmless(statement) {
            kept.push_str(statement);
            kept.extend(end);
        } else {
            removed += 1;
            // A block stays balanced, under a selector that matches nothing.
            match end {
                Some('{') => kept.push_str(":not(*){"),
                Some('}') => kept.push('}'),
                _ => {}
            }
        }
        statement.clear();
    };
    let mut statement = String::new();
    let mut rest = css.chars();
    let mut quote = None;
    let mut depth = 0usize;
    while let Some(c) = rest.next() {
        match c {
            '\\' => {
                statement.push(c);
                statement.extend(rest.next());
                continue;
            }
            '"' | '\'' if quote.is_none_or(|open| open == c) => quote = quote.xor(Some(c)),
            _ if quote.is_some() => {}
            '/' if rest.as_str().starts_with('*') => {
                rest = rest.as_str()[1..].split_once("*/").map_or("", |(_, after)| after).chars();
                continue;
            }
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            ';' | '{' | '}' if depth == 0 => {
                finish(&mut statement, Some(c));
                continue;
            }
            _ => {}
        }
        statement.push(c);
    }
    finish(&mut statement, None);
    (kept, removed)
}

/// Whether a value or a statement runs nothing, and refers only to the drawing itself or to data in it.
pub(super) fn is_harmless(css: &str) -> bool {
    let plain = unescaped(css);
    let dense: String = plain.split_ascii_whitespace().collect();
    let is_inside = |rest: &str| {
        let rest = rest.trim_ascii_start();
        let target = rest.strip_prefix(['"', '\'']).unwrap_or(rest);
        target.starts_with('#') || target.starts_with("data:font/") || is_picture(target)
    };
    !FORBIDDEN.iter().any(|word| dense.replace("scroll-behavior:", "").contains(word))
        && plain.split("url(").skip(1).all(is_inside)
        && plain.matches("url(").count() == dense.matches("url(").count()
}

/// Whether `uri` holds a raster image. An SVG does not count, since it could hold anything.
pub(super) fn is_picture(uri: &str) -> bool {
    let kind = uri.strip_prefix("data:image/").and_then(|rest| rest.split_once(";base64,"));
    kind.is_some_and(|(kind, _)| ["png", "jpeg", "jpg", "gif", "webp"].contains(&kind))
}

/// Resolves CSS escapes, and returns the text in lower case.
///
/// An escape can spell part of a name, but never a quote or the `#` of a reference.
fn unescaped(css: &str) -> String {
    let (mut plain, mut rest) = (String::new(), css);
    while let Some((before, after)) = rest.split_once('\\') {
        let digits = after.bytes().take(6).take_while(u8::is_ascii_hexdigit).count();
        let escaped = match u32::from_str_radix(&after[..digits], 16) {
            Ok(code) => {
                let after = &after[digits..];
                let gap = after.strip_prefix("\r\n").or(after.strip_prefix(|c: char| c.is_ascii_whitespace()));
                rest = gap.unwrap_or(after);
                char::from_u32(code)
            }
            Err(_) => {
                let mut chars = after.chars();
                let escaped = chars.next();
                rest = chars.as_str();
                escaped
            }
        };
        plain.push_str(before);
        plain.push(escaped.filter(|c| c.is_ascii_alphanumeric() || "-(:@".contains(*c)).unwrap_or('?'));
    }
    (plain + rest).to_ascii_lowercase()
}

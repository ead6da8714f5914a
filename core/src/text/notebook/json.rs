//! Finds the parts of a JSON text without building a tree.
//!
//! Each part is a slice of the original. So an edit can replace one part and keep every other byte, and a plot's
//! million numbers take no memory.

use std::ops::Range;

use serde::de::IgnoredAny;

use crate::text::replace_lone_surrogates;

/// The text of one valid JSON value, with no space around it.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(pub(super) &'a str);

impl<'a> Json<'a> {
    pub(super) fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str::<IgnoredAny>(text)?;
        Ok(Self(text.trim()))
    }

    pub(super) fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// The items of an array. Any other value has none.
    pub(super) fn items(self) -> impl Iterator<Item = Json<'a>> {
        self.values_after('[')
    }

    /// The keys and values of an object. Any other value has none.
    pub(super) fn fields(self) -> impl Iterator<Item = (String, Json<'a>)> {
        let mut values = self.values_after('{');
        std::iter::from_fn(move || Some((values.next()?.text(), values.next()?)))
    }

    /// The value of a field, or null if there is no such field.
    pub(super) fn get(self, key: &str) -> Self {
        let matching = self.fields().filter(|(name, _)| name == key);
        matching.last().map_or(Self("null"), |(_, value)| value)
    }

    /// Whether this is a string or a list of strings, which are a notebook's two spellings of a text.
    pub(super) fn is_text(self) -> bool {
        self.0.starts_with('"') || (self.is_array() && self.items().all(|item| item.0.starts_with('"')))
    }

    /// A string's content, or that of a list of strings joined. It is empty for any other value.
    pub(super) fn text(self) -> String {
        let decode = |string: Self| -> String {
            serde_json::from_slice(&replace_lone_surrogates(string.0.as_bytes())).unwrap_or_default()
        };
        if self.is_array() { self.items().map(decode).collect() } else { decode(self) }
    }

    /// Where this value lies in `whole`, of which it must be a slice.
    pub(super) fn range_in(self, whole: &str) -> Range<usize> {
        let start = self.0.as_ptr().addr() - whole.as_ptr().addr();
        start..start + self.0.len()
    }

    /// The values between the bracket `opening` and its partner. In an object, keys and values alternate.
    fn values_after(self, opening: char) -> impl Iterator<Item = Json<'a>> {
        let mut rest = self.0.strip_prefix(opening).unwrap_or_default();
        std::iter::from_fn(move || {
            rest = rest.trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            values.next()?.ok()?;
            let (value, after) = rest.split_at(values.byte_offset());
            rest = after;
            Some(Self(value))
        })
    }
}

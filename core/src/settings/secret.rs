//! A setting that must not show up in logs or error messages.

use serde::Deserialize;
use serde::de::{Deserializer, Error as _};

/// A string that neither `Debug` nor an error from deserialising shows.
#[derive(Clone)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Secret(pub(crate) String);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(Self).map_err(|_| D::Error::custom("must be a string"))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[redacted]")
    }
}

/// Whether `token` can be sent in an HTTP header: it is not empty, and is all visible ASCII.
pub(crate) fn is_valid_token(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
}

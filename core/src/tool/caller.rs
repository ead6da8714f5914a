//! On whose behalf a call is made.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::outcome::{Result, error};

/// On whose behalf a call is made. The default is the host itself, which may call every tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Caller {
    /// With `session_id`, the owner of the caller's jobs, changes and approvals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// One of the user's conversations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The permissions that the caller holds. A tool that needs another, or names none, is hidden.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<BTreeSet<String>>,
}

impl Caller {
    /// Gives this caller, restricted `by` another. A missing id can be filled in, but none can be exchanged.
    pub(crate) fn narrowed(mut self, by: Self) -> Result<Self> {
        self.user_id = narrowed_id("user_id", self.user_id, by.user_id)?;
        self.session_id = narrowed_id("session_id", self.session_id, by.session_id)?;
        self.principal = match (self.principal, by.principal) {
            (Some(own), Some(other)) => Some(&own & &other),
            (own, other) => own.or(other),
        };
        Ok(self)
    }

    /// Whether the caller may do what needs `permission`. With a principal, it may not do what names none.
    pub(crate) fn may(&self, permission: Option<&str>) -> bool {
        let Some(held) = &self.principal else { return true };
        permission.is_some_and(|permission| held.contains(permission))
    }

    /// A key that is equal for callers who own the same things. It is a hash, since it is used in file names.
    pub(crate) fn owner(&self) -> String {
        if self.user_id.is_none() && self.session_id.is_none() {
            return String::new();
        }
        let identity = serde_json::json!([self.user_id, self.session_id]).to_string();
        blake3::hash(identity.as_bytes()).to_hex()[..32].to_owned()
    }

    pub(crate) fn is_host(&self) -> bool {
        *self == Self::default()
    }
}

fn narrowed_id(key: &str, own: Option<String>, other: Option<String>) -> Result<Option<String>> {
    if own.is_some() && other.is_some() && own != other {
        return Err(error!(Denied, "this caller already has another `{key}`, and a caller can only be narrowed."));
    }
    Ok(own.or(other))
}

//! The limits that a host may change.

use std::time::{Duration, Instant};

use serde::{Deserialize, Deserializer, de};

const MIB: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "LimitSettings"))]
pub(crate) struct Limits {
    /// The most bytes of an outcome's text, and of the text in a built-in tool's value.
    #[serde(deserialize_with = "at_least::<100, _>")]
    #[cfg_attr(test, schemars(range(min = 100)))]
    pub(crate) output_bytes: usize,
    /// The seconds before a command goes to the background.
    pub(crate) background_after: Seconds,
    /// The seconds for a hook, and for a tool with no timeout of its own. Commands have `kill_after` instead.
    pub(crate) call_timeout: Seconds,
    /// How many seconds a job may have a process, whatever its call says.
    pub(crate) command_seconds: Seconds,
    /// The seconds to wait for an approver, and the life of a stored approval.
    pub(crate) approval_timeout: Seconds,
    /// The largest file that is changed or tracked. Reading and searching have no such limit.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) file_bytes: usize,
    /// The most bytes of each kind of undo data, for one first root.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) undo_bytes: usize,
    /// The most bytes of a job's log.
    #[serde(deserialize_with = "at_least::<1024, _>")]
    #[cfg_attr(test, schemars(range(min = 1024)))]
    pub(crate) log_bytes: usize,
    /// The largest request to the HTTP server.
    #[serde(deserialize_with = "at_least::<1024, _>")]
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    #[cfg_attr(test, schemars(range(min = 1024)))]
    pub(crate) http_body_bytes: usize,
    /// The most calls in flight at once, over all of an HTTP server's clients.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) http_calls: usize,
    /// The most calls in flight for one `user_id`. The default is 64 with `http_tokens`, and otherwise no limit.
    #[serde(deserialize_with = "some_positive")]
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) http_calls_per_caller: Option<usize>,
    /// The most MCP sessions on an HTTP server. The one that has been idle longest makes room for a new one.
    #[serde(deserialize_with = "at_least::<1, _>")]
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) http_sessions: usize,
    /// The most MCP sessions for one `user_id`. The default is 128 with `http_tokens`, and otherwise no limit.
    #[serde(deserialize_with = "some_positive")]
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) http_sessions_per_caller: Option<usize>,
    /// The seconds that an HTTP server's running calls get to finish, once it has been told to end.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) drain_timeout: Seconds,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            output_bytes: 30_000,
            background_after: Seconds::whole(30),
            call_timeout: Seconds::whole(600),
            command_seconds: Seconds::NONE,
            approval_timeout: Seconds::whole(900),
            file_bytes: 128 * MIB,
            undo_bytes: 1024 * MIB,
            log_bytes: 32 * MIB,
            http_body_bytes: 32 * MIB,
            http_calls: 512,
            http_calls_per_caller: None,
            http_sessions: 4096,
            http_sessions_per_caller: None,
            drain_timeout: Seconds::whole(25),
        }
    }
}

impl Limits {
    /// What is left of `output_bytes` for content, after the headings and notes around it.
    pub(crate) fn content_bytes(&self) -> usize {
        self.output_bytes - (self.output_bytes / 3).min(400)
    }
}

fn at_least<'de, const LEAST: usize, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    let number = usize::deserialize(input)?;
    if number < LEAST {
        return Err(de::Error::custom(format!("must be at least {LEAST}")));
    }
    Ok(number)
}

fn some_positive<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    at_least::<1, _>(input).map(Some)
}

/// Deserialises a time limit that cannot be turned off.
pub(super) fn positive_seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Seconds, D::Error> {
    let seconds = Seconds::deserialize(input)?;
    if seconds == Seconds::NONE {
        return Err(de::Error::custom("must be more than 0"));
    }
    Ok(seconds)
}

/// A time limit, where 0 means none.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(Duration);

impl Seconds {
    pub(crate) const NONE: Self = Self(Duration::ZERO);

    pub(crate) const fn whole(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub(crate) fn as_f64(self) -> f64 {
        self.0.as_secs_f64()
    }

    pub(crate) fn duration(self) -> Duration {
        self.0
    }

    /// When the limit runs out, if it starts at this moment.
    pub(crate) fn deadline(self) -> Option<Instant> {
        if self == Self::NONE { None } else { Some(Instant::now() + self.0) }
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        // A year is as good as for ever, and cannot overflow a clock.
        Self(duration.min(Duration::from_secs(365 * 24 * 3600)))
    }
}

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        if seconds.is_nan() || seconds < 0.0 {
            return Err("must be a number of seconds, 0 or more");
        }
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX).into())
    }
}

impl serde::Serialize for Seconds {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_f64(self.as_f64())
    }
}

impl std::fmt::Display for Seconds {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} s", self.as_f64())
    }
}

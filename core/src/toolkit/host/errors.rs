//! Failures that only a binding can notice. They are worded here, so that a model reads the same in every language.

use std::fmt::Display;

use crate::outcome::{ToolError, error};

/// The error for a function whose result cannot be turned into JSON. `problem` ends with its own full stop.
pub fn unusable_result(problem: impl Display) -> ToolError {
    error!(InvalidOutput, "the function ran, but its result cannot be used: {problem}")
}

/// The error for a tool that asks for a resource which the host has not provided.
pub fn missing_resource(name: &str) -> ToolError {
    error!(NotFound, "the host gave this caller no resource `{name}`.")
}
